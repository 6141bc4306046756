import type { Batch } from "../../data/batch.ts";
import { Heap } from "../../data/heap.ts";
import { BACKSLASH, NEWLINE } from "../../data/json-scan.ts";
import { JSON_TAG, NULL_TAG, TEXT_TAG } from "../../data/tags.ts";
import type { Encoder } from "../../formats/encoder.ts";
import { writeBare, writeJsonCell } from "../../formats/json-encoder.ts";
import type { EncodedColumns, Output } from "../../plan/nodes.ts";

export interface CopyEncodingSpec {
  readonly kind: "copy";
  /** By column, a bit for each tag that it has had. All threads share it. */
  readonly tags: Int32Array;
}

const TAB = 9;
const ESCAPES = new Uint8Array(256);
for (const [byte, letter] of Object.entries({ "\\": "\\", "\t": "t", "\n": "n", "\r": "r" }))
  ESCAPES[byte.charCodeAt(0)] = letter.charCodeAt(0);

/** PostgreSQL's text format for COPY. A row that is upserted ends with one more cell: false if it is taken back. */
export class CopyEncoder implements Encoder {
  private readonly indexes: Int32Array;
  private readonly upserts: Output["upserts"];
  private readonly shared: Int32Array;
  private readonly tags: Int32Array;
  private readonly spare = new Heap();

  constructor({ columns, upserts }: EncodedColumns, { tags }: CopyEncodingSpec) {
    this.indexes = Int32Array.from(columns, ({ index }) => index);
    this.upserts = upserts;
    this.shared = tags;
    this.tags = new Int32Array(columns.length);
  }

  write(out: Heap, { columns }: Batch, row: number): void {
    const { indexes, spare, tags, upserts } = this;
    for (let i = 0; i < indexes.length; i++) {
      const column = columns[indexes[i]];
      const tag = column.tags[row];
      if ((tags[i] & (1 << tag)) === 0) {
        tags[i] |= 1 << tag;
        Atomics.or(this.shared, i, 1 << tag);
      }
      if (i > 0) out.appendByte(TAB);
      if (tag === TEXT_TAG) writeEscaped(out, column.heap, column.spans[2 * row], column.spans[2 * row + 1]);
      else if (tag === NULL_TAG) out.appendText("\\N");
      else if (tag < JSON_TAG) writeBare(out, column, row);
      else {
        spare.used = 0;
        writeJsonCell(spare, column, row);
        writeEscaped(out, spare, 0, spare.used);
      }
    }
    if (upserts) out.appendText(upserts.delta !== undefined && columns[upserts.delta].numbers[row] < 0 ? "\tf" : "\tt");
    out.appendByte(NEWLINE);
  }
}

function writeEscaped(out: Heap, { bytes }: Heap, start: number, end: number): void {
  out.reserve(2 * (end - start));
  const to = out.bytes;
  let at = out.used;
  for (let p = start; p < end; p++) {
    const byte = bytes[p];
    const letter = ESCAPES[byte];
    if (letter !== 0) to[at++] = BACKSLASH;
    to[at++] = letter || byte;
  }
  out.used = at;
}

/** A line of COPY's text, as a JSON record of text. */
export function recordOfLine(line: string, names: readonly string[]): string {
  const cells = line
    .split("\t")
    .map((cell) => (cell === "\\N" ? null : cell.replace(/\\./g, (pair) => JSON.parse(`"${pair}"`))));
  return JSON.stringify(Object.fromEntries(names.map((name, i) => [name, cells[i]])));
}
