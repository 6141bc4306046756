import type { Batch } from "./batch.ts";

/**
 * Hot loops run a few rows at each call. V8 compiles a function that it finds in a long loop "on the stack":
 * that is a second compilation, and its code, which treats nothing as a constant, may stay in use for good.
 */
export const STRIP_ROWS = 32;

/** Handles some rows of a batch. It gets the count that the last strip returned, at first 0. */
export type Strip = (batch: Batch, from: number, to: number, count: number) => number;

export function runStrips(strip: Strip, batch: Batch): number {
  let count = 0;
  for (let from = 0; from < batch.length; from += STRIP_ROWS)
    count = strip(batch, from, Math.min(batch.length, from + STRIP_ROWS), count);
  return count;
}
