// Runs SQL on files in this process, as the command does, at any thread count and batch size and across restores.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Writable } from "node:stream";
import { afterAll } from "vitest";
import { requestOf } from "../../src/cli/arguments.ts";
import { StreamSink } from "../../src/connectors/files/file-sinks.ts";
import { planOnFiles } from "../../src/database/files/file-plan.ts";
import { FileRun } from "../../src/database/files/file-run.ts";
import { Threads } from "../../src/runtime/threads.ts";

const root = mkdtempSync(join(tmpdir(), "tidemark-test-"));
afterAll(() => rmSync(root, { recursive: true, force: true }));

/** A new folder that holds these files. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(join(root, "case-"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** Saves the files, and gives each file or folder as the input with its name. */
export function inputsOf(files) {
  const folder = folderWith(files);
  const paths = new Set(Object.keys(files).map((name) => name.split("/")[0]));
  return [...paths].map((path) => `${path.split(".")[0]}=${join(folder, path)}`);
}

/**
 * `flags` are the command's. `threads` has a count for each leg of the run: every leg but the last is
 * suspended after its first round, and the next is restored from its checkpoint.
 */
export async function run(sql, flags = {}, { threads = [1], batchBytes } = {}) {
  const chunks = [];
  const result = { rejected: [], late: [], future: 0, legs: 0 };
  const stream = new Writable({
    write(chunk, _, done) {
      chunks.push(Buffer.from(chunk));
      done();
    },
  });
  const set = [...(flags.set ?? []), ...(batchBytes ? [`batch_bytes=${batchBytes}`] : [])];
  let from;
  for (const [leg, count] of threads.entries()) {
    const planned = await planOnFiles(await requestOf(sql, { ...flags, set }));
    const pool = new Threads(count);
    const fileRun = new FileRun(planned, {
      threads: pool,
      from,
      latePath: join(root, "late.ndjson"),
      standardOutput: (options) => new StreamSink(() => ({ stream }), options),
      onRound(rejected, late) {
        result.rejected.push(...rejected);
        result.late.push(...late);
        if (leg < threads.length - 1) fileRun.suspend();
      },
    });
    const { checkpoint, totals } = await fileRun.run().finally(() => pool.stop());
    result.future += totals.future;
    result.legs++;
    from = checkpoint;
    if (from === undefined) break;
  }
  const text = Buffer.concat(chunks).toString();
  return { ...result, text, lines: text.split("\n").slice(0, -1) };
}

export const rowsOf = ({ lines }) => lines.map((line) => JSON.parse(line));

/** Runs SQL on one file, as the input `r`. */
export function runOn(name, content, sql, flags = {}, mode = {}) {
  return run(sql, { input: [`r=${join(folderWith({ [name]: content }), name)}`], ...flags }, mode);
}

export const ndjson = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");
