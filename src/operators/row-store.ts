import type { Batch } from "../data/batch.ts";
import { allRows } from "../data/batch.ts";
import { cellValue } from "../data/cells.ts";
import { Column } from "../data/column.ts";
import { grownSize, Heap, resized, withRoom } from "../data/heap.ts";
import { hasBytes, NULL_TAG, TEXT_TAG } from "../data/tags.ts";
import type { Value } from "../data/value.ts";

/** Hands out small ids, and those that were given back first. */
export class IdPool {
  /** Ids are below this. */
  limit = 0;
  private free = new Int32Array(16);
  private freeCount = 0;

  get count(): number {
    return this.limit - this.freeCount;
  }

  take(): number {
    return this.freeCount > 0 ? this.free[--this.freeCount] : this.limit++;
  }

  give(id: number): void {
    if (this.freeCount === this.free.length) this.free = resized(this.free, 2 * this.freeCount);
    this.free[this.freeCount++] = id;
    if (this.freeCount === this.limit) this.freeCount = this.limit = 0;
  }
}

/** The array, or a longer copy if it has no room for the index. */
const LEAST_TIDIED_BYTES = 2 ** 16;

/** Rows that an operator keeps, by an id that is stable until it is released. */
export class RowStore {
  readonly columns: readonly Column[];
  private readonly ids = new IdPool();
  private capacity = 0;
  private added = new Int32Array(0);
  /** Since the heaps were last tidied. */
  private releaseCount = 0;
  /** For each column, how large its heap may grow before the text of released rows is removed. */
  private readonly tidyAt: number[];
  /** Each column moves between two heaps, as memory that has been used is much faster to get than new. */
  private readonly spares: Heap[];

  constructor(columnCount: number) {
    this.columns = Array.from({ length: columnCount }, () => new Column());
    this.spares = this.columns.map(() => new Heap());
    this.tidyAt = this.columns.map(() => LEAST_TIDIED_BYTES);
  }

  private take(): number {
    const id = this.ids.take();
    if (id === this.capacity) this.grow();
    return id;
  }

  /** An array that no cell uses is not copied, so that its memory stays untouched. */
  private grow(): void {
    this.capacity = Math.ceil(grownSize(64 * this.capacity) / 64) + 64;
    for (const column of this.columns) {
      let seen = 0;
      for (let id = 0; id < column.tags.length; id++) seen |= 1 << column.tags[id];
      column.numbers =
        (seen & ((1 << TEXT_TAG) - 2)) === 0 ? new Float64Array(this.capacity) : resized(column.numbers, this.capacity);
      column.spans =
        seen >> TEXT_TAG === 0 ? new Int32Array(2 * this.capacity) : resized(column.spans, 2 * this.capacity);
      column.tags = resized(column.tags, this.capacity);
    }
  }

  /** Copies every row, and gives their ids, which are valid until the next call. */
  addAll({ columns: sources, length }: Batch): Int32Array {
    this.added = withRoom(this.added, length);
    const { added } = this;
    for (let row = 0; row < length; row++) added[row] = this.take();
    for (const [i, column] of this.columns.entries()) column.copyRows(added, sources[i], allRows(length), length);
    return added;
  }

  /** Copies as many cells as it has columns, from the source at `first` on. */
  add(sources: readonly Column[], row: number, first = 0): number {
    const { columns } = this;
    const id = this.take();
    for (let i = 0; i < columns.length; i++) columns[i].copyCell(id, sources[first + i], row);
    return id;
  }

  /** The cells that are not given are NULL. */
  addValues(values: readonly Value[]): number {
    const id = this.take();
    for (const [i, column] of this.columns.entries()) column.setValue(id, values[i] ?? null);
    return id;
  }

  valuesOf(id: number): Value[] {
    return this.columns.map((column) => cellValue(column, id));
  }

  release(id: number): void {
    const { columns } = this;
    for (let i = 0; i < columns.length; i++) columns[i].tags[id] = NULL_TAG;
    this.ids.give(id);
    this.releaseCount++;
  }

  /** Gives back the room that the text of released rows takes. To be called now and then, when no batch shares its heaps. */
  tidy(): void {
    if (this.releaseCount < 2 * this.ids.count) return;
    for (const [i, column] of this.columns.entries()) {
      const old = column.heap;
      if (old.used < this.tidyAt[i]) continue;
      const { tags, spans } = column;
      const heap = this.spares[i];
      this.spares[i] = old;
      heap.used = 0;
      heap.reserve(old.used);
      this.releaseCount = 0;
      for (let id = 0; id < this.ids.limit; id++) {
        if (!hasBytes(tags[id])) continue;
        const start = heap.used;
        heap.append(old, spans[2 * id], spans[2 * id + 1]);
        column.setSpan(id, tags[id], start, heap.used);
      }
      column.heap = heap;
      this.tidyAt[i] = heap.used + this.ids.limit + LEAST_TIDIED_BYTES;
    }
  }

  get byteSize(): number {
    return this.columns.reduce((total, { heap }) => total + 9 * this.ids.limit + heap.used, 0);
  }
}
