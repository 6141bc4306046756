/**
 * A running database's folder, as a tar archive.
 *
 * Invariants:
 * 1. All files are opened in one turn of the thread that changes them, so they are as a crash would have left them,
 *    and restoring is recovery. A descriptor keeps its file, though that is later replaced or removed.
 * 2. Only a log changes in place, and only beyond what is synced. That part is left out, as it may yet be cut off.
 * 3. The catalog comes last, so an archive that has it is whole.
 */

import { closeSync, fstatSync, openSync, read, readdirSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { type Pack, pack } from "tar-stream";
import { fail } from "../data/errors.ts";
import { CATALOG, isBackedUp } from "../storage/file-names.ts";
import { damaged } from "../storage/whole-files.ts";
import { refuseOnCluster } from "./cluster.ts";
import type { Engine } from "./engine.ts";

interface HeldFile {
  readonly name: string;
  readonly descriptor: number;
  readonly size: number;
}

const CHUNK_BYTES = 2 ** 18;

function release(files: readonly HeldFile[]): void {
  for (const { descriptor } of files) closeSync(descriptor);
}

function holdFiles({ schema }: Engine, folder: string): HeldFile[] {
  const segments = [...schema.streams.values()].flatMap(({ log }) => log.segments);
  const syncedSizes = new Map(segments.map(({ name, size }) => [name, size]));
  const files: HeldFile[] = [];
  try {
    for (const name of [...readdirSync(folder).filter((each) => each !== CATALOG && isBackedUp(each)), CATALOG]) {
      const descriptor = openSync(join(folder, name), "r");
      files.push({ name, descriptor, size: syncedSizes.get(name) ?? fstatSync(descriptor).size });
    }
    return files;
  } catch (error) {
    release(files);
    return fail("disk", `the files could not be opened for a backup: ${(error as NodeJS.ErrnoException).code}`);
  }
}

async function* chunksOf({ name, descriptor, size }: HeldFile): AsyncIterable<Buffer> {
  for (let position = 0; position < size; ) {
    const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - position));
    const { bytesRead } = await promisify(read)(descriptor, chunk, 0, chunk.length, position);
    if (bytesRead === 0) damaged(name, `it should have ${size} bytes`);
    position += bytesRead;
    yield chunk.subarray(0, bytesRead);
  }
}

/** Each file is let go once it is sent, so that its space can be given back. */
async function fill(archive: Pack, files: HeldFile[]): Promise<void> {
  try {
    for (; files.length > 0; release(files.splice(0, 1))) {
      const { name, size } = files[0];
      await pipeline(
        chunksOf(files[0]),
        archive.entry({ name, size, mode: 0o600 }) as unknown as NodeJS.WritableStream,
      );
    }
    archive.finalize();
  } catch (error) {
    archive.destroy(error as Error);
  } finally {
    release(files);
  }
}

/** It has every row that is durable now. The caller must read it to its end, or destroy it. */
export function backupOf(engine: Engine): Readable {
  const { cluster, disk } = engine.surroundings;
  if (cluster) refuseOnCluster("a backup", "its data is in Kafka, so replicate or mirror its topics");
  engine.checkOpen();
  const files = holdFiles(engine, disk.folder ?? fail("usage", "a database in memory has no files to back up"));
  const archive = pack();
  // The stream that wraps it hears of a failure when it reads.
  archive.on("error", () => {});
  void fill(archive, files);
  return Readable.from(archive, { objectMode: false }).once("close", () => archive.destroy());
}
