import { execFileSync } from "node:child_process";
import { createReadStream, existsSync, mkdirSync, openSync, renameSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

/** Flink reads a local file on one core, so it gets the odd and the even lines as two files. */
async function halved(path) {
  const folder = `${path}.halves`;
  if (existsSync(folder)) return folder;
  mkdirSync(`${folder}.part`, { recursive: true });
  const halves = ["even", "odd"].map((name) => ({
    descriptor: openSync(join(`${folder}.part`, name), "w"),
    lines: [],
  }));
  const flush = ({ descriptor, lines }) => writeSync(descriptor, lines.splice(0).join(""));
  let count = 0;
  for await (const line of createInterface({ input: createReadStream(path) })) {
    const half = halves[count++ % 2];
    if (half.lines.push(`${line}\n`) === 20_000) flush(half);
  }
  halves.forEach(flush);
  renameSync(`${folder}.part`, folder);
  return folder;
}

/** Seconds by the query's name. `python` is that of an environment with apache-flink. */
export async function timeFlink(python, path, queries) {
  const script = fileURLToPath(new URL("flink.py", import.meta.url));
  const env = { ...process.env, PATH: `${dirname(python)}:${process.env.PATH}` };
  const output = execFileSync(python, [script, await halved(path), JSON.stringify(queries)], { env, encoding: "utf8" });
  return JSON.parse(output.trim().split("\n").at(-1));
}
