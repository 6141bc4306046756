import type { Batch } from "../data/batch.ts";
import { FLOAT_TAG, NULL_TAG } from "../data/tags.ts";
import type { StateLayout } from "./aggregate-states.ts";
import { RowWriter } from "./row-writer.ts";

/**
 * Builds batches of partial states, which cross exchanges and go into checkpoints. Their columns are the keys,
 * the first and last window, the numbers of the state, and its objects.
 */
export class PartialRows extends RowWriter {
  private readonly keyCount: number;
  private readonly layout: StateLayout;

  constructor(keyCount: number, layout: StateLayout, take: (batch: Batch) => void) {
    super(keyCount + 2 + layout.initial.length + layout.objectCount, take);
    this.keyCount = keyCount;
    this.layout = layout;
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
    this.endRow();
  }
}
