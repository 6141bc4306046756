// The benchmarks' command line. docs/performance.md has the method and the figures.
//
// Every engine is told of its inputs in one form: `{ name: { path, columns, time, delaySeconds } }`, with the columns'
// types as DuckDB names them. An input without a `time` is reference data, keyed by its first column.

import { mkdirSync, rmSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { benchConsole } from "./console.mjs";
import { openDuckDb } from "./duckdb.mjs";
import { benchFiles } from "./files.mjs";
import { benchNexmark } from "./nexmark.mjs";
import { benchScale } from "./scale.mjs";
import { benchServices } from "./services.mjs";
import { benchSoak } from "./soak.mjs";
import { benchStreams } from "./streams.mjs";
import { benchSweep } from "./sweep.mjs";

const { values: options } = parseArgs({
  options: {
    rows: { type: "string", default: "10000000" },
    events: { type: "string", default: "10000000" },
    runs: { type: "string", default: "3" },
    only: { type: "string", default: "" },
    data: { type: "string", default: fileURLToPath(new URL("data", import.meta.url)) },
    flink: { type: "string" },
    minutes: { type: "string", default: "20" },
    tenfold: { type: "boolean", default: false },
  },
});
// A match may not end inside a number, so that `nexmark q1` leaves out q10.
const chosen = new RegExp(`(?:${options.only})(?!(?<=\\d)\\d)`);
const bench = {
  ...options,
  rows: Number(options.rows),
  events: Number(options.events),
  runs: Number(options.runs),
  output: join(options.data, "result.ndjson"),
  isChosen: (name) => chosen.test(name),
  duckdb: await openDuckDb(),
};

mkdirSync(bench.data, { recursive: true });
console.log(`${bench.rows} readings; ${cpus().length} cores of ${cpus()[0].model}; Node ${process.version}`);
await benchFiles(bench);
await benchNexmark(bench);
await benchScale(bench);
await benchSweep(bench);
await benchServices(bench);
rmSync(bench.output, { force: true });
await benchStreams(bench.data, bench.tenfold ? 10 * bench.rows : bench.rows, bench.isChosen);
if (bench.isChosen("console")) await benchConsole(bench.data);
if (options.only === "soak") await benchSoak(bench.data, Number(options.minutes));
