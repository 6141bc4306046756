/**
 * Remembers the keys of a stream's latest rows, so that a retry is stored once.
 *
 * Invariants:
 * 1. It holds 64 bits of each key's fingerprint, under a seed of its own, in generations that are dropped whole.
 * 2. It holds nothing that the log does not have or is not about to have, so it is built anew from the log.
 */

import { randomInt } from "node:crypto";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import type { Column } from "../data/column.ts";
import { extendFingerprint, FINGERPRINT_WORDS, seededFingerprint } from "../data/fingerprint.ts";
import { KeyWriter } from "../data/keys.ts";
import { LIMITS } from "../data/limits.ts";
import { firstIndex } from "../data/search.ts";
import { NULL_TAG } from "../data/tags.ts";
import type { StoredRows } from "../storage/frame-draft.ts";
import { ARRIVAL_COLUMN } from "../storage/frame-rows.ts";
import type { Log } from "../storage/log.ts";

const MOST_SLOTS = 2 ** 22;
const GENERATION_KEYS = 0.75 * MOST_SLOTS;
const GENERATIONS_PER_HORIZON = 4;
/** The second word of a pair is odd, so that these two are no fingerprint's. */
const [EMPTY, FORGOTTEN] = [0, 2];

interface Generation {
  pairs: Int32Array;
  count: number;
  readonly firstArrival: number;
  lastArrival: number;
}

/** Where the pair is, or else the free place at which it would go. */
function placeOf(pairs: Int32Array, first: number, second: number): number {
  const mask = pairs.length - 2;
  let at = (first << 1) & mask;
  while (pairs[at + 1] !== EMPTY && (pairs[at + 1] !== second || pairs[at] !== first)) at = (at + 2) & mask;
  return at;
}

export class RetryFilter {
  private readonly columnIds: readonly number[];
  private readonly withinMs: number;
  private readonly generations: Generation[] = [];
  private readonly seed: Int32Array;
  private readonly key = new KeyWriter();
  private readonly hash = new Int32Array(FINGERPRINT_WORDS);
  isStopped = false;

  constructor(columnIds: readonly number[], withinMs: number, seed = randomInt(2 ** 31)) {
    this.seed = seededFingerprint(seed);
    this.columnIds = columnIds;
    this.withinMs = withinMs;
  }

  async load(log: Log, now: number): Promise<void> {
    const isRecent = (_: unknown, position: number) => (log.appendAt(position)?.[1] ?? Infinity) >= now - this.withinMs;
    const from = Math.max(log.end - LIMITS.retryKeys, firstIndex({ length: log.end }, isRecent));
    for (const rows of log.rowsFrom(from, [ARRIVAL_COLUMN, ...this.columnIds])) {
      const columns = this.columnIds.map((id) => rows.column(id));
      const arrivals = rows.column(ARRIVAL_COLUMN).numbers;
      for (let row = 0; row < rows.length; row++) if (this.fingerprint(columns, row)) this.remember(arrivals[row]);
      await yieldToOthers();
      if (this.isStopped) return;
    }
  }

  /** Takes in what `admit` had `added`, under the same seed. */
  recall(added: Int32Array, arrival: number): void {
    for (let at = 0; at < added.length; at += 2) {
      [this.hash[0], this.hash[1]] = [added[at], added[at + 1]];
      if (this.hash[1] !== EMPTY) this.remember(arrival);
    }
  }

  /** False if a key is NULL, as such a row is like no other. */
  private fingerprint(columns: readonly (Column | undefined)[], row: number): boolean {
    const { key, hash } = this;
    key.length = 0;
    for (const column of columns) {
      if (column === undefined || column.tags[row] === NULL_TAG) return false;
      key.addCell(column, row);
    }
    extendFingerprint(this.seed, 0, key.words, key.length, hash);
    hash[1] |= 1;
    return true;
  }

  private remember(arrival: number): void {
    const { generations } = this;
    let last = generations.at(-1);
    if (
      last === undefined ||
      last.count >= GENERATION_KEYS ||
      arrival - last.firstArrival > this.withinMs / GENERATIONS_PER_HORIZON
    ) {
      last = {
        pairs: new Int32Array(last?.pairs.length ?? 1024),
        count: 0,
        firstArrival: arrival,
        lastArrival: arrival,
      };
      generations.push(last);
      while (generations.slice(1).reduce((total, { count }) => total + count, 0) >= LIMITS.retryKeys)
        generations.shift();
    }
    if (8 * last.count >= 3 * last.pairs.length) {
      const old = last.pairs;
      last.pairs = new Int32Array(Math.min(2 * MOST_SLOTS, 4 * old.length));
      for (let at = 0; at < old.length; at += 2) if (old[at + 1] & 1) put(last.pairs, old[at], old[at + 1]);
    }
    put(last.pairs, this.hash[0], this.hash[1]);
    last.count++;
    last.lastArrival = arrival;
  }

  /** The rows that are new, which it remembers from now on, and what forgets them if they cannot be stored. */
  admit({ length, columns }: StoredRows, arrival: number): { rows: Int32Array; added: Int32Array; undo(): void } {
    const { generations, hash } = this;
    while (generations.length > 0 && generations[0].lastArrival < arrival - this.withinMs) generations.shift();
    const keys = this.columnIds.map((id) => columns.get(id));
    const [rows, added] = [new Int32Array(length), new Int32Array(2 * length)];
    let count = 0;
    for (let row = 0; row < length; row++) {
      if (this.fingerprint(keys, row)) {
        if (generations.some(({ pairs }) => pairs[placeOf(pairs, hash[0], hash[1]) + 1] !== EMPTY)) continue;
        this.remember(arrival);
        added[2 * count] = hash[0];
        added[2 * count + 1] = hash[1];
      }
      rows[count++] = row;
    }
    const undo = (): void => {
      for (const { pairs } of generations) {
        for (let i = 0; i < count; i++) {
          const at = placeOf(pairs, added[2 * i], added[2 * i + 1]);
          if (pairs[at + 1] !== EMPTY) pairs[at + 1] = FORGOTTEN;
        }
      }
    };
    return { rows: rows.subarray(0, count), added: added.subarray(0, 2 * count), undo };
  }
}

function put(pairs: Int32Array, first: number, second: number): void {
  const at = placeOf(pairs, first, second);
  pairs[at] = first;
  pairs[at + 1] = second;
}
