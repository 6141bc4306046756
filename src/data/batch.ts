import type { Column } from "./column.ts";

/** Some thousands of rows. The producer reuses the columns, so a batch is valid only until `push` returns. */
export interface Batch {
  readonly length: number;
  readonly columns: readonly Column[];
  /** The number, in reading order, of the piece of input that the rows came from; 0 for rows that were computed. */
  readonly piece: number;
  /** Each row's index in that piece, so that a fault can name its line. It does not cross an exchange. */
  readonly origins?: Int32Array | undefined;
  /** Set on all but the last of the batches that one piece has become. */
  readonly hasMore?: boolean | undefined;
}

const MOST_ROWS = 4096;
const MOST_CELLS = 2 ** 17;

/** How many rows an operator that makes rows puts in one batch. */
export const batchRowsFor = (columnCount: number): number => Math.min(MOST_ROWS, Math.ceil(MOST_CELLS / columnCount));

let identity = new Int32Array(0);

/** 0, 1, 2 and so on, at least `count` long. Not to be written to. */
export function allRows(count: number): Int32Array {
  if (identity.length < count) {
    identity = new Int32Array(Math.max(count, 2 * identity.length, MOST_ROWS));
    for (let i = 0; i < identity.length; i++) identity[i] = i;
  }
  return identity;
}
