import type { Batch } from "../data/batch.ts";
import { Heap } from "../data/heap.ts";
import { NEWLINE, QUOTE } from "../data/json-scan.ts";
import { parseNumber } from "../data/number-text.ts";
import { JSON_TAG, NULL_TAG, TEXT_TAG } from "../data/tags.ts";
import type { OutputColumn } from "../plan/nodes.ts";
import type { Encoder } from "./encoder.ts";
import { writeBare, writeJsonCell } from "./json-encoder.ts";

const APOSTROPHE = 39;

function byteSet(characters: string): Uint8Array {
  const set = new Uint8Array(256);
  for (const byte of Buffer.from(characters)) set[byte] = 1;
  return set;
}

const STARTS_FORMULA = byteSet("=+-@\t\r");

export class CsvEncoder implements Encoder {
  private readonly columns: readonly OutputColumn[];
  private readonly delimiter: number;
  private readonly needsQuotes: Uint8Array;
  private readonly escapesFormulas: boolean;
  private readonly spare = new Heap();

  constructor(columns: readonly OutputColumn[], delimiter: string, escapesFormulas: boolean) {
    this.columns = columns;
    this.delimiter = delimiter.charCodeAt(0);
    // A spreadsheet may split on any of the usual delimiters, and would then find a formula in the middle of a cell.
    this.needsQuotes = byteSet('",;\t\r\n');
    this.escapesFormulas = escapesFormulas;
  }

  header(): Uint8Array {
    const out = new Heap();
    for (const [i, { name }] of this.columns.entries()) {
      if (i > 0) out.appendByte(this.delimiter);
      this.spare.used = 0;
      this.spare.appendText(name);
      this.writeText(out, this.spare, 0, this.spare.used);
    }
    out.appendByte(NEWLINE);
    return out.take();
  }

  write(out: Heap, batch: Batch, row: number): void {
    const { columns, spare } = this;
    for (let i = 0; i < columns.length; i++) {
      const column = batch.columns[columns[i].index];
      const tag = column.tags[row];
      if (i > 0) out.appendByte(this.delimiter);
      if (tag === TEXT_TAG) this.writeText(out, column.heap, column.spans[2 * row], column.spans[2 * row + 1]);
      else if (tag >= JSON_TAG) {
        spare.used = 0;
        writeJsonCell(spare, column, row);
        this.writeText(out, spare, 0, spare.used);
      } else if (tag !== NULL_TAG) writeBare(out, column, row);
    }
    out.appendByte(NEWLINE);
  }

  private writeText(out: Heap, source: Heap, start: number, end: number): void {
    const { needsQuotes } = this;
    const { bytes } = source;
    const isFormula =
      this.escapesFormulas &&
      end - start > 1 &&
      STARTS_FORMULA[bytes[start]] === 1 &&
      parseNumber(source.text(start, end)) === undefined;
    let isQuoted = start === end ? 1 : 0;
    for (let p = start; p < end; p++) isQuoted |= needsQuotes[bytes[p]];
    if (isQuoted) out.appendByte(QUOTE);
    if (isFormula) out.appendByte(APOSTROPHE);
    if (!isQuoted) {
      out.append(source, start, end);
      return;
    }
    out.reserve(2 * (end - start) + 1);
    const to = out.bytes;
    let at = out.used;
    for (let p = start; p < end; p++) {
      if (bytes[p] === QUOTE) to[at++] = QUOTE;
      to[at++] = bytes[p];
    }
    to[at] = QUOTE;
    out.used = at + 1;
  }
}
