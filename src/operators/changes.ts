/**
 * Follows each key's current row: gives a snapshot, and turns upserts into retractions.
 *
 * Invariants:
 * 1. Each key has a stack of stored rows, whose top is current. Only +1 and -1 rows make it deeper than one.
 * 2. Within an append, `replaced` has each touched key's row from before it. Only its last row is given.
 * 3. Once the snapshot is out, nothing is kept unless retractions are wanted.
 */

import type { Batch } from "../data/batch.ts";
import type { Column } from "../data/column.ts";
import { orderCells } from "../data/compare.ts";
import { withRoom } from "../data/heap.ts";
import type { Value } from "../data/value.ts";
import type { Changes, Stateful } from "../plan/stateful-nodes.ts";
import { ChangeWriter } from "./change-writer.ts";
import { KeyedOperator } from "./keyed-operator.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import { RowStore } from "./row-store.ts";

const NONE = -1;
const LOADED = 1;

export class ChangesOperator extends KeyedOperator<Changes, Value[][]> {
  private readonly store = new RowStore(this.node.input.columns.length);
  private readonly changes = new ChangeWriter(this.spec, this.node.columns, this.writer());
  private readonly versionAt = this.at(this.spec.version);
  private readonly signAt = this.at(this.spec.sign);
  private readonly presenceAt = this.at(this.spec.presence);
  private tops = new Int32Array(0);
  private below = new Int32Array(0);
  private readonly replaced = new Map<number, number>();

  constructor(node: Stateful<Changes>, next: Operator, host: Host) {
    super(node, node.spec.keys, next, host);
    this.progress = node.spec.hasSnapshot ? 0 : LOADED;
  }

  push(batch: Batch): void {
    const { columns, length } = batch;
    if (this.progress === LOADED && this.spec.delta === undefined) {
      this.next.push(batch);
      return;
    }
    this.store.tidy();
    for (let row = 0; row < length; row++) {
      if (this.progress === LOADED && this.changes.startsAppend(columns, row)) this.endAppend();
      this.take(columns, row);
    }
  }

  private keyOf(columns: readonly Column[], row: number): number {
    const key = this.keys.idOf(columns, row);
    this.tops = withRoom(this.tops, key);
    if (this.keys.wasAdded) this.tops[key] = NONE;
    return key;
  }

  private stack(key: number, id: number): void {
    this.below = withRoom(this.below, id);
    this.below[id] = this.tops[key];
    this.tops[key] = id;
  }

  private take(columns: readonly Column[], row: number): void {
    const { store, versionAt, signAt, replaced } = this;
    const isLoading = this.progress !== LOADED;
    const key = this.keyOf(columns, row);
    const old = this.tops[key];
    const checksVersion = old !== NONE && versionAt >= 0 && (isLoading || this.spec.dropsLate);
    if (checksVersion && orderCells(columns[versionAt], row, store.columns[versionAt], old) < 0) return;
    const cancels = signAt >= 0 && columns[signAt].numbers[row] < 0;
    if (!isLoading && !replaced.has(key)) replaced.set(key, old);
    else if (old !== NONE && (signAt < 0 || cancels)) store.release(old);
    if (old !== NONE && (signAt < 0 || cancels)) this.tops[key] = this.below[old];
    if (!cancels) this.stack(key, store.add(columns, row));
    else if (this.tops[key] === NONE) this.keys.release(key);
  }

  private write(id: number, delta: number, cause: number): void {
    this.changes.start(this.store, id, delta, cause);
    this.changes.rows.endRow();
  }

  private endAppend(): void {
    const { store, tops, replaced, presenceAt } = this;
    for (const [key, old] of replaced) {
      if (old === NONE) continue;
      this.write(old, -1, tops[key]);
      store.release(old);
    }
    for (const key of replaced.keys()) {
      if (presenceAt < 0 || store.columns[presenceAt].numbers[tops[key]] !== 0) this.write(tops[key], 1, tops[key]);
      else this.free(key);
    }
    replaced.clear();
  }

  private rowsOf(key: number): number[] {
    const ids: number[] = [];
    for (let id = this.tops[key]; id !== NONE; id = this.below[id]) ids.push(id);
    return ids.reverse();
  }

  private free(key: number): void {
    for (const id of this.rowsOf(key)) this.store.release(id);
    this.keys.release(key);
  }

  advance(watermark: number, pulse: Pulse): void {
    this.endAppend();
    if (this.progress !== LOADED && (pulse === "loaded" || watermark === Infinity)) this.giveSnapshot();
    this.changes.rows.flush();
    this.next.advance(watermark, pulse);
  }

  private giveSnapshot(): void {
    const keys = this.keys.liveIds();
    const positions = this.store.columns[this.at(this.spec.arrival[1])].numbers;
    for (const id of keys.flatMap((key) => this.rowsOf(key)).sort((a, b) => positions[a] - positions[b]))
      this.write(id, 1, id);
    if (this.spec.delta === undefined) for (const key of keys) this.free(key);
    this.progress = LOADED;
  }

  protected saveKey(key: number): Value[][] {
    return this.rowsOf(key).map((id) => this.store.valuesOf(id));
  }

  protected loadKey(rows: Value[][], columns: readonly Column[], row: number): void {
    const key = this.keyOf(columns, row);
    for (const values of rows) this.stack(key, this.store.addValues(values));
  }

  byteSize(): number {
    return this.keys.byteSize + this.store.byteSize;
  }
}
