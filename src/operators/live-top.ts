/**
 * The first rows of each key, given as changes at the end of each append.
 *
 * Invariants:
 * 1. A key's list is in order. It is no longer than the limit, unless rows can be retracted and others move up.
 * 2. Within an append, `before` has each touched key's first rows from before it, and no stored row is released.
 */

import type { Batch } from "../data/batch.ts";
import type { Column } from "../data/column.ts";
import { firstIndex } from "../data/search.ts";
import { INT_TAG } from "../data/tags.ts";
import type { Value } from "../data/value.ts";
import { indexOf } from "../plan/nodes.ts";
import type { Stateful, Top } from "../plan/stateful-nodes.ts";
import { ChangeWriter, identityKeys } from "./change-writer.ts";
import { KeyedOperator } from "./keyed-operator.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import type { OrderKey } from "./ordering.ts";
import { compareRows, orderKeysOf } from "./ordering.ts";
import { RowStore } from "./row-store.ts";

export class LiveTopOperator extends KeyedOperator<Top, Value[][]> {
  private readonly store = new RowStore(this.node.input.columns.length);
  private readonly order = orderKeysOf(this.spec.order, this.node.input.columns);
  /** A retraction has its row's values, but an arrival order of its own. */
  private readonly valueOrder: readonly OrderKey[];
  private readonly identity: readonly OrderKey[];
  private readonly changes: ChangeWriter;
  private readonly signAt: number;
  private readonly lists: number[][] = [];
  private readonly before = new Map<number, { readonly ids: readonly number[]; readonly cause: number }>();
  private readonly dropped: number[] = [];

  constructor(node: Stateful<Top>, live: NonNullable<Top["live"]>, next: Operator, host: Host) {
    super(node, node.spec.keys, next, host);
    this.changes = new ChangeWriter(live, node.columns, this.writer());
    this.signAt = this.at(live.sign);
    this.valueOrder = this.order.filter(({ index }) => !live.arrival.some((ref) => this.at(ref) === index));
    this.identity = identityKeys(live.identity, node.input.columns, [live.sign, live.append, ...live.arrival]);
  }

  push({ columns, length }: Batch): void {
    this.store.tidy();
    for (let row = 0; row < length; row++) {
      if (this.changes.startsAppend(columns, row)) this.endAppend();
      this.take(columns, row);
    }
  }

  private take(columns: readonly Column[], row: number): void {
    const { keys, store, signAt } = this;
    const { limit } = this.spec;
    const key = keys.idOf(columns, row);
    if (keys.wasAdded) this.lists[key] = [];
    const list = this.lists[key];
    const compared = (order: readonly OrderKey[], id: number) => compareRows(order, columns, row, store.columns, id);
    const isTrimmed = signAt < 0 && list.length === limit;
    if (isTrimmed && compared(this.order, list[limit - 1]) >= 0) return;
    const id = store.add(columns, row);
    this.before.set(key, { ids: this.before.get(key)?.ids ?? list.slice(0, limit), cause: id });
    if (signAt < 0 || columns[signAt].numbers[row] > 0) {
      list.splice(
        firstIndex(list, (other) => compared(this.order, other) < 0),
        0,
        id,
      );
      if (isTrimmed) this.dropped.push(list.pop() as number);
      return;
    }
    // It is most likely among the rows with its values, but a writer may retract by the key alone.
    const first = firstIndex(list, (other) => compared(this.valueOrder, other) <= 0);
    let step = 0;
    while (step < list.length && compared(this.identity, list[(first + step) % list.length]) !== 0) step++;
    this.dropped.push(id, ...(step < list.length ? list.splice((first + step) % list.length, 1) : []));
  }

  private endAppend(): void {
    const { store, before, lists, changes } = this;
    const { limit, showsRank, rank } = this.spec;
    for (const delta of [-1, 1]) {
      for (const [key, { ids, cause }] of before) {
        const [own, other] = delta < 0 ? [ids, lists[key].slice(0, limit)] : [lists[key].slice(0, limit), ids];
        const others = new Set(other);
        for (const [i, id] of own.entries()) {
          if (showsRank ? other[i] === id : others.has(id)) continue;
          changes.start(store, id, delta, cause);
          changes.rows.set(indexOf(this.node.columns, rank), INT_TAG, i + 1);
          changes.rows.endRow();
        }
      }
    }
    for (const key of before.keys()) if (lists[key].length === 0) this.keys.release(key);
    for (const id of this.dropped.splice(0)) store.release(id);
    before.clear();
  }

  advance(watermark: number, pulse: Pulse): void {
    this.endAppend();
    this.changes.rows.flush();
    this.next.advance(watermark, pulse);
  }

  protected saveKey(key: number): Value[][] {
    return this.lists[key].map((id) => this.store.valuesOf(id));
  }

  protected loadKey(rows: Value[][], columns: readonly Column[], row: number): void {
    this.lists[this.keys.idOf(columns, row)] = rows.map((values) => this.store.addValues(values));
  }

  byteSize(): number {
    return this.keys.byteSize + this.store.byteSize + 100 * this.lists.length;
  }
}
