/**
 * Rows on their way to a Parquet file, whose column types are known only after the last row.
 * A cell is its tag, and then a double, or a length and that many bytes.
 */

import type { Batch } from "../data/batch.ts";
import { Column } from "../data/column.ts";
import { Heap } from "../data/heap.ts";
import { JSON_TAG, NULL_TAG, TEXT_TAG } from "../data/tags.ts";
import { NULL } from "../data/types.ts";
import type { OutputColumn } from "../plan/nodes.ts";
import type { Encoder } from "./encoder.ts";
import { writeJsonCell } from "./json-encoder.ts";

/** Parquet cannot do without a column, which `*` of an empty input does. */
export const stagedColumns = (columns: readonly OutputColumn[]): readonly OutputColumn[] =>
  columns.length > 0 ? columns : [{ name: "empty", index: -1, type: NULL }];

export class StagingEncoder implements Encoder {
  private readonly indexes: readonly number[];

  constructor(columns: readonly OutputColumn[]) {
    this.indexes = columns.map(({ index }) => index);
  }

  write(out: Heap, { columns }: Batch, row: number): void {
    const { indexes } = this;
    if (indexes.length === 0) out.appendByte(NULL_TAG);
    for (let i = 0; i < indexes.length; i++) {
      const column = columns[indexes[i]];
      const tag = Math.min(column.tags[row], JSON_TAG);
      out.reserve(9);
      out.bytes[out.used++] = tag;
      const at = out.used;
      if (tag >= TEXT_TAG) {
        out.used += 4;
        if (tag === JSON_TAG) writeJsonCell(out, column, row);
        else out.append(column.heap, column.spans[2 * row], column.spans[2 * row + 1]);
        out.view.setInt32(at, out.used - at - 4, true);
      } else if (tag !== NULL_TAG) {
        out.view.setFloat64(at, column.numbers[row], true);
        out.used += 8;
      }
    }
  }
}

/** Staged rows as columns again. */
export class StagedRows {
  readonly heap = new Heap();
  readonly columns: readonly Column[];
  length = 0;

  constructor(columnCount: number) {
    this.columns = Array.from({ length: columnCount }, () => new Column(0, this.heap));
  }

  clear(): void {
    this.length = this.heap.used = 0;
  }

  /** The bytes are whole rows. */
  add(staged: Uint8Array): void {
    const { heap, columns } = this;
    let p = heap.used;
    heap.appendBytes(staged);
    const { bytes, view, used } = heap;
    for (; p < used; this.length++) {
      const row = this.length;
      if (row === columns[0].tags.length) for (const column of columns) column.reserve(row + 1);
      for (let i = 0; i < columns.length; i++) {
        const tag = bytes[p++];
        if (tag === NULL_TAG) columns[i].tags[row] = tag;
        else if (tag < TEXT_TAG) {
          columns[i].setScalar(row, tag, view.getFloat64(p, true));
          p += 8;
        } else {
          const end = p + 4 + view.getInt32(p, true);
          columns[i].setSpan(row, tag, p + 4, end);
          p = end;
        }
      }
    }
  }
}
