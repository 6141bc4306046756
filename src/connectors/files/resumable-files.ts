/** Output files of a run that keeps checkpoints. Each shipment knows its place in the file, so writing it twice is harmless. */

import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { fail } from "../../data/errors.ts";
import type { Shipment, Writer } from "../outbox.ts";

/** By shard, the file's length after a shipment, not counting the header. */
type Ends = Readonly<Record<number, number>>;

const lengthOf = (parts: readonly Uint8Array[]): number => parts.reduce((total, { length }) => total + length, 0);

export class ResumableFiles implements Writer {
  private readonly pathOf: (shard: number) => string;
  private readonly header: Uint8Array;

  constructor(pathOf: (shard: number) => string, header: Uint8Array = new Uint8Array(0)) {
    this.pathOf = pathOf;
    this.header = header;
  }

  async empty(shardCount: number): Promise<void> {
    for (let shard = 0; shard < shardCount; shard++) await this.writeAt(shard, 0, []);
  }

  noteOf(shards: Shipment["shards"], _: number, last: unknown = {}): Ends {
    const ends = { ...(last as Ends) };
    for (const [shard, parts] of shards) ends[shard] = (ends[shard] ?? 0) + lengthOf(parts);
    return ends;
  }

  async write({ shards, note }: Shipment): Promise<void> {
    for (const [shard, parts] of shards) await this.writeAt(shard, (note as Ends)[shard] - lengthOf(parts), parts);
  }

  private async writeAt(shard: number, start: number, parts: readonly Uint8Array[]): Promise<void> {
    const [path, header] = [this.pathOf(shard), this.header];
    const file = await open(path, constants.O_WRONLY | constants.O_CREAT);
    try {
      const [bytes, position] =
        start === 0 ? [Buffer.concat([header, ...parts]), 0] : [Buffer.concat(parts), header.length + start];
      if ((await file.stat()).size < position)
        fail(
          "output_changed",
          `${path} has lost results that the checkpoint counts as written`,
          undefined,
          "put it back, or start anew in another folder",
        );
      for (let done = 0; done < bytes.length; )
        done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
      await file.truncate(position + bytes.length);
      await file.datasync();
    } finally {
      await file.close();
    }
  }
}
