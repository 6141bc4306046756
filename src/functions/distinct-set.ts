/**
 * One group's exact set of values. It is plain data, so that it can be cloned to another thread.
 *
 * Invariants:
 * 1. While `few` is set it holds every value, and the tables are empty: most groups stay that small.
 * 2. Otherwise a finite number is in `numbers`, and any other value is a key in `words`.
 * 3. Both tables use open addressing and are at most half full. Each set has its own seed,
 *    as pouring one table into another in slot order is quadratic if they share a hash.
 */

import { cellValue } from "../data/cells.ts";
import { Column } from "../data/column.ts";
import { resized } from "../data/heap.ts";
import { hashWords, KeyWriter, placeInSlots, readKeyCell } from "../data/keys.ts";
import { TEXT_TAG } from "../data/tags.ts";
import type { Value } from "../data/value.ts";

export interface DistinctSet {
  few: (number | string)[] | undefined;
  seed: number;
  /** An empty slot holds Infinity. */
  numbers: Float64Array<ArrayBuffer>;
  numberCount: number;
  /** Pairs of a hash and the key's place in `words`; 0 for an empty slot. */
  slots: Int32Array<ArrayBuffer>;
  /** Each key's length, then the key. */
  words: Int32Array<ArrayBuffer>;
  wordCount: number;
  keyCount: number;
}

const MOST_FEW = 12;
const NO_NUMBERS = new Float64Array(0);
const NO_WORDS = new Int32Array(0);
const key = new KeyWriter();
const scratch = new Column(1);
const asDouble = new Float64Array(1);
const asWords = new Int32Array(asDouble.buffer);

export function emptySet(): DistinctSet {
  const seed = (Math.random() * 2 ** 30) | 0;
  return {
    few: [],
    seed,
    numbers: NO_NUMBERS,
    numberCount: 0,
    slots: NO_WORDS,
    words: NO_WORDS,
    wordCount: 0,
    keyCount: 0,
  };
}

export const sizeOf = (set: DistinctSet | undefined): number =>
  set ? (set.few?.length ?? set.numberCount + set.keyCount) : 0;

export function addValue(set: DistinctSet, value: Value): void {
  const { few } = set;
  if (few !== undefined && (typeof value === "number" || typeof value === "string")) {
    if (!few.includes(value) && few.push(value) > MOST_FEW) spill(set);
  } else if (typeof value === "number" && Number.isFinite(value)) addNumber(set, value);
  else {
    spill(set);
    scratch.reset(1);
    scratch.setValue(0, value);
    addKeyOf(set, scratch, 0);
  }
}

export function addCell(set: DistinctSet, column: Column, row: number): void {
  if (set.few === undefined && column.tags[row] === TEXT_TAG) addKeyOf(set, column, row);
  else addValue(set, cellValue(column, row));
}

function spill(set: DistinctSet): void {
  const { few = [] } = set;
  set.few = undefined;
  for (const value of few) addValue(set, value);
}

export function addNumber(set: DistinctSet, value: number): void {
  if (set.few !== undefined || !Number.isFinite(value)) {
    addValue(set, value);
    return;
  }
  if (2 * set.numberCount >= set.numbers.length) growNumbers(set, set.numberCount + 1);
  const { numbers } = set;
  const mask = numbers.length - 1;
  asDouble[0] = value + 0;
  for (let slot = hashWords(asWords, 0, 2, set.seed) & mask; numbers[slot] !== value; slot = (slot + 1) & mask) {
    if (numbers[slot] === Infinity) {
      numbers[slot] = value;
      set.numberCount++;
      return;
    }
  }
}

function growNumbers(set: DistinctSet, count: number): void {
  const old = set.numbers;
  set.numbers = new Float64Array(Math.max(64, 2 ** Math.ceil(Math.log2(2 * count + 1)))).fill(Infinity);
  set.numberCount = 0;
  addNumbers(set, old);
}

function addNumbers(set: DistinctSet, numbers: Float64Array): void {
  for (let i = 0; i < numbers.length; i++) if (numbers[i] !== Infinity) addNumber(set, numbers[i]);
}

function addKeyOf(set: DistinctSet, column: Column, row: number): void {
  key.length = 0;
  key.addCell(column, row);
  addKey(set, key.words, 0, key.length);
}

function addKey(set: DistinctSet, source: Int32Array, start: number, length: number): void {
  if (4 * set.keyCount >= set.slots.length) growSlots(set);
  if (set.wordCount + length >= set.words.length) set.words = resized(set.words, 2 * (set.wordCount + length) + 64);
  const { slots, words } = set;
  const mask = slots.length - 2;
  const hash = hashWords(source, start, start + length, set.seed);
  let slot = (hash << 1) & mask;
  for (let at = slots[slot + 1]; at !== 0; at = slots[slot + 1]) {
    if (slots[slot] === hash && words[at - 1] === length) {
      let same = 0;
      while (same < length && words[at + same] === source[start + same]) same++;
      if (same === length) return;
    }
    slot = (slot + 2) & mask;
  }
  words[set.wordCount++] = length;
  slots[slot] = hash;
  slots[slot + 1] = set.wordCount;
  for (let i = 0; i < length; i++) words[set.wordCount++] = source[start + i];
  set.keyCount++;
}

function growSlots(set: DistinctSet): void {
  const old = set.slots;
  set.slots = new Int32Array(Math.max(128, 2 * old.length));
  for (let slot = 0; slot < old.length; slot += 2)
    if (old[slot + 1] !== 0) placeInSlots(set.slots, old[slot], old[slot + 1]);
}

export function mergeSets(set: DistinctSet | undefined, other: DistinctSet | undefined): DistinctSet | undefined {
  if (other === undefined) return set;
  const merged = set ?? emptySet();
  if (other.few !== undefined) for (const value of other.few) addValue(merged, value);
  else {
    spill(merged);
    if (2 * other.numberCount > merged.numbers.length) growNumbers(merged, other.numberCount);
    addNumbers(merged, other.numbers);
    for (let at = 0; at < other.wordCount; at += other.words[at] + 1)
      addKey(merged, other.words, at + 1, other.words[at]);
  }
  return merged;
}

export function valuesOf(set: DistinctSet | undefined): Value[] {
  if (set === undefined || set.few !== undefined) return [...(set?.few ?? [])];
  const values: Value[] = [...set.numbers.filter(Number.isFinite)];
  for (let at = 0; at < set.wordCount; at += set.words[at] + 1) {
    scratch.reset(1);
    readKeyCell(set.words, at + 1, scratch, 0, false);
    values.push(cellValue(scratch, 0));
  }
  return values;
}
