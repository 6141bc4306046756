import type { Batch } from "../data/batch.ts";
import { cellValue } from "../data/cells.ts";
import { js, Program } from "../data/code.ts";
import { Column } from "../data/column.ts";
import { jsonText, shown } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { Heap, heapOf, TAIL_MASKS } from "../data/heap.ts";
import { putIsoTime, writeIsoDate, writeIsoTime } from "../data/iso-time.ts";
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
import { putWhole, writeNumber } from "../data/number-text.ts";
import {
  BIG_TAG,
  BOOL_TAG,
  DATE_TAG,
  FLOAT_TAG,
  INT_TAG,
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

/** Writes text in quotes and returns its end, or -1 if something in it must be escaped. The room must be reserved. */
function putPlainText(to: DataView, at: number, from: DataView, start: number, end: number): number {
  const shift = (at + 1 - start) | 0;
  let special = 0;
  let p = start | 0;
  for (const last = (end - 4) | 0; p <= last; p = (p + 4) | 0) {
    const word = from.getInt32(p, true);
    to.setInt32((p + shift) | 0, word, true);
    special |= specialBytes(word);
  }
  const tail = from.getInt32(p, true);
  to.setInt32(p + shift, tail, true);
  to.setUint8(at, QUOTE);
  to.setUint8(end + shift, QUOTE);
  return (special | (specialBytes(tail) & TAIL_MASKS[end - p])) === 0 ? end + shift + 1 : -1;
}

/** The same for text that is known to need no escapes. */
function putCheckedText(to: DataView, at: number, from: DataView, start: number, end: number): number {
  const shift = (at + 1 - start) | 0;
  for (let p = start | 0; p < end; p = (p + 8) | 0) {
    to.setInt32((p + shift) | 0, from.getInt32(p, true), true);
    to.setInt32((p + shift + 4) | 0, from.getInt32((p + 4) | 0, true), true);
  }
  to.setUint8(at, QUOTE);
  to.setUint8(end + shift, QUOTE);
  return end + shift + 1;
}

function writeText(out: Heap, source: Heap, start: number, end: number): void {
  out.reserve(end - start + 2);
  const plainEnd = putPlainText(out.view, out.used, source.view, start, end);
  if (plainEnd >= 0) {
    out.used = plainEnd;
    return;
  }
  out.appendByte(QUOTE);
  for (let p = start; p < end; p++) {
    const byte = source.bytes[p];
    if (byte < 32 || byte === QUOTE || byte === BACKSLASH) out.appendText(ESCAPES[byte]);
    else out.appendByte(byte);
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

/** Beyond this, one function for all the columns is too large for V8 to optimize. */
const MOST_COMPILED_COLUMNS = 24;
const LONGEST_COMPILED_NAME_BYTES = 256;
const LONGEST_BARE_BYTES = 32;

type WriteFields = (out: Heap, columns: readonly Column[], row: number) => void;

/** Writes each field after a comma. The usual kinds of cell go straight into the buffer, and the names are constants. */
function compileFields(fields: readonly OutputColumn[]): WriteFields {
  const program = new Program();
  const writes = fields.map(({ name, index }) => {
    const lead = heapOf(`,${JSON.stringify(name)}:`);
    const words =
      lead.used > LONGEST_COMPILED_NAME_BYTES
        ? js`out.bytes.set(${program.ref(lead.bytes.subarray(0, lead.used))}, p);`
        : Array.from(
            { length: Math.ceil(lead.used / 4) },
            (_, i) => js`view.setInt32(p + ${4 * i}, ${lead.view.getInt32(4 * i, true)}, true);`,
          );
    return js`{
      const column = columns[${index}], tag = column.tags[row];
      const start = tag === ${TEXT_TAG} ? column.spans[2 * row] : 0, end = tag === ${TEXT_TAG} ? column.spans[2 * row + 1] : 0;
      if (p + end - start + ${Heap.paddedSize(lead.used + LONGEST_BARE_BYTES)} > room) {
        out.used = p; out.reserve(end - start + ${lead.used + LONGEST_BARE_BYTES}); view = out.view; room = out.bytes.length;
      }
      ${words}
      p += ${lead.used};
      let next = -1;
      if (tag === ${TEXT_TAG})
        next = end < column.heap.plainEnd ? ${program.ref(putCheckedText)}(view, p, column.heap.view, start, end)
          : ${program.ref(putPlainText)}(view, p, column.heap.view, start, end);
      else if (tag === ${INT_TAG}) {
        const number = column.numbers[row];
        if (number >= 0 && number <= ${2 ** 31 - 1}) next = ${program.ref(putWhole)}(view, p, number | 0);
      } else if (tag === ${TIME_TAG}) {
        view.setUint8(p, ${QUOTE});
        next = ${program.ref(putIsoTime)}(view, p + 1, column.numbers[row]);
        view.setUint8(next++, ${QUOTE});
      }
      if (next >= 0) p = next;
      else { out.used = p; ${program.ref(writeJsonCell)}(out, column, row); p = out.used; view = out.view; room = out.bytes.length; }
    }`;
  });
  return program.compile(js`function writeFields(out, columns, row) {
    let p = out.used, view = out.view, room = out.bytes.length;
    ${writes}
    out.used = p;
  }`);
}

/** One object for each row. As JSON Lines each ends a line; in an array each comes after `,\n`. */
export class JsonEncoder implements Encoder {
  private readonly parts: WriteFields[] = [];
  private readonly isArray: boolean;
  /** The column that is the whole row, if one is. */
  private readonly wholeAt: number | undefined;
  private readonly written: Set<string> | undefined;

  constructor(columns: readonly OutputColumn[], isArray: boolean) {
    this.isArray = isArray;
    this.wholeAt = columns.length === 1 && columns[0].spread?.except.length === 0 ? columns[0].index : undefined;
    this.written = columns.filter(({ spread }) => spread).length > 1 ? new Set() : undefined;
    for (let from = 0, to = 1; from < columns.length; from = to++) {
      const { index, spread } = columns[from];
      const own = spread && new Spread(spread.except);
      while (!own && to < columns.length && to - from < MOST_COMPILED_COLUMNS && !columns[to].spread) to++;
      this.parts.push(
        own
          ? (out, cells, row) => own.write(out, cells[index], row, this.written)
          : compileFields(columns.slice(from, to)),
      );
    }
  }

  write(out: Heap, { columns }: Batch, row: number): void {
    const { parts } = this;
    if (this.isArray) out.appendText(",\n");
    const whole = this.wholeAt === undefined ? undefined : columns[this.wholeAt];
    if (whole?.tags[row] === JSON_TAG && whole.heap.bytes[whole.spans[2 * row]] === OPEN_RECORD)
      writeJsonCell(out, whole, row);
    else {
      const open = out.used;
      this.written?.clear();
      for (let i = 0; i < parts.length; i++) parts[i](out, columns, row);
      // The first field's comma becomes the opening brace.
      if (out.used === open) out.appendByte(COMMA);
      out.bytes[open] = OPEN_RECORD;
      out.appendByte(CLOSE_RECORD);
    }
    if (!this.isArray) out.appendByte(10);
  }
}
