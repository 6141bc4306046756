/**
 * Joins every pair of rows with equal keys, as soon as both are there.
 *
 * Invariants:
 * 1. An entry is a key and, in a range join, a stretch of time as long as the range. So a row meets its partners
 *    in two entries at most, however many rows its key has, and an entry is freed whole.
 * 2. An entry has a chain of stored rows for each side, newest first.
 * 3. A stored row counts its current matches. An outer row without any has been, or will be, given with NULLs.
 */

import type { Batch } from "../data/batch.ts";
import type { Column } from "../data/column.ts";
import { withRoom } from "../data/heap.ts";
import type { Strip } from "../data/strips.ts";
import { runStrips } from "../data/strips.ts";
import { NULL_TAG } from "../data/tags.ts";
import type { Value } from "../data/value.ts";
import type { RowJoin, Stateful } from "../plan/stateful-nodes.ts";
import { AT_END, Deadlines } from "./deadlines.ts";
import { JoinPairs, LEFT, RIGHT } from "./join-pairs.ts";
import { KeyedOperator } from "./keyed-operator.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import { ROWS_PER_ROUND } from "./operator.ts";

const NONE = -1;
const [TIME, MATCHES, NUMBERS] = [0, 1, 2];

type SavedRow = readonly [side: number, time: number, matches: number, awaitsPadding: boolean, values: Value[]];

/** What is kept beside the cells of one side's rows. */
class Side {
  links = new Int32Array(0);
  numbers = new Float64Array(0);
  readonly paddings = new Deadlines();
}

export class RowJoinOperator extends KeyedOperator<RowJoin, SavedRow[]> {
  private readonly rows = this.writer();
  private readonly pairs = new JoinPairs(this.node, this.rows, this.host);
  private readonly sides = [new Side(), new Side()];
  private readonly sideAt = this.at(this.spec.side);
  private readonly signAt = this.at(this.spec.sign);
  private readonly timeAt = this.at(this.spec.range?.time);
  /** By side, how much later than a row its partners may be: from, and to. */
  private readonly reaches: Float64Array;
  private readonly stretchMs: number;
  private readonly graceMs = this.spec.range?.graceMs ?? 0;
  private readonly expiries = new Deadlines();
  /** Two for each entry. */
  private heads = new Int32Array(0);
  private passed = -Infinity;

  constructor(node: Stateful<RowJoin>, next: Operator, host: Host) {
    super(node, node.spec.keys, next, host);
    const { low = 0, high = 0 } = node.spec.range ?? {};
    this.reaches = Float64Array.of(low, high, -high, -low);
    this.stretchMs = Math.max(1, high - low);
  }

  push(batch: Batch): void {
    this.pairs.tidy();
    runStrips(this.takeRows, batch);
  }

  private readonly takeRows: Strip = (batch, from, to) => {
    for (let row = from; row < to; row++) this.take(batch, row);
    return 0;
  };

  /** The keys have been read, and are followed by a word for the stretch. */
  private entryAt(stretch: number, adds: boolean): number {
    const { keys } = this;
    keys.key.words[keys.key.length - 1] = stretch;
    const entry = keys.find(adds);
    if (adds && keys.wasAdded) {
      this.heads = withRoom(this.heads, 2 * entry + 1);
      this.heads[2 * entry] = this.heads[2 * entry + 1] = NONE;
    }
    return entry;
  }

  private readKeys(columns: readonly Column[], row: number): void {
    this.keys.read(columns, row);
    this.keys.key.addWord(0);
  }

  private take(batch: Batch, row: number): void {
    const { columns } = batch;
    const { spec, pairs, reaches, stretchMs } = this;
    const side = columns[this.sideAt].numbers[row] | 0;
    const delta = this.signAt < 0 ? 1 : columns[this.signAt].numbers[row];
    const time = this.timeAt < 0 ? 0 : columns[this.timeAt].numbers[row];
    const hasTime = this.timeAt < 0 || columns[this.timeAt].tags[row] !== NULL_TAG;
    const canMatch = hasTime && !this.keys.hasNull(columns, row);
    if (!canMatch && !spec.isOuter[side]) return;
    if (!hasTime) {
      pairs.useInput(side, columns, row);
      this.pad(side, delta, columns, row);
      return;
    }
    const stretch = Math.floor(time / stretchMs);
    this.readKeys(columns, row);
    const entry = this.entryAt(stretch, spec.keeps[side] && delta > 0);
    let retracted = NONE;
    if (delta > 0 || !spec.keeps[side]) pairs.useInput(side, columns, row);
    else {
      retracted = this.unlink(entry, side, columns, row);
      if (retracted === NONE) return;
      pairs.useStored(side, retracted);
    }
    let matches = 0;
    const last = canMatch ? Math.floor((time + reaches[2 * side + 1]) / stretchMs) : -Infinity;
    for (let each = Math.floor((time + reaches[2 * side]) / stretchMs); each <= last; each++) {
      const other = each === stretch ? entry : this.entryAt(each, false);
      if (other !== NONE && this.heads[2 * other + 1 - side] !== NONE)
        matches += this.meet(other, side, time, delta, batch, row);
    }
    if (matches === 0 && spec.isOuter[side] && (spec.padding !== "expired" || !spec.keeps[side]))
      this.pad(side, delta, columns, row);
    if (retracted !== NONE) this.drop(entry, side, retracted);
    else if (spec.keeps[side])
      this.link(
        entry,
        side,
        pairs.stores[side].add(columns, row, pairs.first),
        time,
        matches,
        spec.padding === "expired",
      );
  }

