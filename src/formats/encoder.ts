import type { Batch } from "../data/batch.ts";
import type { Heap } from "../data/heap.ts";

export interface Encoder {
  /** What a file starts with. */
  header?(): Uint8Array;
  /** Set if it has shards of its own. It hands `take` the rows of each. */
  split?(batch: Batch, take: (shard: number, rows: Int32Array) => void): void;
  /** Appends one row. */
  write(out: Heap, batch: Batch, row: number): void;
}
