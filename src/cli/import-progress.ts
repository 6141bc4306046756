/**
 * Finds how much of a file a stream has already. A file's id is made of digests of its first lines, of all of it and of
 * how it is read, with its size. So a file that has grown, or is read in another way, can be told from a new one.
 */

import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import type { Origin } from "../connectors/files/origin.ts";
import { fail } from "../data/errors.ts";
import type { ImportPart, ImportProgress } from "../database/imports.ts";

const HEAD_BYTES = 4096;

const digestOf = (content: string | Uint8Array): string =>
  createHash("sha256").update(content).digest("hex").slice(0, 8);

/** Of the file's first so many bytes, for each of these rising sizes. */
async function digestsOf(path: string, sizes: readonly number[]): Promise<string[]> {
  const hash = createHash("sha256");
  const digests: string[] = [];
  for (const [i, end] of sizes.entries()) {
    const start = sizes[i - 1] ?? 0;
    for await (const chunk of end > start
      ? createReadStream(path, { start, end: end - 1, highWaterMark: 2 ** 20 })
      : [])
      hash.update(chunk);
    digests.push(hash.copy().digest("hex").slice(0, 28));
  }
  return digests;
}

async function headOf(path: string): Promise<string> {
  const bytes = Buffer.concat(await createReadStream(path, { end: HEAD_BYTES }).toArray());
  return digestOf(bytes.toString("latin1").split(/\r?\n/, 2).join());
}

/** `reading` is all that decides which of its records become rows. A pipe is new each time. */
export async function startImport(
  send: (part: ImportPart) => Promise<ImportProgress>,
  { file, label }: Origin,
  reading: string,
  restarts: boolean,
): Promise<{ id: string; done: number }> {
  if (file === undefined) return { id: randomUUID(), done: 0 };
  const [head, how] = [await headOf(file.path), digestOf(reading)];
  const { kin = {} } = await send({ id: head, from: 0, to: 0 });
  const earlier = Object.entries(restarts ? {} : kin)
    .map(([id, done]) => ({ parts: id.split("-"), size: Number(id.split("-")[1]), done }))
    .filter(({ size }) => size <= file.size)
    .sort((a, b) => a.size - b.size);
  const digests = await digestsOf(file.path, [...earlier.map(({ size }) => size), file.size]);
  const same = earlier.filter(({ parts }, i) => parts[2] === digests[i]);
  const alike = same.filter(({ parts }) => parts[3] === how);
  if (same.length > 0 && alike.length === 0)
    fail(
      "read_otherwise",
      `rows of ${label} have been imported with other options or column types, so there is no telling which are missing`,
      undefined,
      "import the rejected rows by themselves, or delete the stored ones and add --again",
    );
  const id = [head, file.size, digests.at(-1), how].join("-");
  const { done } = await send({ id, from: 0, to: 0, restarts });
  const inherited = Math.max(done, ...alike.map((each) => each.done));
  if (inherited > done) await send({ id, from: done, to: inherited });
  return { id, done: inherited };
}
