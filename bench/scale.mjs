// How the cost of a windowed aggregate grows with the number of keys, the overlap of windows, and skew.
import { join } from "node:path";
import { seeded, writeLines } from "./generate.mjs";
import { best, round } from "./measure.mjs";
import { timeTidemark } from "./tidemark.mjs";

const START = Date.UTC(2026, 2, 1);
const COLUMNS = { ts: "timestamp", k: "varchar", v: "bigint" };

/** The key of row `i`, in each kind of file. */
const KEYS = {
  distinct: (i) => i,
  ten: (_, random) => Math.floor(random() * 10),
  // Keys of one length, so that these two files are of one size.
  even: (_, random) => 10_000 + Math.floor(random() * 10_000),
  skewed: (i, random) => (random() < 0.9 ? 10_000 : KEYS.even(i, random)),
};

/** A row each millisecond, so ten million span under three hours: more than the hop's size, and less than a day. */
function inputsOf({ data, rows }, keys) {
  const random = seeded(4);
  const lineAt = (i) =>
    `{"ts":"${new Date(START + i).toISOString()}","k":"key-${KEYS[keys](i, random)}","v":${Math.floor(random() * 1000)}}`;
  const path = writeLines(join(data, `scale-${keys}-${rows}.ndjson`), rows, lineAt);
  return { r: { path, columns: COLUMNS, time: "ts", delaySeconds: 2 } };
}

/** A count and a sum for each key and window. The lengths are in seconds. */
function countAndSum(size, slide = size) {
  const source = slide === size ? `tumble(r, ${size}s)` : `hop(r, ${slide}s, ${size}s)`;
  return {
    tidemark: `select k, window_end, count(*) as n, sum(v) as total from ${source} group by k, window_end`,
    duckdb: `select k, w + to_seconds(${slide} * step) window_end, sum(n)::bigint n, sum(total)::bigint total from (
      select k, time_bucket(to_seconds(${slide}), ts) w, count(*) n, sum(v) total from r group by all
    ), range(1, ${size / slide + 1}) steps(step) group by all`,
  };
}

/** Checks each pair of a query and a kind of keys against DuckDB, then times them in turn. */
async function checkAndTime(bench, ...cases) {
  const contenders = [];
  for (const [query, keys] of cases) {
    const inputs = inputsOf(bench, keys);
    const run = () => timeTidemark(query.tidemark, inputs, bench.output);
    run();
    await bench.duckdb.time(query.duckdb, inputs);
    await bench.duckdb.check(bench.output);
    contenders.push(run);
  }
  return best(contenders, bench.runs);
}

const against = (a, b) =>
  `${round(a.seconds, 2)} s against ${round(b.seconds, 2)} s, ${round(a.seconds / b.seconds, 2)} times`;

const CASES = {
  async keys(bench) {
    const [{ megabytes, seconds }] = await checkAndTime(bench, [countAndSum(86_400), "distinct"]);
    return `${bench.rows} keys in one window peak at ${round(megabytes, 0)} MB, in ${round(seconds, 2)} s`;
  },
  async hop(bench) {
    const [hop, tumble] = await checkAndTime(bench, [countAndSum(3600, 1), "ten"], [countAndSum(3600), "ten"]);
    return `a hop of 1 s over 1 h takes ${against(hop, tumble)} a tumble of 1 h`;
  },
  async skew(bench) {
    const [skewed, even] = await checkAndTime(bench, [countAndSum(60), "skewed"], [countAndSum(60), "even"]);
    return `90% of the rows on one key take ${against(skewed, even)} 10,000 even keys`;
  },
};

export async function benchScale(bench) {
  for (const [name, measure] of Object.entries(CASES).filter(([each]) => bench.isChosen(`scale ${each}`))) {
    console.log(`scale ${name}: ${await measure(bench)}`);
  }
}
