import type { Sink } from "./interfaces.ts";
import type { Chunk } from "./messages.ts";

interface Run {
  readonly rank: number;
  readonly bytes: Uint8Array;
  readonly start: number;
  readonly end: number;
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
    for (let i = 0; i < runs.length; i += 2)
      held.push({ rank: runs[i], bytes, start: runs[i - 1] ?? 0, end: runs[i + 1] });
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
      for (const bytes of parts.length > 64 ? [Buffer.concat(parts)] : parts)
        if (bytes.length > 0) this.sink.write(shard, bytes);
    }
  }
}
