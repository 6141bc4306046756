// Random queries on random data give DuckDB's rows, at any thread count and batch size and across restores.
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import Papa from "papaparse";
import { expect, test } from "vitest";
import { parseJson } from "../src/data/cells.ts";
import { randomOf, seeds } from "./support/random.mjs";
import { COLUMNS, expressionsOf, randomRows, sql } from "./support/random-sql.mjs";
import { STATEFUL_QUERIES } from "./support/random-stateful-sql.mjs";
import { folderWith, run } from "./support/run.mjs";

const duckdb = await (await DuckDBInstance.create(":memory:", { threads: "1" })).connect();

function filesOf(rows, hasPartitions) {
  const written = rows.map((row) => ({
    ...row,
    t: new Date(row.t).toISOString(),
    ...(hasPartitions && { PartitionId: row.p }),
  }));
  const line = (row) =>
    JSON.stringify(row, (_, value) => (typeof value === "bigint" ? `#${value}` : value)).replace(/"#(\d+)"/, "$1");
  return { "r.ndjson": written.map(line).join("\n"), "r.csv": Papa.unparse(written) };
}

const aliased = (exprs, prefix) => exprs.map((expr, i) => sql`${expr} as ${prefix}${i}`);

function rowQuery(random, { value, condition }) {
  const select = sql`select id, ${aliased(random.many(3, value), "c")} from r where ${condition(2)}`;
  const order = sql`order by c0 ${random.pick(["", "desc"])} ${random.pick(["", "nulls first"])}, c1, id`;
  const query = random.pick([
    select,
    sql`${select} ${order}`,
    sql`${select} ${order} limit ${random.below(20)} offset ${random.below(3)}`,
  ]);
  return { query, isOrdered: true };
}

function groupQuery(random, { value, condition, aggregate }) {
  const keys = random.many(random.below(3), value);
  const items = [...aliased(keys, "g"), ...aliased(random.many(3, aggregate), "c")];
  const groupBy = keys.length > 0 ? `group by ${keys.map((_, i) => `g${i}`)} having count(*) > ${random.below(2)}` : "";
  const usesOrder = items.some(({ ours }) => /latest|earliest/.test(ours));
  const source = usesOrder
    ? "r"
    : random.pick(["r", "(select * from r where p = 0 union all select * from r where p > 0)"]);
  const filter = condition(1);
  const shards = random.pick(["", "partition by k into 3", "shuffle by p"]);
  const tail = (text) => sql`select ${items} from ${source} where ${filter} ${text} ${groupBy}`;
  return { query: { ours: tail(shards).ours, theirs: tail("").theirs } };
}

/** DuckDB joins each row to its windows, and drops those that its timeline's watermark had closed. */
function windowQuery(random, { value, condition, aggregate }, partition) {
  const slide = random.pick([1, 5, 7, 60]);
  const size = random.pick([slide, slide, 3 * slide, 2 * slide + 1, 20 * slide]);
  const isAsa = random.chance(0.4);
  const delay = random.pick([undefined, 0, 2, 20]);
  // The expressions hold ||, which in ASA skips NULLs, so its keys are plain.
  const keys = isAsa ? random.many(random.below(2), () => "k") : random.many(random.below(3), value);
  const calls = aliased(isAsa ? ["count(*)", "max(x)", "count(distinct n)"] : random.many(3, aggregate), "c");
  const filter = isAsa ? "n <> 3" : condition(1);
  const source = size === slide ? `tumble(r, ${size}s)` : `hop(r, ${slide}s, ${size}s)`;
  const ours = isAsa
    ? sql`SELECT ${["System.Timestamp()", ...keys, ...calls]} FROM r TIMESTAMP BY t WHERE ${filter} GROUP BY ${[...keys, `HoppingWindow(second, ${size}, ${slide})`]}`
    : sql`select ${["window_end", ...aliased(keys, "g"), ...calls]} from ${source} where ${filter} group by ${["window_end", ...keys.map((_, i) => `g${i}`)]}`;
  const [slideMs, sizeMs, shift] = [slide * 1000, size * 1000, isAsa ? 1 : 0];
  const timeline = `over (${partition && `partition by ${partition}`} order by id rows between unbounded preceding and 1 preceding)`;
  const isOpen = delay === undefined ? "true" : `coalesce(seen - ${delay * 1000} < ending + ${shift}, true)`;
  const theirs = sql`select ${["epoch_ms(ending)", ...aliased(keys, "g"), ...calls]} from (
      select *, (epoch_ms(t) // ${slideMs} + step) * ${slideMs} + ${isAsa ? 0 : sizeMs} as ending
      from (select *, max(epoch_ms(t)) ${timeline} as seen from r), range(-25, 25) steps(step)
    ) where epoch_ms(t) - ${shift} between ending - ${sizeMs} and ending - 1 and ${isOpen} and ${filter}
    group by ${["ending", ...keys.map((_, i) => `g${i}`)]}`;
  return { query: { ours: ours.ours, theirs: theirs.theirs }, set: delay === undefined ? [] : [`delay=${delay}s`] };
}

function canonical(value) {
  if (value instanceof Date) return value.toISOString();
  if (typeof value === "bigint" || Number.isInteger(value))
    return Number.isSafeInteger(Number(value)) ? Number(value) + 0 : String(value);
  return typeof value === "number" ? Number((value + 1.234e-9).toFixed(5)) + 0 : value;
}

async function check(seed, kinds) {
  const random = randomOf(seed);
  const hasPartitions = random.chance(0.3);
  const rows = randomRows(random);
  const folder = folderWith(filesOf(rows, hasPartitions));
  const { query, isOrdered, set } = kinds[seed % kinds.length](random, expressionsOf(random), hasPartitions ? "p" : "");
  const types = Object.entries(COLUMNS).map(([name, type]) => `${name}: '${type}'`);
  await duckdb.run(`create or replace table r as from read_json('${join(folder, "r.ndjson")}', columns = {${types}})`);
  const tidy = (lists) => {
    const texts = lists.map((values) => JSON.stringify(values.map(canonical)));
    return isOrdered ? texts : texts.sort();
  };
  const expected = tidy((await duckdb.runAndReadAll(query.theirs)).getRowsJS());

  const sizes = random.shuffled([90, 2000, 1e6]);
  const modes = [[1], [2], [5], [1, 2, 1]].map((threads, i) => ({ threads, batchBytes: sizes[i] ?? 300 }));
  for (const mode of modes) {
    const input = [`r=${join(folder, random.pick(["r.ndjson", "r.csv"]))}`];
    const { lines, rejected } = await run(query.ours, { input, eventTime: ["t"], set }, mode);
    const message = `${query.ours}\n${JSON.stringify({ ...mode, input, set })}`;
    expect(rejected, message).toEqual([]);
    expect(tidy(lines.map((line) => [...parseJson(line).values()])), message).toEqual(expected);
  }
}

test.each(seeds(90))("rows, groups and windows, seed %i", (seed) => check(seed, [rowQuery, groupQuery, windowQuery]));
test.each(seeds(100))("joins, sessions and order, seed %i", (seed) => check(seed, STATEFUL_QUERIES));
