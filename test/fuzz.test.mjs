// Runs the fuzzers in fuzz/, each in a process that is capped in memory and is killed if a case hangs.
// FUZZ_SECONDS runs each for that long, and FUZZ_SEED is the first seed, which repeats a fault.
import { fork } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "rolldown";
import { expect, onTestFinished, test } from "vitest";
import { folderWith } from "./support/run.mjs";

const QUICK_CASES = { sql: 200, json: 50, csv: 50, parquet: 30, collector: 5, folder: 15 };
const [SECONDS, FIRST_SEED] = [process.env.FUZZ_SECONDS, process.env.FUZZ_SEED].map((text) => Number(text ?? 0));
const HANG_MS = 20_000;

// Node 20 cannot load TypeScript, and the tests' helpers need no more of Vitest than these names.
const folder = folderWith({
  "vitest.mjs": "export const afterAll = () => {}, onTestFinished = 0, describe = 0, test = 0;",
});
const bundle = join(folder, "fuzz.mjs");
symlinkSync(resolve("node_modules"), join(folder, "node_modules"), "junction");
await build({
  input: "./test/fuzz/main.mjs",
  platform: "node",
  external: /^(?!vitest)[^./]/,
  resolve: { alias: { vitest: join(folder, "vitest.mjs") } },
  output: { file: bundle, codeSplitting: false },
});

/** Returns what runs a case and gives its fault, if it has one. A fault ends the process. */
function start(name) {
  const execArgv = ["--max-old-space-size=512", "--no-warnings"];
  const child = fork(bundle, [name], { execArgv, env: { ...process.env, TMPDIR: folder }, silent: true });
  onTestFinished(() => child.kill("SIGKILL"));
  let input, settle;
  let stderr = "";
  child.stderr.on("data", (text) => (stderr += text));
  child.on("message", (message) => {
    if (message.isDone) settle();
    else input = message.input;
  });
  child.on("close", () => settle(`${input?.slice(0, 2000)}\n${stderr.slice(0, 2000) || "it hangs"}`));
  return (seed) => {
    const timer = setTimeout(() => child.kill("SIGKILL"), HANG_MS);
    child.send(seed);
    return new Promise((done) => (settle = done)).finally(() => clearTimeout(timer));
  };
}

test.each(Object.entries(QUICK_CASES))("%s", { timeout: 0 }, async (name, quickCases) => {
  const end = Date.now() + 1000 * SECONDS;
  const faultySeeds = [];
  let faultAt = start(name);
  let seed = FIRST_SEED;
  for (; SECONDS ? Date.now() < end : seed < FIRST_SEED + quickCases; seed++) {
    const fault = await faultAt(seed);
    if (fault === undefined) continue;
    console.error(`${name}, FUZZ_SEED=${seed}: ${fault}`);
    faultySeeds.push(seed);
    faultAt = start(name);
  }
  if (SECONDS) console.log(`${name}: ${seed - FIRST_SEED} cases`);
  expect(faultySeeds).toEqual([]);
});
