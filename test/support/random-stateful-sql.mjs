// Random joins, sessions, sliding windows and analytic functions, each with a batch query that says the same to DuckDB.
import { sql } from "./random-sql.mjs";

const aliased = (exprs) => exprs.map((expr, i) => sql`${expr} as c${i}`);

/** For DuckDB: `r` with its time in milliseconds, and the watermark `w` that its timeline had just before each row. */
function judged(delay, timeline) {
  const before = `over (${timeline && `partition by ${timeline}`} order by id rows between unbounded preceding and 1 preceding)`;
  const watermark = delay === undefined ? "-1e18" : `coalesce(max(epoch_ms(t)) ${before} - ${delay * 1000}, -1e18)`;
  return `(select *, epoch_ms(t) as ms, ${watermark} as w from r)`;
}

const queryOf = (ours, theirs, delay) => ({
  query: { ours: ours.ours ?? ours, theirs: theirs.theirs ?? theirs },
  set: delay === undefined ? [] : [`delay=${delay}s`],
});

const delayOf = (random) => random.pick([undefined, 0, 2, 60]);

function rangeJoin(random, _, timeline) {
  const delay = delayOf(random);
  const type = random.pick(["inner", "inner", "left", "full"]);
  const [low, high] = random.pick([
    [-1, 1],
    [0, 2],
    [-3, 0],
    [1, 3],
    [0, 0],
  ]);
  const keys = random.pick(["a.k = b.k", "a.p = b.p and a.s = b.s", "a.big = b.big and a.x < b.x"]);
  const filter = random.pick(["true", "a.n > 0", "b.n > 0", "b.id is null"]);
  const range = random.pick([
    `b.t between a.t + ${low}s and a.t + ${high}s`,
    `a.t <= b.t - ${low}s and b.t < a.t + ${1000 * high + 1}ms`,
  ]);
  const side = `(from ${judged(delay, timeline)} where ms + ${type === "inner" ? 1000 * Math.max(-low, high) : 0} >= w)`;
  const select = "select a.id, b.id, a.k, b.x";
  return queryOf(
    `${select} from r as a ${type} join r as b on ${keys} and ${range} where ${filter}`,
    `${select} from ${side} a ${type} join ${side} b on ${keys} and b.ms - a.ms between ${1000 * low} and ${1000 * high} where ${filter}`,
    delay,
  );
}

function plainJoin(random) {
  const type = random.pick(["inner", "left", "right", "full"]);
  const on = random.pick([
    "a.n = b.n",
    "a.n = b.id and a.s = b.s",
    "a.id = b.n + 1 and b.p > 0 and a.p < 2",
    "a.x = b.n and a.k <> b.k",
  ]);
  const text = `select a.id, b.id, a.s, b.k from r as a ${type} join r as b on ${on} where ${random.pick(["true", "a.p = 1", "b.x > 0"])}`;
  return queryOf(text, text);
}

function versionJoin(random, _, timeline) {
  const operator = random.pick([">=", ">", "<=", "<", undefined]);
  const delay = operator?.startsWith(">") ? delayOf(random) : undefined;
  const type = random.pick(["inner", "left"]);
  const side = `(from ${judged(delay, timeline)} where ms >= w)`;
  const nearest = operator
    ? `and a.t ${operator} b.t order by b.t ${operator.startsWith(">") ? "desc" : ""}, b.id desc`
    : "order by b.id desc";
  return queryOf(
    `select a.id, b.id from r as a ${type} ${operator ? "asof" : "latest"} join r as b on a.s = b.s ${operator ? `and a.t ${operator} b.t` : ""}`,
    `from (select a.id, (select b.id from ${side} b where a.s = b.s ${nearest} limit 1) other from ${side} a) where ${type === "left"} or other is not null`,
    delay,
  );
}

function windowJoin(random, _, timeline) {
  const [delay, type] = [delayOf(random), random.pick(["inner", "left"])];
  const windows = `(select *, ms // 5000 * 5000 + 5000 as window_end from ${judged(delay, timeline)} where window_end > w)`;
  const textOf = (source) => `select a.id, b.total from ${source} as a ${type} join (
    select s, window_end, max(x) as most, count(*) as total from ${source} group by s, window_end
  ) as b on a.window_end = b.window_end and a.s = b.s and a.x = b.most`;
  return queryOf(textOf("tumble(r, 5s)"), textOf(windows), delay);
}

