import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { devNull } from "node:os";
import { fileURLToPath } from "node:url";

export const CLI = fileURLToPath(new URL("../dist/cli/main.cjs", import.meta.url));
const PEAK_MEMORY = fileURLToPath(new URL("peak-memory.cjs", import.meta.url));

/** The whole process, from start to exit. */
export function timeNode(args) {
  const begun = performance.now();
  const { status, stderr } = spawnSync(process.execPath, ["--require", PEAK_MEMORY, ...args], { encoding: "utf8" });
  const seconds = (performance.now() - begun) / 1000;
  if (status !== 0) throw new Error(`exit status ${status}: ${stderr}`);
  return { seconds, megabytes: Number(/peak (\d+)/.exec(stderr)[1]) / 1024 };
}

/** Without an `output`, the results are encoded and thrown away. */
export function timeTidemark(sql, inputs, output, threads = 2) {
  if (output) rmSync(output, { force: true });
  const sources = Object.entries(inputs).flatMap(([name, { path, time }]) =>
    time ? ["-i", `${name}=${path}`, "--event-time", `${name}=${time}`] : ["--reference", `${name}=${path}`],
  );
  const delay = `delay=${Math.max(...Object.values(inputs).map(({ delaySeconds = 0 }) => delaySeconds))}s`;
  return timeNode([
    CLI,
    "run",
    "-e",
    sql,
    ...sources,
    "--set",
    delay,
    "-o",
    output ?? devNull,
    "--threads",
    String(threads),
  ]);
}
