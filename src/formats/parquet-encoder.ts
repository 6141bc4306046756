/** Makes the bytes of one Parquet file, a row group at a time. */

import type { ByteWriter, ParquetWriter, SchemaElement } from "hyparquet-writer";
import type { Column } from "../data/column.ts";
import { NULL_TAG, TEXT_TAG } from "../data/tags.ts";
import { snappyLibrary, writerLibrary } from "./parquet-libraries.ts";
import type { StagedRows } from "./parquet-staging.ts";
import type { ParquetType } from "./parquet-types.ts";

export interface ParquetColumn {
  readonly name: string;
  readonly type: ParquetType;
}

const TEXTS_SAMPLED = 1000;

/** The library builds a dictionary fastest from strings. Text that will get none is better left as bytes. */
function rarelyRepeats(column: Column, from: number, to: number): boolean {
  const texts: string[] = [];
  for (let row = from; row < to && texts.length < TEXTS_SAMPLED; row++)
    if (column.tags[row] === TEXT_TAG) texts.push(column.text(row));
  return new Set(texts).size > 0.9 * texts.length;
}

/** The bytes of a cell of `StagedRows`, whose heap has a buffer to itself. */
function asBytesIn(buffer: ArrayBufferLike): ParquetType["stored"] {
  return ({ spans }, row) => new Uint8Array(buffer, spans[2 * row], spans[2 * row + 1] - spans[2 * row]);
}

export class ParquetEncoder {
  private readonly columns: readonly ParquetColumn[];
  private readonly out: ByteWriter;
  private readonly writer: ParquetWriter;

  constructor(columns: readonly ParquetColumn[]) {
    const { ByteWriter, ParquetWriter } = writerLibrary();
    const schema: SchemaElement[] = [
      { name: "schema", num_children: columns.length },
      ...columns.map(({ name, type }) => ({ name, repetition_type: "OPTIONAL" as const, ...type.element })),
    ];
    this.columns = columns;
    this.out = new ByteWriter();
    // The writer's own Snappy, in JavaScript, is several times slower.
    const compressors = { SNAPPY: snappyLibrary().snappyCompressor() };
    this.writer = new ParquetWriter({ writer: this.out, schema, compressors, createdBy: "tidemark" });
  }

  /** The next bytes of the file, with these rows as one row group. */
  group({ columns }: StagedRows, from: number, to: number): Uint8Array {
    const columnData = this.columns.map(({ name, type }, i) => {
      const column = columns[i];
      const stored =
        type.element.converted_type === "UTF8" && rarelyRepeats(column, from, to)
          ? asBytesIn(column.heap.bytes.buffer)
          : type.stored;
      const data = new Array<unknown>(to - from);
      for (let row = from; row < to; row++)
        data[row - from] = column.tags[row] === NULL_TAG ? null : stored(column, row);
      return { name, data, offsetIndex: false };
    });
    this.writer.write({ columnData, rowGroupSize: to - from });
    return this.take();
  }

  /** The last bytes of the file. */
  footer(): Uint8Array {
    // Some readers know JSON only by its converted type.
    for (const element of this.writer.schema)
      if (element.logical_type?.type === "JSON") element.converted_type = "JSON";
    this.writer.finish();
    return this.take();
  }

  private take(): Uint8Array {
    const bytes = this.out.getBytes().slice();
    this.out.index = 0;
    return bytes;
  }
}
