/**
 * The first rows of each key.
 *
 * Invariants:
 * 1. A key's list is in order. It is no longer than the limit, unless rows can be retracted and others move up.
 * 2. Within an append, `before` has each touched key's first rows from before it, and no stored row is released.
 */

import type { Batch } from "../data/batch.ts";
import type { Column } from "../data/column.ts";
import type { Strip } from "../data/strips.ts";
import { runStrips } from "../data/strips.ts";
import { INT_TAG } from "../data/tags.ts";
import type { Value } from "../data/value.ts";
import { indexOf } from "../plan/nodes.ts";
import type { Stateful, Top } from "../plan/stateful-nodes.ts";
import { ChangeWriter, identityKeys } from "./change-writer.ts";
import { AT_END, Deadlines } from "./deadlines.ts";
import { KeyedOperator } from "./keyed-operator.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import { ROWS_PER_ROUND } from "./operator.ts";
import type { OrderKey } from "./ordering.ts";
import { compareRows, orderKeysOf } from "./ordering.ts";
import { RowStore } from "./row-store.ts";

export class TopOperator extends KeyedOperator<Top, Value[][]> {
  private readonly store = new RowStore(this.node.input.columns.length);
  private readonly order = orderKeysOf(this.spec.order, this.node.input.columns);
  private readonly rows = this.writer();
  private readonly changes = this.spec.live && new ChangeWriter(this.spec.live, this.node.columns, this.rows);
  private readonly dueAt = this.at(this.spec.due);
  private readonly signAt = this.at(this.spec.live?.sign);
  private readonly rankAt = indexOf(this.node.columns, this.spec.rank);
  private readonly identity: readonly OrderKey[];
  private readonly lists: number[][] = [];
  private readonly deadlines = new Deadlines();
  private readonly before = new Map<number, { readonly ids: readonly number[]; cause: number }>();
  private readonly dropped: number[] = [];
  private passed = -Infinity;

  constructor(node: Stateful<Top>, next: Operator, host: Host) {
    super(node, node.spec.keys, next, host);
    const { live } = node.spec;
    this.identity = identityKeys(live?.identity, node.input.columns, [
      live?.sign,
      live?.append,
      ...(live?.arrival ?? []),
    ]);
  }

  push(batch: Batch): void {
    this.store.tidy();
    runStrips(this.takeRows, batch);
  }

  private readonly takeRows: Strip = ({ columns }, from, to) => {
    for (let row = from; row < to; row++) {
      if (this.changes?.startsAppend(columns, row)) this.endAppend(this.changes);
      this.take(columns, row);
    }
    return 0;
  };

  private take(columns: readonly Column[], row: number): void {
    const { keys, store, order, signAt, changes } = this;
    const { limit } = this.spec;
    const key = keys.idOf(columns, row);
    if (keys.wasAdded) this.lists[key] = [];
    const list = this.lists[key];
    const isFull = list.length === limit && signAt < 0;
    if (isFull && compareRows(order, columns, row, store.columns, list[limit - 1]) >= 0) return;
    const id = store.add(columns, row);
    if (changes === undefined) this.schedule(key, id);
    else this.before.set(key, { ids: this.before.get(key)?.ids ?? list.slice(0, limit), cause: id });
    if (signAt >= 0 && columns[signAt].numbers[row] < 0) {
      const at = list.findIndex((other) => compareRows(this.identity, columns, row, store.columns, other) === 0);
      this.dropped.push(id, ...(at < 0 ? [] : list.splice(at, 1)));
      return;
    }
    if (isFull && changes) this.dropped.push(list[limit - 1]);
    else if (isFull) store.release(list[limit - 1]);
    let [low, high] = [0, isFull ? limit - 1 : list.length];
    const last = high;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (compareRows(order, columns, row, store.columns, list[middle]) < 0) high = middle;
      else low = middle + 1;
    }
    for (let i = last; i > low; i--) list[i] = list[i - 1];
    list[low] = id;
  }

  private schedule(key: number, id: number): void {
    this.deadlines.set(key, this.dueAt < 0 ? AT_END : this.store.columns[this.dueAt].numbers[id]);
  }

  private endRow(index: number): void {
    this.rows.set(this.rankAt, INT_TAG, index + 1);
    this.rows.endRow();
  }

  private endAppend(changes: ChangeWriter): void {
    const { store, before, lists } = this;
    const { limit, showsRank } = this.spec;
    for (const delta of [-1, 1]) {
      for (const [key, { ids, cause }] of before) {
        const [own, other] = delta < 0 ? [ids, lists[key].slice(0, limit)] : [lists[key].slice(0, limit), ids];
        const others = new Set(other);
        for (const [i, id] of own.entries()) {
          if (showsRank ? other[i] === id : others.has(id)) continue;
          changes.start(store, id, delta, cause);
          this.endRow(i);
        }
      }
    }
    for (const key of before.keys()) if (lists[key].length === 0) this.keys.release(key);
    for (const id of this.dropped.splice(0)) store.release(id);
    before.clear();
  }

  advance(watermark: number, pulse: Pulse): void {
    const { deadlines, store, lists } = this;
    if (this.changes) this.endAppend(this.changes);
    const due = deadlines.takeDue(watermark, this.dueAt < 0 ? ROWS_PER_ROUND / this.spec.limit : Infinity);
    const ends = store.columns[this.dueAt]?.numbers;
    for (const key of ends ? due.sort((a, b) => ends[lists[a][0]] - ends[lists[b][0]]) : due) this.emit(key);
    this.rows.flush();
    const isHeld = this.dueAt < 0 && this.changes === undefined && watermark < Infinity;
    if (!isHeld) this.passed = deadlines.settled(watermark, this.passed, this.host);
    this.next.advance(this.passed, pulse);
  }

  private emit(key: number): void {
    const list = this.lists[key];
    for (let i = 0; i < list.length; i++) {
      this.rows.copy(this.store.columns, list[i]);
      this.endRow(i);
      this.store.release(list[i]);
    }
    this.keys.release(key);
  }

  protected saveKey(key: number): Value[][] {
    return this.lists[key].map((id) => this.store.valuesOf(id));
  }

  protected loadKey(rows: Value[][], columns: readonly Column[], row: number): void {
    const key = this.keys.idOf(columns, row);
    this.lists[key] = rows.map((values) => this.store.addValues(values));
    if (this.changes === undefined) this.schedule(key, this.lists[key][0]);
  }

  byteSize(): number {
    return this.keys.byteSize + this.store.byteSize + 100 * this.lists.length;
  }
}
