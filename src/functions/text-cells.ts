/** Text functions that work on the UTF-8 of cells, so that no JavaScript string is made. A match in UTF-8 is a match of characters. */

import type { Column } from "../data/column.ts";
import { type Heap, sameBytes, TAIL_MASKS } from "../data/heap.ts";
import { TEXT_TAG } from "../data/tags.ts";
import { checkLength } from "./bounds.ts";

/** Beyond this, a loop loses more than a call into Node costs, and could take quadratic time. */
const LONGEST_SCANNED = 1024;

/** Where the needle's cell first lies within the bytes from `start` to `end`; -1 if nowhere, or if it is empty. */
function find(heap: Heap, start: number, end: number, needle: Column, row: number): number {
  const { bytes } = heap;
  const from = needle.spans[2 * row];
  const length = sizeOf(needle, row);
  if (length === 0) return -1;
  if (end - start > LONGEST_SCANNED)
    return bytes.subarray(0, end).indexOf(needle.heap.bytes.subarray(from, from + length), start);
  const first = needle.heap.bytes[from];
  for (let at = start, last = end - length; at <= last; at++)
    if (bytes[at] === first && (length === 1 || sameBytes(heap, at, needle.heap, from, length))) return at;
  return -1;
}

const sizeOf = ({ spans }: Column, row: number): number => spans[2 * row + 1] - spans[2 * row];

/** Every byte starts a character, unless its high bits are 10. */
export function characterCount({ heap: { view }, spans }: Column, row: number): number {
  const end = spans[2 * row + 1];
  let count = end - spans[2 * row];
  for (let at = spans[2 * row]; at < end; at += 4) {
    const word = view.getInt32(at, true) & (end - at < 4 ? TAIL_MASKS[end - at] : -1);
    for (let later = word & ~(word << 1) & 0x80808080; later !== 0; later &= later - 1) count--;
  }
  return count;
}

function partCount(text: Column, row: number, separator: Column, separatorRow: number): number {
  let count = 0;
  for (let at = text.spans[2 * row]; at >= 0; count++) {
    at = find(text.heap, at, text.spans[2 * row + 1], separator, separatorRow);
    if (at >= 0) at += sizeOf(separator, separatorRow);
  }
  return count;
}

export function splitPart(
  out: Column,
  text: Column,
  row: number,
  separator: Column,
  separatorRow: number,
  index: number,
): void {
  const { heap } = text;
  const end = text.spans[2 * row + 1];
  const wanted = index < 0 ? partCount(text, row, separator, separatorRow) + index + 1 : index;
  let start = wanted < 1 ? end : text.spans[2 * row];
  let found = find(heap, start, end, separator, separatorRow);
  for (let part = 1; part < wanted && start < end; part++) {
    start = found < 0 ? end : found + sizeOf(separator, separatorRow);
    found = find(heap, start, end, separator, separatorRow);
  }
  out.heap = heap;
  out.setSpan(0, TEXT_TAG, start, found < 0 ? end : found);
}

export function replaceAll(
  out: Column,
  text: Column,
  row: number,
  old: Column,
  oldRow: number,
  next: Column,
  nextRow: number,
): void {
  const { heap } = out;
  const end = text.spans[2 * row + 1];
  let start = text.spans[2 * row];
  heap.used = 0;
  for (
    let found = find(text.heap, start, end, old, oldRow);
    found >= 0;
    found = find(text.heap, start, end, old, oldRow)
  ) {
    heap.append(text.heap, start, found);
    heap.append(next.heap, next.spans[2 * nextRow], next.spans[2 * nextRow + 1]);
    checkLength(heap.used);
    start = found + sizeOf(old, oldRow);
  }
  heap.append(text.heap, start, end);
  out.setSpan(0, TEXT_TAG, 0, heap.used);
}