/** No row is late here; the SQL cases have those that are. */
function sessions(random, { aggregate }) {
  const [gap, key, isAsa] = [random.pick([1, 3, 30]), random.pick(["k", "s", "n % 3"]), random.chance(0.3)];
  const calls = aliased(isAsa ? ["count(*)", "max(x)"] : random.many(2, aggregate));
  const grouping = random.pick([`group by ${key}, window_end`, `partition by ${key} group by window_end`]);
  const order = `partition by ${key} order by t`;
  return queryOf(
    isAsa
      ? sql`SELECT ${key}, System.Timestamp(), ${calls} FROM r TIMESTAMP BY t GROUP BY ${key}, SessionWindow(second, ${gap}, 604800) OVER (PARTITION BY ${key})`
      : sql`select ${key}, window_end, ${calls} from session(r, ${gap}s) ${grouping}`,
    sql`select ${key}, max(t) + to_seconds(${gap}), ${calls} from (
      select *, count(*) filter (where opens) over (${order}) as ordinal
      from (select *, t ${isAsa ? ">" : ">="} lag(t) over (${order}) + to_seconds(${gap}) as opens from r)
    ) group by ${key}, ordinal`,
    random.pick([undefined, 60]),
  );
}

function sliding(random, _, timeline) {
  const [delay, size, calls] = [delayOf(random), random.pick([1, 10]), "count(*), sum(x), min(k), count(distinct n)"];
  return queryOf(
    `SELECT s, System.Timestamp(), ${calls} FROM r TIMESTAMP BY t GROUP BY s, SlidingWindow(second, ${size})`,
    `with kept as (from ${judged(delay, timeline)} where ms >= w), ends as (select s, ms e from kept union select s, ms + ${size}000 from kept)
    select ends.s, epoch_ms(e), ${calls} from ends join kept on kept.s is not distinct from ends.s and ms > e - ${size}000 and ms <= e group by all`,
    delay,
  );
}

function windowsByKey(random, { aggregate }, timeline) {
  const [delay, size, calls] = [delayOf(random), random.pick([2, 6]), aliased(random.many(2, aggregate))];
  return queryOf(
    sql`select s, window_end, ${calls} from hop(r, 2s, ${size}s) where n <> 3 partition by s group by window_end`,
    sql`select s, epoch_ms(e), ${calls} from (
      select *, (ms // 2000 + step) * 2000 as e from ${judged(delay, timeline ? "s, p" : "s")}, range(1, ${size / 2 + 1}) steps(step)
    ) where n <> 3 and e > w group by s, e`,
    delay,
  );
}

function byTime(random, _, timeline) {
  const [delay, seconds] = [delayOf(random), random.pick([1, 20])];
  const over = `OVER (PARTITION BY s LIMIT DURATION(second, ${seconds}))`;
  const earlier = `from kept b where b.s is not distinct from a.s and (b.ms, b.id) <= (a.ms, a.id) and b.ms >= a.ms - ${seconds}000`;
  return queryOf(
    `SELECT id, LAG(k, 2) ${over}, SUM(x) ${over}, MAX(n) ${over} FROM r TIMESTAMP BY t WHERE p > 0`,
    `with kept as (from ${judged(delay, timeline)} where ms >= w)
    select id, (select b.k ${earlier} order by b.ms desc, b.id desc limit 1 offset 2), (select sum(b.x) ${earlier}), (select max(b.n) ${earlier})
    from kept a where p > 0`,
    delay,
  );
}

function byOrder(random) {
  const [keys, order] = [
    random.pick(["", "partition by k", "partition by s, p"]),
    random.pick(["x", "n desc", "s, x desc nulls first"]),
  ];
  const call = random.pick([
    `rank() over (${keys} order by ${order})`,
    `dense_rank() over (${keys} order by ${order})`,
    `row_number() over (${keys} order by ${order}, id)`,
    `sum(x) over (${keys} order by ${order})`,
    `min(x) over (${keys} order by ${order}, id rows between 3 preceding and current row)`,
    `lead(n, 2) over (${keys} order by ${order}, id)`,
  ]);
  const textOf = (arrival) =>
    `select * from (select id, lag(k) over (partition by p ${arrival}) as a, ${call} as b from r) where ${filter}`;
  const filter = random.pick(["true", "b <= 3", "b = 2"]);
  return queryOf(textOf(""), textOf("order by id"));
}

export const STATEFUL_QUERIES = [
  rangeJoin,
  rangeJoin,
  plainJoin,
  versionJoin,
  windowJoin,
  sessions,
  sliding,
  windowsByKey,
  byTime,
  byOrder,
];
