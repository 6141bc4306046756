/** Follows a path into JSON text, and builds only the value at its end. */

import { cellValue, stringAt } from "../data/cells.ts";
import { Column } from "../data/column.ts";
import { toText } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { heapOf, sameBytes } from "../data/heap.ts";
import {
  endOfPlainText,
  firstItem,
  INVALID,
  nextItem,
  OPEN_ARRAY,
  OPEN_RECORD,
  QUOTE,
  readValue,
  skipColon,
  skipSpace,
  skipString,
  skipValue,
} from "../data/json-scan.ts";
import { isNumber, type Value } from "../data/value.ts";
import { UTC } from "../data/zone.ts";
import { elementAt } from "./arrays.ts";
import { cached } from "./cached.ts";

/** Its heap holds the last document, as a query most often takes several values from each. */
const cell = new Column(1);
const { heap } = cell;
let loadedText: string | undefined;
let loadedStart = INVALID;

/** Where the document's value starts; negative if the text is not JSON. */
function load(text: string): number {
  if (text !== loadedText) {
    heap.used = 0;
    heap.appendText(text);
    const { used } = heap;
    heap.appendByte(0);
    const start = skipSpace(heap.bytes, 0, true);
    const end = skipValue(heap, start, true, 0);
    loadedText = text;
    loadedStart = end >= 0 && skipSpace(heap.bytes, end, true) === used ? start : INVALID;
  }
  return loadedStart;
}

export const isJson = (text: string): boolean => load(text) >= 0;

const spelling = cached(heapOf);

function fieldStart(open: number, name: string): number {
  const spelt = spelling(name);
  for (let p = firstItem(heap.bytes, open); p >= 0; ) {
    const plainEnd = endOfPlainText(heap.view, p + 1);
    const isPlain = heap.bytes[plainEnd] === QUOTE;
    const value = skipColon(heap.bytes, isPlain ? plainEnd + 1 : skipString(heap, p), true);
    const isSame = isPlain
      ? plainEnd - p - 1 === spelt.used && sameBytes(heap, p + 1, spelt, 0, spelt.used)
      : stringAt(heap, p) === name;
    if (isSame) return value;
    p = nextItem(heap.bytes, skipValue(heap, value, true));
  }
  return INVALID;
}

function elementStart(open: number, position: number): number {
  const starts: number[] = [];
  for (let p = firstItem(heap.bytes, open); p >= 0; p = nextItem(heap.bytes, skipValue(heap, p, true)))
    if (starts.push(p) === position) break;
  return elementAt(starts, position) ?? INVALID;
}

const nameOf = (key: Value): string => (typeof key === "string" ? key : toText(key, UTC));

function lookUpInText(text: string, keys: readonly Value[]): Value | undefined {
  let p = load(text);
  for (let i = 0; i < keys.length && p >= 0; i++) {
    const key = keys[i];
    if (heap.bytes[p] === OPEN_RECORD) p = fieldStart(p, nameOf(key));
    else p = heap.bytes[p] === OPEN_ARRAY && isNumber(key) ? elementStart(p, Number(key)) : INVALID;
  }
  if (p < 0) return undefined;
  const { used } = heap;
  if (readValue(cell, 0, p, true) < 0) rejectRow("an integer in the JSON does not fit in 64 bits");
  const value = cellValue(cell, 0);
  heap.used = used;
  return value;
}

/** One step into a value, by an exact key or a position from 1. */
export function child(value: Value | undefined, key: Value): Value | undefined {
  if (value instanceof Map) return value.get(nameOf(key));
  return Array.isArray(value) && isNumber(key) ? elementAt(value, Number(key)) : undefined;
}

/** Takes JSON text, a record or an array. Undefined if nothing is there, or if the text is not JSON. */
export const lookUp = (json: Value, keys: readonly Value[]): Value | undefined =>
  typeof json === "string" ? lookUpInText(json, keys) : keys.reduce<Value | undefined>(child, json);
