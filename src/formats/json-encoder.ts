import type { Batch } from "../data/batch.ts";
import { cellValue } from "../data/cells.ts";
import { Column } from "../data/column.ts";
import { jsonText, shown } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { type Heap, heapOf, TAIL_MASKS } from "../data/heap.ts";
import { writeIsoDate, writeIsoTime } from "../data/iso-time.ts";
import {
  BACKSLASH,
  CLOSE_RECORD,
  COMMA,
  firstItem,
  nextItem,
  OPEN_RECORD,
  QUOTE,
  skipColon,
  skipString,
  skipValue,
  specialBytes,
} from "../data/json-scan.ts";
import { writeNumber } from "../data/number-text.ts";
import {
  BIG_TAG,
  BOOL_TAG,
  DATE_TAG,
  FLOAT_TAG,
  JSON_TAG,
  NULL_TAG,
  OBJECT_TAG,
  TEXT_TAG,
  TIME_TAG,
} from "../data/tags.ts";
import type { OutputColumn } from "../plan/nodes.ts";
import type { Encoder } from "./encoder.ts";
import { KeyCache } from "./key-cache.ts";

const ESCAPES = Array.from({ length: BACKSLASH + 1 }, (_, byte) =>
  JSON.stringify(String.fromCharCode(byte)).slice(1, -1),
);

function writeText(out: Heap, source: Heap, start: number, end: number): void {
  out.reserve(end - start + 2);
  const from = source.view;
  const to = out.view;
  const shift = out.used + 1 - start;
  out.bytes[out.used] = QUOTE;
  let special = 0;
  for (let p = start; p < end; p += 4) {
    const word = from.getInt32(p, true);
    to.setInt32(p + shift, word, true);
    special |= specialBytes(word) & (end - p < 4 ? TAIL_MASKS[end - p] : -1);
  }
  if (special === 0) out.used = end + shift;
  else {
    out.used++;
    for (let p = start; p < end; p++) {
      const byte = source.bytes[p];
      if (byte < 32 || byte === QUOTE || byte === BACKSLASH) out.appendText(ESCAPES[byte]);
      else out.appendByte(byte);
    }
  }
  out.appendByte(QUOTE);
}

/** Copies valid JSON as it is, unless it spans lines: then its white space goes. */
function writeJson(out: Heap, source: Heap, start: number, end: number): void {
  out.reserve(end - start);
  const from = source.view;
  const to = out.view;
  const shift = out.used - start;
  let control = 0;
  for (let p = start; p < end; p += 4) {
    const word = from.getInt32(p, true);
    to.setInt32(p + shift, word, true);
    control |= (word - 0x20202020) & ~word & (end - p < 4 ? TAIL_MASKS[end - p] : -1);
  }
  if ((control & 0x80808080) === 0) {
    out.used = end + shift;
    return;
  }
  for (let p = start; p < end; ) {
    const tokenEnd = source.bytes[p] === QUOTE ? skipString(source, p) : p + 1;
    if (source.bytes[p] > 32) out.append(source, p, tokenEnd);
    p = tokenEnd;
  }
}

/** Appends a cell of a kind that needs no escaping in any format. */
export function writeBare(out: Heap, column: Column, row: number): void {
  const tag = column.tags[row];
  if (tag === BIG_TAG) out.append(column.heap, column.spans[2 * row], column.spans[2 * row + 1]);
  else if (tag === TIME_TAG) writeIsoTime(out, column.numbers[row]);
  else if (tag === DATE_TAG) writeIsoDate(out, column.numbers[row]);
  else if (tag === BOOL_TAG) out.appendText(column.numbers[row] === 0 ? "false" : "true");
  else writeNumber(out, column.numbers[row]);
}

