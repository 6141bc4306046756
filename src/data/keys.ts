/**
 * Keys as runs of 32-bit words, so that hashing and comparing them needs no strings.
 *
 * Invariants:
 * 1. Equal values give equal words: 3 and 3.0 do, and so do records that differ only in white space.
 * 2. A cell is a header (its tag, and above it the length of its bytes) and then its data, padded with zeros.
 * 3. `shardHash` decides which file or key group a row belongs to, so it never changes between releases.
 */

import { cellValue } from "./cells.ts";
import { Column } from "./column.ts";
import { jsonText } from "./convert.ts";
import { resized, TAIL_MASKS } from "./heap.ts";
import { BIG_TAG, FLOAT_TAG, INT_TAG, JSON_TAG, NULL_TAG, TEXT_TAG } from "./tags.ts";

const asDouble = new Float64Array(1);
const asWords = new Int32Array(asDouble.buffer);
const canonical = new Column(1);

export class KeyWriter {
  words = new Int32Array(64);
  length = 0;

  addWord(word: number): void {
    if (this.length === this.words.length) this.words = resized(this.words, 2 * this.length);
    this.words[this.length++] = word;
  }

  addCell(column: Column, row: number): void {
    const tag = column.tags[row];
    if (tag === TEXT_TAG || tag === BIG_TAG) this.addBytes(tag, column, row);
    else if (tag === NULL_TAG) this.addWord(NULL_TAG);
    else if (tag < TEXT_TAG) this.addNumber(tag === FLOAT_TAG ? INT_TAG : tag, column.numbers[row]);
    else {
      canonical.reset(1);
      canonical.setText(0, jsonText(cellValue(column, row)));
      this.addBytes(JSON_TAG, canonical, 0);
    }
  }

  addNumber(tag: number, value: number): void {
    const at = this.length;
    if (at + 3 > this.words.length) this.words = resized(this.words, 2 * at + 3);
    const { words } = this;
    // Adding 0 turns -0 into 0, and NaN has more than one bit pattern.
    asDouble[0] = Number.isNaN(value) ? NaN : value + 0;
    words[at] = tag;
    words[at + 1] = asWords[0];
    words[at + 2] = asWords[1];
    this.length = at + 3;
  }

  private addBytes(tag: number, column: Column, row: number): void {
    const { view } = column.heap;
    const end = column.spans[2 * row + 1];
    let p = column.spans[2 * row];
    let at = this.length;
    const needed = at + ((end - p) >> 2) + 2;
    if (needed > this.words.length) this.words = resized(this.words, 2 * needed);
    const { words } = this;
    words[at++] = tag | ((end - p) << 4);
    for (; p + 4 <= end; p += 4) words[at++] = view.getInt32(p, true);
    if (p < end) words[at++] = view.getInt32(p, true) & TAIL_MASKS[end - p];
    this.length = at;
  }

  hash(seed: number): number {
    return hashWords(this.words, 0, this.length, seed);
  }

  shardHash(): number {
    return this.hash(0x71de3a2c) >>> 1;
  }
}

export function hashWords(words: Int32Array, start: number, end: number, seed: number): number {
  let hash = seed;
  for (let i = start; i < end; i++) {
    hash = Math.imul(hash ^ words[i], 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  hash = Math.imul(hash, 0x85ebca6b);
  return hash ^ (hash >>> 16);
}

export function keyNumber(words: Int32Array, header: number): number {
  asWords[0] = words[header + 1];
  asWords[1] = words[header + 2];
  return asDouble[0];
}

/** Stores the key cell whose header is at `at`, and returns where the next starts. */
export function readKeyCell(words: Int32Array, at: number, column: Column, row: number, isFloat: boolean): number {
  const tag = words[at] & 15;
  if (tag === NULL_TAG) {
    column.tags[row] = NULL_TAG;
    return at + 1;
  }
  if (tag < TEXT_TAG) {
    const value = keyNumber(words, at);
    column.setScalar(row, tag === INT_TAG && (isFloat || !Number.isSafeInteger(value)) ? FLOAT_TAG : tag, value);
    return at + 3;
  }
  const length = words[at] >>> 4;
  const { heap } = column;
  heap.reserve(length);
  const { view, used } = heap;
  let next = at + 1;
  for (let i = 0; i < length; i += 4) view.setInt32(used + i, words[next++], true);
  heap.used = used + length;
  column.setSpan(row, tag, used, used + length);
  return next;
}

/** Puts a hash and a place in the first free pair of an open-addressing table. */
export function placeInSlots(slots: Int32Array, hash: number, place: number): void {
  const mask = slots.length - 2;
  let slot = (hash << 1) & mask;
  while (slots[slot + 1] !== 0) slot = (slot + 2) & mask;
  slots[slot] = hash;
  slots[slot + 1] = place;
}
