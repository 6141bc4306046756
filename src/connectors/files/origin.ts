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

/** Reads a file and whatever is added to it, for ever. If another file takes its name, it goes on with that. */
export async function* readGrowing(path: string): AsyncIterable<Buffer> {
  let handle = await open(path);
  for (let position = 0, isReplaced = false, buffer = Buffer.allocUnsafe(CHUNK_BYTES); ; ) {
    const { bytesRead } = await handle.read(buffer, 0, CHUNK_BYTES, position);
    position += bytesRead;
    if (bytesRead > 0) yield Buffer.from(buffer.subarray(0, bytesRead));
    else if (isReplaced) {
      await handle.close();
      [handle, position, isReplaced] = [await open(path), 0, false];
      yield Buffer.from("\n");
    } else {
      await sleep(POLL_MS);
      const [own, named] = [await handle.stat(), statSync(path, { throwIfNoEntry: false })];
      if (own.size < position) fail("input_changed", `${path} became shorter while it was being followed`);
      isReplaced = named !== undefined && named.ino !== own.ino;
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
