// The readings benchmark on files.
import { flinkCells, timeFlink } from "./flink.mjs";
import { best, round } from "./measure.mjs";
import { QUERIES } from "./queries.mjs";
import { readingsInputs } from "./readings.mjs";
import { timeNode, timeTidemark } from "./tidemark.mjs";

async function compare({ duckdb, output }, query, inputs, runs) {
  const tidemark = (threads) => () => timeTidemark(query.tidemark, inputs, output, threads);
  const [peer, one, two] = await best([() => duckdb.time(query.duckdb, inputs), tidemark(1), tidemark(2)], runs);
  await duckdb.check(output);
  return {
    seconds: round(two.seconds, 2),
    "peak MB": round(two.megabytes, 0),
    "x 1 thread": round(one.seconds / two.seconds, 2),
    "DuckDB s": round(peer.seconds, 2),
    "x DuckDB": round(peer.seconds / two.seconds, 2),
  };
}

async function benchStartUp({ data, duckdb, output }) {
  const inputs = readingsInputs(data, "csv", 6500);
  const tumble = () => timeTidemark(QUERIES.tumble.tidemark, inputs, output, 1);
  const [empty, small] = await best([() => timeNode(["-e", ""]), tumble], 10);
  await duckdb.time(QUERIES.tumble.duckdb, inputs);
  await duckdb.check(output);
  console.log(
    `start-up: tumble on 6,500 rows of CSV takes ${round(1000 * (small.seconds - empty.seconds), 0)} ms more than an empty Node process`,
  );
}

export async function benchFiles(bench) {
  const { data, rows, runs, isChosen } = bench;
  const table = {};
  for (const form of ["json", "varied", "csv"]) {
    for (const name of Object.keys(QUERIES).filter((each) => isChosen(`${form} ${each}`))) {
      table[`${form} ${name}`] = await compare(bench, QUERIES[name], readingsInputs(data, form, rows), runs);
    }
  }

  const plainNames = Object.keys(QUERIES).filter((name) => `json ${name}` in table);
  if (bench.flink && plainNames.length > 0) {
    const results = await timeFlink(bench.flink, {
      inputs: readingsInputs(data, "json", rows),
      queries: Object.fromEntries(plainNames.map((name) => [`json ${name}`, QUERIES[name].flink])),
      warmUp: QUERIES.filter.flink,
    });
    for (const [name, result] of Object.entries(results))
      Object.assign(table[name], flinkCells(result, table[name].seconds));
  }
  if (bench.tenfold) {
    for (const name of plainNames) {
      table[`json ${name}, 10x input`] = await compare(
        bench,
        QUERIES[name],
        readingsInputs(data, "json", 10 * rows),
        2,
      );
    }
  }
  if (Object.keys(table).length > 0) console.table(table);
  if (isChosen("start-up")) await benchStartUp(bench);
}
