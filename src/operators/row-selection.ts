import type { Batch } from "../data/batch.ts";
import { Column } from "../data/column.ts";

/** The rows that an operator keeps of a batch. If it keeps each once, their columns are passed on uncopied. */
export class RowSelection {
  /** The operator writes each kept row's index here. */
  rows = new Int32Array(0);
  private origins = new Int32Array(0);
  private readonly copies: Column[] = [];

  reserve(count: number): void {
    if (count <= this.rows.length) return;
    this.rows = new Int32Array(Math.ceil(count * 1.25));
    this.origins = new Int32Array(this.rows.length);
  }

  /** Each of `outputs` is the index of a column of the batch, or a column that the operator has filled. */
  apply(
    batch: Batch,
    length: number,
    outputs: readonly (number | Column)[],
    mayRepeat = false,
    hasMore = false,
  ): Batch {
    const isWhole = length === batch.length && !mayRepeat;
    const select = (copy: Column, source: Column): Column => {
      if (!isWhole) copy.select(source, this.rows, length);
      return isWhole ? source : copy;
    };
    const columns = outputs.map((output, i) => {
      this.copies[i] ??= new Column();
      return typeof output === "number" ? select(this.copies[i], batch.columns[output]) : output;
    });
    let { origins } = batch;
    if (origins !== undefined && !isWhole) {
      for (let i = 0; i < length; i++) this.origins[i] = origins[this.rows[i]];
      origins = this.origins;
    }
    return { length, columns, piece: batch.piece, origins, hasMore: hasMore || batch.hasMore };
  }
}
