/** Reads a file that was sent to a server, with the detection that `run` and `import` use. */

import { randomUUID } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileOrigin } from "../../connectors/files/origin.ts";
import { fail } from "../../data/errors.ts";
import { LIMITS } from "../../data/limits.ts";
import { Threads } from "../../runtime/threads.ts";
import { importRows } from "../imports.ts";
import type { ColumnInfo } from "../query.ts";
import type { Stream } from "../stream.ts";
import { planOnFiles } from "./file-plan.ts";
import { FileRun } from "./file-run.ts";
import { MemorySink } from "./memory-sink.ts";

export interface Upload {
  readonly name: string;
  readonly bytes: Buffer;
}

export interface UploadReport {
  readonly rows: number;
  readonly rejected: number;
  /** Why the first few were rejected, and what detection guessed. */
  readonly notes: readonly string[];
}

export interface UploadPreview extends UploadReport {
  readonly columns: readonly (ColumnInfo & { readonly mayBeTime: boolean })[];
  /** The first rows, as JSON Lines. */
  readonly sample: readonly string[];
}

const SAMPLE_ROWS = 8;
const REASONS_SHOWN = 5;
/** JSON Lines repeat the names that CSV gives once. */
const MOST_DECODED_BYTES = 4 * LIMITS.requestBytes;
const ISO_TIME = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

async function read({ name, bytes }: Upload) {
  const folder = await mkdtemp(join(tmpdir(), "tidemark-upload-"));
  try {
    const path = join(folder, "upload");
    await writeFile(path, bytes);
    const planned = await planOnFiles({
      sql: "select * from input",
      inputs: [{ name: "input", origins: [fileOrigin(path, bytes.length, name)] }],
      outputs: new Map(),
      settings: {},
      format: "ndjson",
      isLive: false,
    });
    const [sink, reasons] = [new MemorySink(MOST_DECODED_BYTES), [] as string[]];
    const { totals } = await new FileRun(planned, {
      threads: new Threads(1),
      standardOutput: () => sink,
      onRound(rejected) {
        for (const { line, reason } of rejected.slice(0, REASONS_SHOWN - reasons.length))
          reasons.push(line === undefined ? reason : `line ${line}: ${reason}`);
      },
    }).run();
    const lines = sink.lines();
    if (lines.length === 0) fail("bad_request", `${name} has no rows`, undefined, reasons[0]);
    const notes = [...planned.warnings, ...reasons];
    return { lines, notes, rejected: totals.rejected, fields: planned.inputs[0].profile.fields };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function typeOf(value: unknown): string {
  if (typeof value === "string") return ISO_TIME.test(value) ? "datetime64(6)" : "string";
  if (typeof value !== "number") return typeof value === "boolean" ? "bool" : "json";
  // Beyond 2^53, only `json` is sure to keep every digit.
  return !Number.isInteger(value) ? "float64" : Number.isSafeInteger(value) ? "int64" : "json";
}

function widestOf(types: ReadonlySet<string>): string {
  const sorted = [...types].sort().join();
  if (types.size === 1) return sorted;
  return { "float64,int64": "float64", "datetime64(6),string": "string", "": "string" }[sorted] ?? "json";
}

export async function previewUpload(upload: Upload): Promise<UploadPreview> {
  const { lines, notes, rejected, fields } = await read(upload);
  const seen = new Map<string, Set<string>>();
  for (const line of lines)
    for (const [name, value] of Object.entries(JSON.parse(line))) {
      if (!seen.has(name)) seen.set(name, new Set());
      if (value !== null) seen.get(name)?.add(typeOf(value));
    }
  const times = new Set(fields.flatMap(({ name, times }) => (times ? name : [])));
  const columns = [...seen].map(([name, types]) => ({ name, type: widestOf(types), mayBeTime: times.has(name) }));
  return { columns, sample: lines.slice(0, SAMPLE_ROWS), rows: lines.length, rejected, notes };
}

export async function storeUpload(stream: Stream, upload: Upload): Promise<UploadReport> {
  const { lines, notes, rejected } = await read(upload);
  const part = { id: randomUUID(), from: 0, to: lines.length };
  const { stored, rejected: refused } = await importRows(stream, part, Buffer.from(lines.join("\n")));
  const reasons = refused.slice(0, REASONS_SHOWN).map(({ row, reason }) => `row ${row + 1}: ${reason}`);
  return { rows: stored, rejected: rejected + refused.length, notes: [...notes, ...reasons] };
}
