// The Nexmark benchmark: each query is checked against DuckDB on a small input, then timed on a large one,
// where neither engine keeps its results.
import { flinkCells, timeFlink } from "./flink.mjs";
import { best, round } from "./measure.mjs";
import { nexmarkInputs } from "./nexmark-events.mjs";
import { FLINK_SETTINGS, NEXMARK } from "./nexmark-queries.mjs";
import { timeTidemark } from "./tidemark.mjs";

const CHECKED_EVENTS = 200_000;

async function checkAndTime({ data, events, runs, output, duckdb }, query) {
  const inputsOf = (count) => {
    const inputs = nexmarkInputs(data, count);
    return Object.fromEntries(query.reads.map((name) => [name, inputs[name]]));
  };
  const small = inputsOf(Math.min(events, CHECKED_EVENTS));
  timeTidemark(query.tidemark, small, output);
  await duckdb.time(query.duckdb, small);
  await duckdb.check(output, query.summary);
  const large = inputsOf(events);
  const [result] = await best([() => timeTidemark(query.tidemark, large)], runs);
  return result;
}

/** `ratios` holds Flink's time over Tidemark's, for those of the named queries that both finished. */
function printSummary(names, ratios) {
  const [least] = [...ratios].sort(([, a], [, b]) => a - b);
  if (least) {
    const mean = Math.exp([...ratios.values()].reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.size);
    console.log(
      `x Flink over ${ratios.size} of ${names.length} queries: geometric mean ${round(mean, 2)}, least ${round(least[1], 2)} (${least[0]})`,
    );
  }
  const unfinished = names.filter((name) => !ratios.has(name));
  if (unfinished.length > 0) console.log(`Left out of the mean, as an engine did not finish: ${unfinished.join(", ")}`);
}

export async function benchNexmark(bench) {
  const names = Object.keys(NEXMARK).filter((name) => bench.isChosen(`nexmark ${name}`));
  if (names.length === 0) return;
  console.log(`Nexmark, ${bench.events} events`);
  const [table, seconds, ratios] = [{}, new Map(), new Map()];
  for (const name of names) {
    try {
      const result = await checkAndTime(bench, NEXMARK[name]);
      seconds.set(name, result.seconds);
      table[name] = { seconds: round(result.seconds, 2), "peak MB": round(result.megabytes, 0) };
    } catch (error) {
      console.error(`Tidemark, ${name}: ${error.message.split("\n")[0]}`);
      table[name] = { seconds: "failed" };
      process.exitCode = 1;
    }
  }
  if (bench.flink) {
    const results = await timeFlink(bench.flink, {
      inputs: nexmarkInputs(bench.data, bench.events),
      queries: Object.fromEntries(names.map((name) => [name, NEXMARK[name].flink])),
      warmUp: NEXMARK.q0.flink,
      settings: FLINK_SETTINGS,
    });
    for (const [name, result] of Object.entries(results)) {
      Object.assign(table[name], flinkCells(result, seconds.get(name)));
      if (seconds.has(name) && !result.failure) ratios.set(name, result.seconds / seconds.get(name));
    }
  }
  console.table(table);
  if (bench.flink) printSummary(names, ratios);
  for (const name of names.filter((each) => NEXMARK[each].note)) console.log(`${name}: ${NEXMARK[name].note}`);
}
