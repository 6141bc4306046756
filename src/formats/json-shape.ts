/**
 * The loop that is generated for one query and one shape of record. It expects the keys in the order and
 * spacing of a record that it was shown, checks them four bytes at a time, and skips those that a line lacks.
 * Whatever else a line holds goes to the decoder's general path, from the point reached.
 */

import { type Code, joined, js, Program } from "../data/code.ts";
import type { Column } from "../data/column.ts";
import { CLOSE_RECORD, COLON, endOfPlainText, NEWLINE, POINT, QUOTE } from "../data/json-scan.ts";
import { endOfNumber, readShortNumber } from "../data/number-text.ts";
import { TEXT_TAG } from "../data/tags.ts";
import type { Decoder } from "./decoder.ts";

export interface Member {
  /** All that precedes the value: `{"key":` or `,"key":`, with any spaces. */
  readonly lead: Buffer;
  readonly firstByte: number;
  readonly column: Column | undefined;
}

/** The general path. Each method returns the position after what it read, or a negative number. */
export interface GeneralPath extends Decoder {
  readMember(column: Column | undefined, row: number, p: number): number;
  /** From the start of a record, or from the end of one of its values. */
  readRest(row: number, p: number, isStart: boolean): number;
  /** Takes over at `position`, where a record has failed to read, or is not followed by a plain line break. */
  finishRecord(end: number): boolean;
}

/** V8 does not optimize a function that is much larger than this many members make it. */
const MOST_MEMBERS = 150;

function matches(lead: Buffer): Code {
  const tests: Code[] = [];
  for (let at = 0; at < lead.length; at += 4) {
    // A lead has at least four bytes, so the last word can overlap the one before.
    const offset = Math.min(at, lead.length - 4);
    tests.push(js`view.getInt32(p + ${offset}, true) === ${lead.readInt32LE(offset)}`);
  }
  return joined(tests, js` && `);
}

export function compileShape(decoder: GeneralPath, members: readonly Member[], isDocument: boolean): () => void {
  const program = new Program();
  const self = program.ref(decoder);
  const hoisted: Code[] = [];

  const readsValue = ({ firstByte, column }: Member): Code => {
    const general = js`if ((p = ${self}.readMember(${program.ref(column)}, row, p)) < 0) break record;`;
    if (firstByte > COLON) return general;
    const [tags, data] = [program.variable(), program.variable()];
    if (column)
      hoisted.push(
        js`const ${tags} = ${program.ref(column)}.tags, ${data} = ${program.ref(column)}.${firstByte === QUOTE ? js`spans` : js`numbers`};`,
      );
    if (firstByte !== QUOTE) {
      const reads = column
        ? program.call(readShortNumber, js`bytes, p, ${POINT}, ${tags}, ${data}, row`)
        : program.call(endOfNumber, js`bytes, p`);
      return js`if ((q = ${reads}) >= 0) p = q; else ${general}`;
    }
    const stores = column ? js`${tags}[row] = ${TEXT_TAG}; ${data}[2 * row] = p + 1; ${data}[2 * row + 1] = q;` : js``;
    return js`if (bytes[p] === ${QUOTE} && bytes[q = ${program.call(endOfPlainText, js`view, p + 1`)}] === ${QUOTE}) { ${stores} p = q + 1; } else ${general}`;
  };
  const [first, ...rest] = members
    .slice(0, MOST_MEMBERS)
    .map((member) => js`if (${matches(member.lead)}) { p += ${member.lead.length}; ${readsValue(member)} }`);
  const otherStart = js`{ p = ${self}.readRest(row, p, true); break record; }`;

  return program.compile(js`function decodeRows() {
    const { heap: { bytes, view }, records, lines, end } = ${self};
    ${hoisted}
    let p = ${self}.position | 0, row = ${self}.length | 0, line = ${self}.lineCount | 0, q = 0;
    while (p < end && row < lines.length) {
      const start = p;
      record: {
        ${first ? js`${first} else ${otherStart}` : otherStart}
        ${rest}
        p = bytes[p] === ${CLOSE_RECORD} ? p + 1 : ${self}.readRest(row, p, false);
      }
      if (${!isDocument} && p >= 0 && (bytes[q = p] === ${NEWLINE} || (bytes[p] === 13 && bytes[++q] === ${NEWLINE}))) {
        records[2 * row] = start; records[2 * row + 1] = p; lines[row++] = line++; p = q + 1;
        continue;
      }
      ${self}.position = start; ${self}.length = row; ${self}.lineCount = line;
      if (!${self}.finishRecord(p)) return;
      p = ${self}.position | 0; row = ${self}.length | 0; line = ${self}.lineCount | 0;
    }
    ${self}.position = p; ${self}.length = row; ${self}.lineCount = line;
  }`);
}
