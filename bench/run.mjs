// The readings benchmark. docs/performance.md has the method and the figures.
import { mkdirSync, rmSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { openDuckDb } from "./duckdb.mjs";
import { timeFlink } from "./flink.mjs";
import { QUERIES } from "./queries.mjs";
import { writeReadings } from "./readings.mjs";
import { benchStreams } from "./streams.mjs";
import { timeNode, timeTidemark } from "./tidemark.mjs";

const { values: options } = parseArgs({
  options: {
    rows: { type: "string", default: "10000000" },
    runs: { type: "string", default: "3" },
    only: { type: "string", default: "" },
    data: { type: "string", default: fileURLToPath(new URL("data", import.meta.url)) },
    flink: { type: "string" },
    tenfold: { type: "boolean", default: false },
  },
});
const rows = Number(options.rows);
const output = join(options.data, "result.ndjson");
const isChosen = (name) => new RegExp(options.only).test(name);
const readings = (form, count = rows) =>
  writeReadings(join(options.data, `${form}-${count}.${form === "csv" ? "csv" : "ndjson"}`), form, count);
const round = (value, digits) => Number(value.toFixed(digits));

function tidemark(name, path, threads) {
  rmSync(output, { force: true });
  const input = ["-i", `r=${path}`, "--event-time", "r=ts", "--set", "delay=2s"];
  return timeTidemark(["-e", QUERIES[name].tidemark, ...input, "-o", output, "--threads", String(threads)]);
}

/** The best of several runs of each, taken in turn so that all see the same machine. */
async function best(contenders, runs = Number(options.runs)) {
  const results = contenders.map(() => ({ seconds: Infinity, megabytes: 0 }));
  for (let run = 0; run < runs; run++) {
    for (const [i, contender] of contenders.entries()) {
      const { seconds, megabytes = 0 } = await contender();
      results[i] = {
        seconds: Math.min(seconds, results[i].seconds),
        megabytes: Math.max(megabytes, results[i].megabytes),
      };
    }
  }
  return results;
}

mkdirSync(options.data, { recursive: true });
console.log(`${rows} readings; ${cpus().length} cores of ${cpus()[0].model}; Node ${process.version}`);
const duckdb = await openDuckDb();
const timeDuckDb = async (name, path) => ({ seconds: await duckdb.time(QUERIES[name].duckdb, path) });
const table = {};

async function compare(name, path, runs) {
  const [peer, one, two] = await best(
    [() => timeDuckDb(name, path), () => tidemark(name, path, 1), () => tidemark(name, path, 2)],
    runs,
  );
  await duckdb.check(output);
  return {
    seconds: round(two.seconds, 2),
    "peak MB": round(two.megabytes, 0),
    "x 1 thread": round(one.seconds / two.seconds, 2),
    "DuckDB s": round(peer.seconds, 2),
    "x DuckDB": round(peer.seconds / two.seconds, 2),
  };
}

for (const form of ["json", "varied", "csv"]) {
  for (const name of Object.keys(QUERIES).filter((each) => isChosen(`${form} ${each}`))) {
    table[`${form} ${name}`] = await compare(name, readings(form));
  }
}

const plainNames = Object.keys(QUERIES).filter((name) => `json ${name}` in table);
if (options.flink) {
  const queries = Object.fromEntries(plainNames.map((name) => [name, QUERIES[name].flink]));
  for (const [name, seconds] of Object.entries(await timeFlink(options.flink, readings("json"), queries))) {
    const row = table[`json ${name}`];
    Object.assign(row, { "Flink s": round(seconds, 1), "x Flink": round(seconds / row.seconds, 1) });
  }
}
if (options.tenfold) {
  for (const name of plainNames) {
    table[`json ${name}, 10x input`] = await compare(name, readings("json", 10 * rows), 2);
  }
}
if (Object.keys(table).length > 0) console.table(table);

if (isChosen("start-up")) {
  const path = readings("csv", 6500);
  const [empty, small] = await best([() => timeNode(["-e", ""]), () => tidemark("tumble", path, 1)], 10);
  await timeDuckDb("tumble", path);
  await duckdb.check(output);
  console.log(
    `start-up: tumble on 6,500 rows of CSV takes ${round(1000 * (small.seconds - empty.seconds), 0)} ms more than an empty Node process`,
  );
}

await benchStreams(options.data, options.tenfold ? 10 * rows : rows, isChosen);
