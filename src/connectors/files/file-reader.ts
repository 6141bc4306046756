/**
 * A lane's side of reading files.
 *
 * Invariants:
 * 1. A piece of text holds the records that end within its range. So it starts at a record before the range, or at its start.
 * 2. That start is first guessed, so that threads decode side by side, and then checked in turn against where
 *    the piece before really ended. A wrong guess, as within a quoted cell of several lines, costs a second decode.
 */

import { LIMITS } from "../../data/limits.ts";
import { CsvEncoder } from "../../formats/csv-encoder.ts";
import type { Decoder } from "../../formats/decoder.ts";
import { createDecoder } from "../../formats/decoders.ts";
import type { Encoder } from "../../formats/encoder.ts";
import { JsonEncoder } from "../../formats/json-encoder.ts";
import type { Layout } from "../../formats/layout.ts";
import { ParquetDecoder, type Slice } from "../../formats/parquet-decoder.ts";
import { StagingEncoder } from "../../formats/parquet-staging.ts";
import type { OutputColumn, Plan } from "../../plan/nodes.ts";
import type { LaneConnectors, Piece, ReadResult, SourceReader } from "../../runtime/interfaces.ts";
import { readInto, withFile } from "./file-bytes.ts";
import { refuseLongRecord } from "./framer.ts";
import { decodeSlice } from "./parquet-files.ts";
import type { FileFormat } from "./paths.ts";

/** A cursor counts the bytes, lines, rows and open arrays from a file's first record on. */
export const [OFFSET, LINES, ROWS, OPEN_ARRAYS] = [0, 1, 2, 3];

export type FilePayload = ({ readonly records: Uint8Array } | { readonly start: number; readonly end: number }) & {
  readonly isLast: boolean;
};

export interface PartSpec {
  readonly input: number;
  /** Among the files of its input. */
  readonly index: number;
  readonly label: string;
  readonly path: string | undefined;
  readonly dataStart: number;
  readonly firstLine: number;
  /** Files that are written alike share the object, and so a decoder. */
  readonly layout: Layout;
}

export interface FileConnectorSpec {
  readonly kind: "files";
  readonly parts: readonly PartSpec[];
  readonly outputFormats: readonly FileFormat[];
  readonly escapesFormulas: boolean;
}

export function createEncoder(format: FileFormat, columns: readonly OutputColumn[], escapesFormulas: boolean): Encoder {
  if (format === "parquet") return new StagingEncoder(columns);
  if (format === "json" || format === "ndjson") return new JsonEncoder(columns, format === "json");
  return new CsvEncoder(columns, format === "csv" ? "," : "\t", escapesFormulas);
}

export function fileConnectors(plan: Plan, spec: FileConnectorSpec): LaneConnectors {
  return {
    reader: new FileReader(plan, spec.parts),
    now: Date.now,
    encoderFor: (output) =>
      createEncoder(spec.outputFormats[output], plan.outputs[output].columns, spec.escapesFormulas),
  };
}

type InTurn = Parameters<SourceReader["read"]>[1];

const LOOK_BACK_BYTES = 16_384;
const MOST_DECODERS = 16;

export class FileReader implements SourceReader {
  private readonly plan: Plan;
  private readonly parts: readonly PartSpec[];
  private readonly decoders = new Map<Layout, Decoder | ParquetDecoder>();

  constructor(plan: Plan, parts: readonly PartSpec[]) {
    this.plan = plan;
    this.parts = parts;
  }

  private decoderFor({ layout, input }: PartSpec): Decoder | ParquetDecoder {
    let decoder = this.decoders.get(layout);
    if (decoder === undefined) {
      if (this.decoders.size === MOST_DECODERS) this.decoders.clear();
      const sources = this.plan.inputs[input].columns.map(({ source }) => source);
      decoder = layout.format === "parquet" ? new ParquetDecoder(layout, sources) : createDecoder(layout, sources);
      this.decoders.set(layout, decoder);
    }
    return decoder;
  }

