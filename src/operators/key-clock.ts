/**
 * A watermark for each key, for rows that come in arrival order.
 *
 * Invariants:
 * 1. A key's watermark is never below the floor, so a key that the floor has caught up with can be forgotten.
 * 2. The operators after it on this thread hear of a key's watermark only after the rows that moved it.
 * 3. A timeout goes by when rows arrived, not by when they are read: one that fell due between two rows of a key
 *    fires between them.
 */

import type { Batch } from "../data/batch.ts";
import { Column } from "../data/column.ts";
import { withRoom } from "../data/heap.ts";
import type { KeyClock, Stateful } from "../plan/stateful-nodes.ts";
import { closerFor } from "../plan/stateful-nodes.ts";
import { Judge } from "./clock.ts";
import { AT_END, Deadlines } from "./deadlines.ts";
import { KeyedOperator } from "./keyed-operator.ts";
import type { Host, Operator, Pulse } from "./operator.ts";

export class KeyClockOperator extends KeyedOperator<KeyClock, number | readonly [watermark: number, quietAt: number]> {
  private readonly judge: Judge;
  private marks = new Float64Array(0);
  private readonly expiries = new Deadlines();
  private readonly timers = new Deadlines();
  private readonly closers = this.spec.timeout?.closings.map(closerFor) ?? [];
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
    const { judge, timers } = this;
    const { timeout } = this.spec;
    const stamps = timeout && batch.columns[this.at(timeout.stamp)].numbers;
    let judged = 0;
    judge.prepare(batch);
    for (let row = 0; row < batch.length; row++) {
      const key = this.placeOf(batch.columns, row, this.floor);
      judge.places[row] = key;
      if (stamps === undefined) continue;
      const arrival = Math.floor(stamps[row] / 1000);
      if (timers.at(key) <= arrival && !judge.isHistory) {
        judge.judge(batch, this.marks, judged, row);
        judged = row;
        this.timeOut(key);
      }
      timers.set(key, arrival + (timeout?.ms ?? 0));
    }
    judge.judge(batch, this.marks, judged);
    this.next.push(judge.result(batch));
  }

  private timeOut(key: number): void {
    const { policy } = this.spec;
    const time = this.marks[key] + (policy.kind === "delay" ? policy.delayMs : policy.disorderMs);
    if (Number.isFinite(time)) this.marks[key] = Math.max(this.marks[key], ...this.closers.map((close) => close(time)));
    this.moved.add(key);
  }

  advance(watermark: number, pulse: Pulse): void {
    const { spec, keys, marks, expiries } = this;
    if (pulse === "append") {
      this.judge.isHistory = false;
      for (const key of this.timers.takeDue(this.host.arrivedBefore())) this.timeOut(key);
    }
    this.host.wakeAt(this.timers.least);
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
      if (spec.timeout) this.timers.set(key, Infinity);
    }
    this.progress = this.judge.isHistory ? -Infinity : Math.max(this.floor, -AT_END);
    this.next.advance(this.passed, pulse);
  }

  protected saveKey(key: number) {
    return this.spec.timeout ? ([this.marks[key], this.timers.at(key)] as const) : this.marks[key];
  }

  protected loadKey(saved: number | readonly [number, number], columns: readonly Column[], row: number): void {
    if (typeof saved === "number") this.placeOf(columns, row, saved);
    else this.timers.set(this.placeOf(columns, row, saved[0]), saved[1]);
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
