/** Where an input's raw bytes come from: a file, which can be read again, or a pipe, which cannot. */

import { createReadStream, createWriteStream, mkdtempSync, openSync, rmSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { fail } from "../../data/errors.ts";

export interface Origin {
  /** As the user knows it. */
  readonly label: string;
  /** Set if the bytes lie in a file of a fixed size, which any thread can read at any place. */
  readonly file: { readonly path: string; readonly size: number } | undefined;
  /** Of a growing file: what it holds now. */
  snapshot?(): Origin;
  /** From the start. After a `final` read there is no other. */
  read(final: boolean): AsyncIterable<Buffer>;
}

const CHUNK_BYTES = 256 * 1024;
const POLL_MS = 50;

export function fileOrigin(path: string, size: number, label = path): Origin {
  return {
    label,
    file: { path, size },
    async *read() {
      if (size > 0) yield* createReadStream(path, { highWaterMark: CHUNK_BYTES, end: size - 1 });
    },
  };
}

/** Keeps what early reads have looked at, so that the final one can start at the start. */
export function pipeOrigin(label: string, start: () => AsyncIterable<Buffer>): Origin {
  let source: AsyncIterator<Buffer> | undefined;
  const kept: Promise<IteratorResult<Buffer>>[] = [];
  return {
    label,
    file: undefined,
    async *read(final) {
      source ??= start()[Symbol.asyncIterator]();
      for (let i = 0; ; i++) {
        if (!final) kept[i] ??= source.next();
        const { done, value } = await (final ? (kept.shift() ?? source.next()) : kept[i]);
        if (done) return;
        yield value;
      }
    },
  };
}

/** A file read of a named pipe would block a thread that the process must wait for before it can exit. */
export async function* readNamedPipe(path: string): AsyncIterable<Buffer> {
  const { Socket } = await import("node:net");
  yield* new Socket({ fd: openSync(path, "r"), readable: true, writable: false });
}

export function growingOrigin(path: string): Origin {
  return { ...pipeOrigin(path, () => readGrowing(path)), snapshot: () => fileOrigin(path, statSync(path).size) };
}

/** Drops the first line of the chunks if `isHeader` says so. It waits for that line, unless the chunks start as JSON. */
async function* checkingFirstLine(
  chunks: AsyncIterable<Buffer>,
  isHeader: (line: string) => boolean,
): AsyncIterable<Buffer> {
  let start: Buffer | undefined = Buffer.alloc(0);
  for await (const chunk of chunks) {
    if (start === undefined) yield chunk;
    else {
      start = Buffer.concat([start, chunk]);
      const end = start.findIndex((byte) => byte === 10 || byte === 13 || byte === 123);
      if (end < 0) continue;
      yield start.subarray(isHeader(start.toString("utf8", 0, end).trim()) ? end : 0);
      start = undefined;
    }
  }
}

/** For a file that is empty so far, and must turn out to have the same header as the others. */
export function withHeader(origin: Origin, header: string): Origin {
  const isHeader = (line: string) =>
    line === header || fail("input_changed", `${origin.label} does not start with the header of the other files`);
  return { ...origin, read: (final) => checkingFirstLine(origin.read(final), isHeader) };
}

const WITNESS_BYTES = 64;

/** Reads a file and whatever is added to it, for ever. If another file takes its name, it goes on with that. */
async function* readGrowing(path: string): AsyncIterable<Buffer> {
  let header: string | undefined;
  const isRepeat = (line: string): boolean => {
    if ((header ?? line) !== line) fail("input_changed", `${path} was replaced by a file with another header`);
    const isKnown = header !== undefined;
    header = line;
    return isKnown;
  };
  for (;;) {
    yield* checkingFirstLine(readUntilReplaced(path), isRepeat);
    yield Buffer.from("\n");
  }
}

async function* readUntilReplaced(path: string): AsyncIterable<Buffer> {
  const handle = await open(path);
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  // Each read starts with the last bytes of the one before, to see that the file has only grown.
  let witness = Buffer.alloc(0);
  for (let position = 0, isReplaced = false; ; ) {
    const { bytesRead } = await handle.read(buffer, 0, CHUNK_BYTES, position - witness.length);
    const read = Buffer.from(buffer.subarray(0, bytesRead));
    if (!read.subarray(0, witness.length).equals(witness))
      fail("input_changed", `${path} was cut short or rewritten while it was followed`);
    const added = read.subarray(witness.length);
    position += added.length;
    witness = read.subarray(-WITNESS_BYTES);
    if (added.length > 0) yield added;
    else if (isReplaced) return await handle.close();
    else {
      await sleep(POLL_MS);
      const named = statSync(path, { throwIfNoEntry: false });
      isReplaced = named !== undefined && named.ino !== (await handle.stat()).ino;
    }
  }
}

/** Copies a pipe to a private file, which goes when the process ends. */
export async function spooled(origin: Origin): Promise<Origin> {
  if (origin.file !== undefined) return origin;
  const folder = mkdtempSync(join(tmpdir(), "tidemark-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  const path = join(folder, "input");
  await pipeline(origin.read(true), createWriteStream(path));
  return fileOrigin(path, statSync(path).size, origin.label);
}