  private pad(side: number, delta: number, columns: readonly Column[], row: number): void {
    this.pairs.useStored(1 - side, NONE);
    this.pairs.write(delta, columns, row);
  }

  /** Pairs the row with the other side's rows in the entry, and returns how many matched. */
  private meet(entry: number, side: number, time: number, delta: number, batch: Batch, row: number): number {
    const { pairs, spec } = this;
    const other = 1 - side;
    const { links, numbers } = this.sides[other];
    const [from, to] = [time + this.reaches[2 * side], time + this.reaches[2 * side + 1]];
    const repads = spec.isOuter[other] && spec.padding === "retracted";
    let matches = 0;
    for (let id = this.heads[2 * entry + other]; id !== NONE; id = links[id]) {
      if (numbers[NUMBERS * id + TIME] < from || numbers[NUMBERS * id + TIME] > to) continue;
      pairs.useStored(other, id);
      if (!pairs.holds(batch, row)) continue;
      matches++;
      if (repads && delta > 0 && numbers[NUMBERS * id + MATCHES] === 0) this.padPartner(side, -1, batch, row);
      pairs.write(delta, batch.columns, row);
      numbers[NUMBERS * id + MATCHES] += delta;
      if (repads && numbers[NUMBERS * id + MATCHES] === 0) this.padPartner(side, 1, batch, row);
    }
    return matches;
  }

  private padPartner(side: number, delta: number, { columns }: Batch, row: number): void {
    const own = this.pairs.pair[side];
    const ownRow = own.row;
    own.row = NONE;
    this.pairs.write(delta, columns, row);
    own.row = ownRow;
  }

  private link(entry: number, side: number, id: number, time: number, matches: number, awaitsPadding: boolean): void {
    const own = this.sides[side];
    own.links = withRoom(own.links, id);
    own.numbers = withRoom(own.numbers, NUMBERS * id + MATCHES);
    own.links[id] = this.heads[2 * entry + side];
    own.numbers[NUMBERS * id + TIME] = time;
    own.numbers[NUMBERS * id + MATCHES] = matches;
    this.heads[2 * entry + side] = id;
    const passesAt = this.timeAt < 0 ? AT_END : time + this.reaches[2 * side + 1] + this.graceMs + 1;
    if (awaitsPadding && matches === 0 && this.spec.isOuter[side]) own.paddings.set(id, passesAt);
    const expiry = this.expiries.at(entry);
    if (this.timeAt >= 0 && (expiry < passesAt || expiry === Infinity)) this.expiries.set(entry, passesAt);
  }

  /** Takes the row that a retraction means out of its chain. */
  private unlink(entry: number, side: number, columns: readonly Column[], row: number): number {
    const { links } = this.sides[side];
    for (
      let id = entry === NONE ? NONE : this.heads[2 * entry + side], before = NONE;
      id !== NONE;
      before = id, id = links[id]
    ) {
      if (!this.pairs.isRetractedBy(side, id, columns, row)) continue;
      if (before === NONE) this.heads[2 * entry + side] = links[id];
      else links[before] = links[id];
      return id;
    }
    return NONE;
  }

  private drop(entry: number, side: number, id: number): void {
    this.pairs.stores[side].release(id);
    if (this.heads[2 * entry] === NONE && this.heads[2 * entry + 1] === NONE) this.keys.release(entry);
  }

  advance(watermark: number, pulse: Pulse): void {
    const { pairs } = this;
    let passed = watermark;
    for (const [side, { paddings, numbers }] of this.sides.entries()) {
      pairs.useStored(1 - side, NONE);
      for (const id of paddings.takeDue(watermark, ROWS_PER_ROUND)) {
        pairs.useStored(side, id);
        if (numbers[NUMBERS * id + MATCHES] === 0) pairs.write(1, undefined, 0);
      }
      passed = Math.min(passed, paddings.settled(watermark, this.passed, this.host));
    }
    this.passed = passed;
    if (passed < Infinity) for (const entry of this.expiries.takeDue(passed)) this.free(entry);
    this.rows.flush();
    this.next.advance(passed - this.graceMs, pulse);
  }

  private free(entry: number): void {
    for (let side = LEFT; side <= RIGHT; side++) {
      const { links } = this.sides[side];
      for (let id = this.heads[2 * entry + side]; id !== NONE; id = links[id]) this.pairs.stores[side].release(id);
    }
    this.keys.release(entry);
  }

  protected saveKey(entry: number): SavedRow[] {
    const saved: SavedRow[] = [];
    for (const [side, { links, numbers, paddings }] of this.sides.entries()) {
      for (let id = this.heads[2 * entry + side]; id !== NONE; id = links[id]) {
        const [time, matches] = numbers.subarray(NUMBERS * id, NUMBERS * (id + 1));
        saved.push([side, time, matches, paddings.at(id) < Infinity, this.pairs.stores[side].valuesOf(id)]);
      }
    }
    return saved.reverse();
  }

  protected loadKey(saved: SavedRow[], columns: readonly Column[], row: number): void {
    this.readKeys(columns, row);
    for (const [side, time, matches, awaitsPadding, values] of saved) {
      const entry = this.entryAt(Math.floor(time / this.stretchMs), true);
      this.link(entry, side, this.pairs.stores[side].addValues(values), time, matches, awaitsPadding);
    }
  }

  byteSize(): number {
    return (
      this.keys.byteSize +
      this.pairs.byteSize +
      this.sides.reduce((total, { links }) => total + 5 * links.byteLength, 0)
    );
  }
}
