import { giveBack } from "./buffer-pool.ts";
import type { Sink } from "./interfaces.ts";
import type { Chunk } from "./messages.ts";

interface Run {
  readonly rank: number;
  readonly bytes: Uint8Array;
  readonly start: number;
  readonly end: number;
  /** Shared by a chunk's runs. */
  readonly unwritten: { count: number };
}

/** Puts what the lanes wrote for one output in order: rows by the piece that they came from, results by their window. */
export class OutputMerger {
  private readonly sink: Sink;
  private readonly shards = new Map<number, Run[]>();

  constructor(sink: Sink) {
    this.sink = sink;
  }

  add({ shard, bytes, runs }: Chunk): void {
    const held = this.shards.get(shard) ?? [];
    this.shards.set(shard, held);
    const unwritten = { count: 0 };
    for (let i = 0, start = 0; i < runs.length; start = runs[i + 1], i += 2) {
      if (runs[i + 1] === start) continue;
      held.push({ rank: runs[i], bytes, start, end: runs[i + 1], unwritten });
      unwritten.count++;
    }
  }

  /** Writes the runs up to this rank. */
  release(rank: number): void {
    for (const [shard, held] of this.shards) {
      held.sort((a, b) => a.rank - b.rank);
      const due = held.splice(0, held.findLastIndex((run) => run.rank <= rank) + 1);
      const parts: Uint8Array[] = [];
      for (let i = 0, first = 0; i < due.length; i++) {
        if (due[i + 1]?.bytes === due[i].bytes && due[i + 1].start === due[i].end) continue;
        parts.push(due[i].bytes.subarray(due[first].start, due[i].end));
        first = i + 1;
      }
      const finished = due.filter(({ unwritten }) => --unwritten.count === 0);
      const done = () => {
        for (const { bytes } of finished) giveBack(bytes.buffer);
      };
      const writes = parts.length > 64 ? [Buffer.concat(parts)] : parts;
      for (const bytes of writes) this.sink.write(shard, bytes, bytes === writes.at(-1) ? done : undefined);
    }
  }
}
