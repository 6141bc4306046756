/** Parquet files as input: their footers, the slices that they are cut into, and reading one. */

import type { ParquetDecoder, Slice } from "../../formats/parquet-decoder.ts";
import { type Footer, type ReadBytes, readFooter, readingParquet } from "../../formats/parquet-footer.ts";
import { readInto, withFile } from "./file-bytes.ts";

export const NO_ROWS: Footer = { schema: [], groups: [] };

/** The size of a row in the file says little of the work that it makes, so each counts as this much input. */
export const BYTES_PER_ROW = 32;
/** The usual row group is one slice. A larger one is cut, which bounds a batch and lets threads share the group. */
const MOST_SLICE_ROWS = 2 ** 17;

function withParquet<T>(path: string, label: string, use: (read: ReadBytes) => T): T {
  return withFile(path, (descriptor) =>
    readingParquet(label, () => use((start, length) => readInto(new Uint8Array(length), descriptor, start, label))),
  );
}

export const footerOf = ({ path, size }: { path: string; size: number }, label: string) =>
  withParquet(path, label, (read) => readFooter(read, size));

export const decodeSlice = (decoder: ParquetDecoder, path: string, label: string, slice: Slice): void =>
  withParquet(path, label, (read) => decoder.decode(path, read, slice));

export const rowCountOf = ({ groups }: Footer): number => groups.reduce((total, { rowCount }) => total + rowCount, 0);

/** From this row of the file on. There is at least one, as a source ends with a piece. */
export function slicesOf({ schema, groups }: Footer, firstRow: number): Slice[] {
  const slices: Slice[] = [];
  for (const group of groups) {
    const step = Math.ceil(group.rowCount / Math.ceil(group.rowCount / MOST_SLICE_ROWS));
    for (let from = Math.max(0, firstRow - group.firstRow); from < group.rowCount; from += step)
      slices.push({ schema, group, from, to: Math.min(group.rowCount, from + step) });
  }
  return slices.length > 0 ? slices : [{ schema, group: { firstRow, rowCount: 0, chunks: [] }, from: 0, to: 0 }];
}
