/**
 * A watermark for each key, for rows that come in arrival order.
 *
 * Invariants:
 * 1. A key's watermark is never below the floor, so a key that the floor has caught up with can be forgotten.
 * 2. The operators after it on this thread hear of a key's watermark only after the rows that moved it.
 */

import type { Batch } from "../data/batch.ts";
import { Column } from "../data/column.ts";
import type { KeyClock, Stateful } from "../plan/stateful-nodes.ts";
import { Judge } from "./clock.ts";
import { AT_END, Deadlines } from "./deadlines.ts";
import { KeyedOperator } from "./keyed-operator.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import { withRoom } from "./row-store.ts";

export class KeyClockOperator extends KeyedOperator<KeyClock, number> {
  private readonly judge: Judge;
  private marks = new Float64Array(0);
  private readonly expiries = new Deadlines();
  private readonly moved = new Set<number>();
  private floor = -Infinity;
  private passed = -Infinity;

  constructor(node: Stateful<KeyClock>, next: Operator, host: Host) {
    super(node, node.spec.keys, next, host);
    this.judge = new Judge(node.spec, node.input.columns, host);
    this.judge.isHistory = node.spec.waitsForAppends;
  }

  private placeOf(columns: readonly Column[], row: number, watermark: number): number {
    const key = this.keys.idOf(columns, row);
    if (this.keys.wasAdded) {
      this.marks = withRoom(this.marks, key);
      this.marks[key] = watermark;
      this.judge.forget(key);
    }
    this.moved.add(key);
    return key;
  }

  push(batch: Batch): void {
    const { judge } = this;
    judge.prepare(batch);
    for (let row = 0; row < batch.length; row++) judge.places[row] = this.placeOf(batch.columns, row, this.floor);
    judge.judge(batch, this.marks);
    this.next.push(judge.result(batch));
  }

  advance(watermark: number, pulse: Pulse): void {
    const { spec, keys, marks, expiries } = this;
    if (pulse === "append") this.judge.isHistory = false;
    const isTelling = watermark < Infinity && (!spec.waitsForAppends || pulse === "append");
    const moved = isTelling ? [...this.moved] : [];
    const columns = [...spec.keys, marks].map(() => new Column(moved.length));
    for (const [row, key] of moved.entries()) {
      keys.writeKeys(key, spec.keys, columns, row);
      columns[spec.keys.length].numbers[row] = marks[key];
      if (spec.keys.length === 0) this.passed = marks[key];
    }
    for (const key of this.moved) expiries.set(key, marks[key]);
    if (isTelling) this.moved.clear();
    this.host.keyTimes[spec.id] = { length: moved.length, columns, piece: 0 };
    if (spec.hasFloor || watermark === Infinity) this.floor = this.passed = Math.max(this.floor, watermark);
    for (const key of spec.hasFloor && this.floor > -Infinity ? expiries.takeDue(this.floor) : []) {
      keys.release(key);
      this.moved.delete(key);
    }
    this.progress = this.judge.isHistory ? -Infinity : Math.max(this.floor, -AT_END);
    this.next.advance(this.passed, pulse);
  }

  protected saveKey(key: number): number {
    return this.marks[key];
  }

  protected loadKey(watermark: number, columns: readonly Column[], row: number): void {
    this.placeOf(columns, row, watermark);
  }

  /** The progress is the floor, or at least finite once the history has been read. */
  override restore(progress: number): void {
    this.judge.isHistory &&= progress === -Infinity;
    if (progress > -AT_END) this.floor = progress;
  }

  byteSize(): number {
    return this.keys.byteSize + 4 * this.marks.byteLength;
  }
}
