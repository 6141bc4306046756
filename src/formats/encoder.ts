import type { Batch } from "../data/batch.ts";
import type { Heap } from "../data/heap.ts";

export interface Encoder {
  /** What a file starts with. */
  header?(): Uint8Array;
  /** Appends one row. */
  write(out: Heap, batch: Batch, row: number): void;
}
