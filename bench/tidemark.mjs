import { spawnSync } from "node:child_process";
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

export const timeTidemark = (args) => timeNode([CLI, "run", ...args]);
