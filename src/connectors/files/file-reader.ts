/**
 * A lane's side of reading files.
 *
 * Invariants:
 * 1. A piece holds the records that end within its range. So it starts at a record before the range, or at its start.
 * 2. That start is first guessed, so that threads decode side by side, and then checked in turn against where
 *    the piece before really ended. A wrong guess, as within a quoted cell of several lines, costs a second decode.
 */

import { closeSync, openSync, readSync } from "node:fs";
import { fail } from "../../data/errors.ts";
import { LIMITS } from "../../data/limits.ts";
import { CsvEncoder } from "../../formats/csv-encoder.ts";
import type { Decoder } from "../../formats/decoder.ts";
import { createDecoder } from "../../formats/decoders.ts";
import type { Encoder } from "../../formats/encoder.ts";
import { JsonEncoder } from "../../formats/json-encoder.ts";
import type { Layout } from "../../formats/layout.ts";
import type { OutputColumn, Plan } from "../../plan/nodes.ts";
import type { LaneConnectors, Piece, ReadResult, SourceReader } from "../../runtime/interfaces.ts";
import { refuseLongRecord } from "./framer.ts";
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

const LOOK_BACK_BYTES = 16_384;
const MOST_DECODERS = 16;

export class FileReader implements SourceReader {
  private readonly plan: Plan;
  private readonly parts: readonly PartSpec[];
  private readonly decoders = new Map<Layout, Decoder>();

  constructor(plan: Plan, parts: readonly PartSpec[]) {
    this.plan = plan;
    this.parts = parts;
  }

  private decoderFor({ layout, input }: PartSpec): Decoder {
    let decoder = this.decoders.get(layout);
    if (decoder === undefined) {
      if (this.decoders.size === MOST_DECODERS) this.decoders.clear();
      decoder = createDecoder(
        layout,
        this.plan.inputs[input].columns.map(({ source }) => source),
      );
      this.decoders.set(layout, decoder);
    }
    return decoder;
  }

  read(piece: Piece, inTurn: (update: (cursor: Float64Array) => void) => void): ReadResult {
    const part = this.parts[piece.part];
    const payload = piece.payload as FilePayload;
    const decoder = this.decoderFor(part);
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
      // Each file has a range of positions to itself, so that arrival order is file order.
      firstPosition = piece.part * 2 ** (51 - Math.ceil(Math.log2(this.parts.length))) + cursor[ROWS];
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
}

function load(decoder: Decoder, { path, label }: PartSpec, start: number, end: number): void {
  const buffer = decoder.bufferFor(end - start);
  const descriptor = openSync(path as string, "r");
  try {
    for (let filled = 0; filled < end - start; ) {
      filled +=
        readSync(descriptor, buffer, filled, end - start - filled, start + filled) ||
        fail("input_changed", `${label} became shorter while it was read`);
    }
  } finally {
    closeSync(descriptor);
  }
}
