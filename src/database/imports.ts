/** Takes a file's rows in parts. How far the file has come is stored in the same write as the rows, so none is stored twice. */

import { fail } from "../data/errors.ts";
import { Turns } from "../data/turns.ts";
import { refuseOnCluster } from "./cluster.ts";
import type { RowFailure } from "./single-step.ts";
import type { Stream } from "./stream.ts";

/** The rows from number `from` and before `to`, of the file with this id. */
export interface ImportPart {
  readonly id: string;
  readonly from: number;
  readonly to: number;
  /** If so, what has been imported of the file before is forgotten. */
  readonly restarts?: boolean | undefined;
}

export interface ImportProgress {
  /** How many rows of the file have been dealt with. */
  readonly done: number;
  /** For a part without rows: the same of each file whose id starts alike, up to its first hyphen. */
  readonly kin?: Readonly<Record<string, number>>;
  readonly stored: number;
  /** By their place in the part. */
  readonly rejected: readonly RowFailure[];
}

const WRITER_PREFIX = "import ";

async function forget(stream: Stream, writers: readonly string[]): Promise<void> {
  if (writers.length > 0)
    await stream.write(() => {}, { marks: Object.fromEntries(writers.map((writer) => [writer, 0])) });
}

/** For a stream that has been emptied. */
export const forgetImports = (stream: Stream): Promise<void> =>
  forget(
    stream,
    [...stream.log.marks.keys()].filter((writer) => writer.startsWith(WRITER_PREFIX)),
  );

function kinOf({ log }: Stream, id: string): Record<string, number> {
  const prefix = `${WRITER_PREFIX}${id.split("-")[0]}-`;
  const kin = [...log.marks].filter(([writer, done]) => writer.startsWith(prefix) && done !== 0);
  return Object.fromEntries(kin.map(([writer, done]) => [writer.slice(WRITER_PREFIX.length), Number(done)]));
}

/** Any node may get a part, so none knows how far a file has come. Its parts are the same each time, and each has an idempotency key. */
async function importOnCluster(
  stream: Stream,
  { id, from, to, restarts }: ImportPart,
  body: Buffer,
): Promise<ImportProgress> {
  if (restarts) refuseOnCluster("--again", "pipe the file in, with the path -");
  let rejected: readonly RowFailure[] = [];
  const { rows } =
    to === from
      ? { rows: 0 }
      : await stream.writeBody(body, false, { key: `${id}-${from}`, onFailures: (failures) => (rejected = failures) });
  return { done: to, stored: rows, rejected };
}

const turnsOf = new WeakMap<Stream, Turns>();

/** A part that does not start where the file has come to is ignored. The body is JSON Lines. */
export function importRows(
  stream: Stream,
  { id, from, to, restarts }: ImportPart,
  body: Buffer,
): Promise<ImportProgress> {
  if (!/^[\w-]{1,64}$/.test(id) || !Number.isSafeInteger(from) || !Number.isSafeInteger(to) || to < from)
    fail("bad_request", "an import has an id of up to 64 letters and digits, and a rising range of rows");
  if (stream.record.isClustered) return importOnCluster(stream, { id, from, to, restarts }, body);
  const turns = turnsOf.get(stream) ?? new Turns();
  turnsOf.set(stream, turns);
  return turns.take(async () => {
    const writer = WRITER_PREFIX + id;
    if (restarts) await forget(stream, [writer]);
    const done = Number(stream.log.marks.get(writer) ?? 0);
    let rejected: readonly RowFailure[] = [];
    if (to === from) return { done, kin: kinOf(stream, id), stored: 0, rejected };
    if (from !== done) return { done, stored: 0, rejected };
    const { rows } = await stream.writeBody(body, false, {
      marks: { [writer]: to },
      onFailures: (failures) => (rejected = failures),
    });
    return { done: to, stored: rows, rejected };
  });
}
