import { isAscii } from "node:buffer";
import type { Heap } from "./heap.ts";

const WINDOW_BYTES = 4096;

/**
 * Makes strings of cells that lie one after another. Each call into Node costs more than most text functions,
 * so a stretch of ASCII is decoded once, and the cells are slices of that. A slice keeps its whole stretch alive.
 */
export class TextWindow {
  private start = 0;
  private end = 0;
  /** Undefined if the stretch is not ASCII. */
  private text: string | undefined;

  /** To be called when the heap may have changed. */
  reset(): void {
    this.end = -1;
  }

  read(heap: Heap, start: number, end: number): string {
    if (start < this.start || end > this.end) this.move(heap, start, end);
    return this.text === undefined ? heap.text(start, end) : this.text.substring(start - this.start, end - this.start);
  }

  private move({ bytes }: Heap, start: number, end: number): void {
    // Cells that are not in order would each pay for a stretch.
    const isNext = start >= this.start && start < this.end + WINDOW_BYTES;
    this.start = start;
    this.end = isNext ? Math.min(bytes.length, Math.max(end, start + WINDOW_BYTES)) : end;
    this.text =
      isNext && isAscii(bytes.subarray(start, this.end)) ? bytes.toString("latin1", start, this.end) : undefined;
  }
}