  /** Each file has a range of positions to itself, so that arrival order is file order. */
  private positionOf({ part }: Piece, row: number): number {
    return part * 2 ** (51 - Math.ceil(Math.log2(this.parts.length))) + row;
  }

  read(piece: Piece, inTurn: InTurn): ReadResult {
    const part = this.parts[piece.part];
    const decoder = this.decoderFor(part);
    return decoder instanceof ParquetDecoder
      ? this.readSlice(piece, part, decoder, inTurn)
      : this.readText(piece, part, decoder, inTurn);
  }

  private readSlice(piece: Piece, part: PartSpec, decoder: ParquetDecoder, inTurn: InTurn): ReadResult {
    const slice = piece.payload as Slice;
    const firstRow = slice.group.firstRow + slice.from;
    // Where a slice ends is known beforehand, so no thread waits for another's decoding.
    inTurn((cursor) => {
      cursor[ROWS] = slice.group.firstRow + slice.to;
    });
    decodeSlice(decoder, part.path as string, part.label, slice);
    return resultOf(decoder, piece, part, part.firstLine + firstRow, this.positionOf(piece, firstRow));
  }

  private readText(piece: Piece, part: PartSpec, decoder: Decoder, inTurn: InTurn): ReadResult {
    const payload = piece.payload as FilePayload;
    /** Where in the file the decoder's buffer starts, and where it has decoded from. */
    let [base, guess] = [0, -1];
    if ("records" in payload) decoder.decodeBytes(payload.records, true);
    else {
      base = piece.ticket === 0 ? payload.start : Math.max(part.dataStart, payload.start - LOOK_BACK_BYTES);
      load(decoder, part, base, payload.end);
      const start = piece.ticket === 0 ? 0 : decoder.guessStart(payload.start - base);
      if (start >= 0) decoder.decode(start, payload.end - base, payload.isLast);
      guess = start < 0 ? -1 : base + start;
    }

    let [firstLine, firstPosition] = [0, 0];
    inTurn((cursor) => {
      const start = part.dataStart + cursor[OFFSET];
      firstLine = part.firstLine + cursor[LINES];
      firstPosition = this.positionOf(piece, cursor[ROWS]);
      if ("records" in payload) base = start;
      else if (guess !== start) {
        if (payload.start - start > LIMITS.recordBytes) refuseLongRecord(part.label, firstLine);
        base = start;
        load(decoder, part, base, payload.end);
        decoder.decode(0, payload.end - base, payload.isLast);
      }
      cursor[OFFSET] = base + decoder.position - part.dataStart;
      cursor[LINES] += decoder.lineCount;
      cursor[ROWS] += decoder.length;
      cursor[OPEN_ARRAYS] += decoder.openArrays;
      if (payload.isLast && cursor[OPEN_ARRAYS] > 0) {
        decoder.faults.push({
          line: decoder.lineCount,
          rowsBefore: decoder.length,
          text: "",
          reason: "the file ends before its array does",
        });
      }
    });

    return resultOf(decoder, piece, part, firstLine, firstPosition);
  }
}

function resultOf(
  decoder: Decoder | ParquetDecoder,
  piece: Piece,
  part: PartSpec,
  firstLine: number,
  firstPosition: number,
): ReadResult {
  return {
    batch: decoder.batch(piece.number, part.index, firstPosition),
    faults: decoder.faults.map(({ line, rowsBefore, text, reason }) => ({
      line: firstLine + line,
      position: firstPosition + rowsBefore - 0.5,
      text,
      reason,
    })),
    placeOf: (row) => ({
      line: firstLine + decoder.lines[row],
      position: firstPosition + row,
      text: decoder.recordText(row),
    }),
  };
}

function load(decoder: Decoder, { path, label }: PartSpec, start: number, end: number): void {
  const buffer = decoder.bufferFor(end - start).subarray(0, end - start);
  withFile(path as string, (descriptor) => readInto(buffer, descriptor, start, label));
}