export function writeJsonCell(out: Heap, column: Column, row: number): void {
  const tag = column.tags[row];
  if (tag === TEXT_TAG) writeText(out, column.heap, column.spans[2 * row], column.spans[2 * row + 1]);
  else if (tag === NULL_TAG || (tag === FLOAT_TAG && !Number.isFinite(column.numbers[row]))) out.appendText("null");
  else if (tag === JSON_TAG) writeJson(out, column.heap, column.spans[2 * row], column.spans[2 * row + 1]);
  else if (tag === OBJECT_TAG) out.appendText(jsonText(cellValue(column, row)));
  else {
    const isQuoted = tag === TIME_TAG || tag === DATE_TAG;
    if (isQuoted) out.appendByte(QUOTE);
    writeBare(out, column, row);
    if (isQuoted) out.appendByte(QUOTE);
  }
}

/** Writes the fields of a record column, other than some. */
class Spread {
  private readonly except: ReadonlySet<string>;
  private readonly spare = new Column(1);
  private readonly names = new KeyCache((name) => name.toLowerCase());

  constructor(except: readonly string[]) {
    this.except = new Set(except.map((name) => name.toLowerCase()));
  }

  /** Each field goes out after a comma. `written` holds the names that other spreads have given in this row. */
  write(out: Heap, source: Column, sourceRow: number, written: Set<string> | undefined): void {
    let [column, row] = [source, sourceRow];
    if (column.tags[row] === NULL_TAG) return;
    if (column.tags[row] !== JSON_TAG || column.heap.bytes[column.spans[2 * row]] !== OPEN_RECORD) {
      const value = cellValue(column, row);
      [column, row] = [this.spare, 0];
      column.reset(1);
      column.setText(
        0,
        value instanceof Map ? jsonText(value) : rejectRow(`${shown(value)} is not a record, so * cannot spread it`),
      );
    }
    const { heap } = column;
    const start = column.spans[2 * row];
    for (let key = firstItem(heap.bytes, start); key >= 0; ) {
      const keyEnd = skipString(heap, key);
      const end = skipValue(heap, skipColon(heap.bytes, keyEnd, true), true);
      const name = this.names.get(heap, key, keyEnd);
      if (!this.except.has(name) && !written?.has(name)) {
        written?.add(name);
        out.appendByte(COMMA);
        writeJson(out, heap, key, end);
      }
      key = nextItem(heap.bytes, end);
    }
  }
}

/** One object for each row. As JSON Lines each ends a line; in an array each comes after `,\n`. */
export class JsonEncoder implements Encoder {
  private readonly items: readonly { index: number; lead: Heap; spread: Spread | undefined }[];
  private readonly isArray: boolean;
  private readonly isWholeRecord: boolean;
  private readonly written: Set<string> | undefined;

  constructor(columns: readonly OutputColumn[], isArray: boolean) {
    this.items = columns.map(({ name, index, spread }) => ({
      index,
      lead: heapOf(`,${JSON.stringify(name)}:`),
      spread: spread && new Spread(spread.except),
    }));
    this.isArray = isArray;
    this.isWholeRecord = columns.length === 1 && columns[0].spread?.except.length === 0;
    this.written = columns.filter(({ spread }) => spread).length > 1 ? new Set() : undefined;
  }

  write(out: Heap, { columns }: Batch, row: number): void {
    const { items } = this;
    if (this.isArray) out.appendText(",\n");
    const first = columns[items[0].index];
    if (this.isWholeRecord && first.tags[row] === JSON_TAG && first.heap.bytes[first.spans[2 * row]] === OPEN_RECORD)
      writeJsonCell(out, first, row);
    else {
      const open = out.used;
      this.written?.clear();
      for (let i = 0; i < items.length; i++) {
        const { index, lead, spread } = items[i];
        if (spread !== undefined) spread.write(out, columns[index], row, this.written);
        else {
          out.append(lead, 0, lead.used);
          writeJsonCell(out, columns[index], row);
        }
      }
      // The first field's comma becomes the opening brace.
      if (out.used === open) out.appendByte(COMMA);
      out.bytes[open] = OPEN_RECORD;
      out.appendByte(CLOSE_RECORD);
    }
    if (!this.isArray) out.appendByte(10);
  }
}
