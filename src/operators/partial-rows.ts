import { type Batch, batchRowsFor } from "../data/batch.ts";
import { Column } from "../data/column.ts";
import { FLOAT_TAG, NULL_TAG } from "../data/tags.ts";
import type { StateLayout } from "./aggregate-states.ts";

/**
 * Builds batches of partial states, which cross exchanges and go into checkpoints. Their columns are the keys,
 * the first and last window, the numbers of the state, and its objects.
 */
export class PartialRows {
  readonly columns: readonly Column[];
  length = 0;
  private readonly capacity: number;
  private readonly keyCount: number;
  private readonly layout: StateLayout;
  private readonly take: (batch: Batch) => void;

  constructor(keyCount: number, layout: StateLayout, take: (batch: Batch) => void) {
    this.keyCount = keyCount;
    this.layout = layout;
    this.take = take;
    const columnCount = keyCount + 2 + layout.initial.length + layout.objectCount;
    this.capacity = batchRowsFor(columnCount);
    this.columns = Array.from({ length: columnCount }, () => new Column(this.capacity));
    for (const column of this.columns) column.tags.fill(FLOAT_TAG);
  }

  /** Completes row `length`, whose keys have been written. */
  finishRow(
    first: number,
    last: number,
    numbers: Float64Array,
    numberAt: number,
    objects: readonly unknown[],
    objectAt: number,
  ): void {
    const { columns, length: row, layout } = this;
    let at = this.keyCount;
    columns[at++].numbers[row] = first;
    columns[at++].numbers[row] = last;
    for (let i = 0; i < layout.initial.length; i++) columns[at++].numbers[row] = numbers[numberAt + i];
    for (let i = 0; i < layout.objectCount; i++, at++) {
      if (objects[objectAt + i] === undefined) columns[at].tags[row] = NULL_TAG;
      else columns[at].setObject(row, objects[objectAt + i]);
    }
    if (++this.length === this.capacity) this.flush();
  }

  flush(): void {
    const { length, columns } = this;
    if (length > 0) this.take({ length, columns, piece: 0, origins: undefined, deltas: undefined });
    for (const column of columns) column.reset(0);
    this.length = 0;
  }
}
