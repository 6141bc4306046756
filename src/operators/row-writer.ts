import type { Batch } from "../data/batch.ts";
import { batchRowsFor } from "../data/batch.ts";
import { Column } from "../data/column.ts";

/** Builds the batches of an operator that makes rows. The operator fills row `length` of the columns, and ends it. */
export class RowWriter {
  readonly columns: readonly Column[];
  length = 0;
  private readonly capacity: number;
  private readonly take: (batch: Batch) => void;

  constructor(columnCount: number, take: (batch: Batch) => void) {
    this.capacity = batchRowsFor(columnCount);
    this.columns = Array.from({ length: columnCount }, () => new Column(this.capacity));
    this.take = take;
  }

  /** Fills the first columns from a row that has as many or fewer. */
  copy(sources: readonly Column[], row: number): void {
    for (let i = 0; i < sources.length; i++) this.columns[i].copyCell(this.length, sources[i], row);
  }

  set(column: number, tag: number, value: number): void {
    this.columns[column].setScalar(this.length, tag, value);
  }

  endRow(): void {
    if (++this.length === this.capacity) this.flush();
  }

  get batch(): Batch {
    return { length: this.length, columns: this.columns, piece: 0 };
  }

  flush(): void {
    if (this.length === 0) return;
    this.take(this.batch);
    for (const column of this.columns) column.reset(0);
    this.length = 0;
  }
}
