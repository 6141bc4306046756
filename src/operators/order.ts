import type { Batch } from "../data/batch.ts";
import { allRows, batchRowsFor } from "../data/batch.ts";
import { Column } from "../data/column.ts";
import { firstIndex } from "../data/search.ts";
import { INT_TAG } from "../data/tags.ts";
import type { Order, Stateful } from "../plan/stateful-nodes.ts";
import { AT_END, Deadlines } from "./deadlines.ts";
import { KeyTimeIndex } from "./key-times.ts";
import type { Host, Operator, Pulse, StatefulOperator, StateStore } from "./operator.ts";
import { ROWS_PER_ROUND } from "./operator.ts";
import type { OrderKey } from "./ordering.ts";
import { compareRows, orderKeysOf, sortedRows } from "./ordering.ts";
import { RowStore } from "./row-store.ts";

/** Holds rows until they are due, and passes them on sorted. */
export class OrderOperator implements StatefulOperator {
  private readonly spec: Order;
  private readonly next: Operator;
  private readonly host: Host;
  private readonly store: RowStore;
  private readonly keys: readonly OrderKey[];
  private readonly deadlines = new Deadlines();
  private readonly keyTimes: KeyTimeIndex | undefined;
  /** Numbers the stored rows as they came, which breaks ties. */
  private readonly serials = new Column();
  private serial = 0;
  private readonly outputs: readonly Column[];
  private readonly sortColumns: readonly Column[];
  /** Rows that are due and sorted, for which the last round had no room. */
  private ready: Int32Array = new Int32Array(0);
  private passed = -Infinity;
  /** Under `clock`, the latest deadline so far, and watermarks that wait for the rows which came before them. */
  private latest = -Infinity;
  private readonly waiting: { readonly until: number; readonly watermark: number }[] = [];

  constructor({ spec, input: { columns } }: Stateful<Order>, next: Operator, host: Host) {
    this.spec = spec;
    this.next = next;
    this.host = host;
    this.store = new RowStore(columns.length);
    this.keys = orderKeysOf(spec.keys, columns);
    this.keyTimes = spec.keyTimes && new KeyTimeIndex(spec.keyTimes, columns);
    this.outputs = columns.map(() => new Column());
    this.sortColumns = [...spec.keys, this.serials].map(() => new Column());
  }

  push(batch: Batch): void {
    this.store.tidy();
    const { columns, length } = batch;
    const { serials, deadlines, spec, keyTimes } = this;
    const ids = this.store.addAll(batch);
    const isByClock = spec.release === "clock";
    const times = spec.release === "watermark" || isByClock ? columns[this.keys[0].index].numbers : undefined;
    for (let row = 0; row < length; row++) {
      const id = ids[row];
      serials.reserve(id + 1);
      serials.setScalar(id, INT_TAG, this.serial + row);
      const deadline =
        times === undefined ? AT_END : isByClock ? Math.floor(times[row] / 1000) + 1 : times[row] + spec.waitMs;
      deadlines.set(id, deadline);
      if (isByClock) this.latest = Math.max(this.latest, deadline);
      keyTimes?.add(id, columns, row);
    }
    this.serial += length;
  }

  private advanceByClock(watermark: number, pulse: Pulse): void {
    const { deadlines, host, waiting } = this;
    const now = watermark === Infinity ? Infinity : host.arrivedBefore();
    this.ready = this.sorted(deadlines.takeDue(now));
    this.emit(Infinity);
    if (watermark > (waiting.at(-1)?.watermark ?? this.passed)) waiting.push({ until: this.latest, watermark });
    for (const due of waiting.splice(
      0,
      firstIndex(waiting, ({ until }) => until > now),
    ))
      this.passed = due.watermark;
    host.wakeAt(deadlines.least);
    this.next.advance(this.passed, pulse);
  }

  advance(watermark: number, pulse: Pulse): void {
    if (this.spec.release === "clock") this.advanceByClock(watermark, pulse);
    else this.advanceByInput(watermark, pulse);
  }

  private advanceByInput(watermark: number, pulse: Pulse): void {
    const { deadlines, host } = this;
    const { release } = this.spec;
    const isTimed = release === "watermark";
    const isAllDue =
      release === "round" || pulse === "flush" || (release === "step" && pulse !== "none") || watermark === Infinity;
    this.keyTimes?.markDue(host, deadlines);
    if (this.ready.length === 0 && (isAllDue || isTimed))
      this.ready = this.sorted(deadlines.takeDue(isAllDue ? Infinity : watermark));
    this.emit(watermark === Infinity ? ROWS_PER_ROUND : Infinity);
    if (this.ready.length > 0) {
      host.needRound();
      if (isTimed)
        this.passed = Math.max(this.passed, this.store.columns[this.keys[0].index].numbers[this.ready[0]] - 1);
    } else if (isTimed || deadlines.least === Infinity) this.passed = deadlines.settled(watermark, this.passed, host);
    this.next.advance(this.passed, pulse);
  }

  private sorted(ids: Int32Array, keys = this.keys): Int32Array {
    if (ids.length < 2) return ids;
    const sources = [...keys.map(({ index }) => this.store.columns[index]), this.serials];
    for (const [i, source] of sources.entries()) this.sortColumns[i].select(source, ids, ids.length);
    const own = sources.map((_, index) => ({ ...(keys[index] ?? { descending: false, nullsFirst: false }), index }));
    const order = sortedRows(own, this.sortColumns, ids.length);
    for (let i = 0; i < order.length; i++) order[i] = ids[order[i]];
    return order;
  }

  private emit(most: number): void {
    const { store, ready, spec } = this;
    const peers = spec.peerKeys === undefined ? undefined : this.keys.slice(0, spec.peerKeys);
    let start = 0;
    while (start < Math.min(most, ready.length)) {
      let end = Math.min(ready.length, start + batchRowsFor(this.outputs.length));
      while (
        peers &&
        end < ready.length &&
        compareRows(peers, store.columns, ready[end - 1], store.columns, ready[end]) === 0
      )
        end++;
      this.next.push(this.batchOf(ready.subarray(start, end)));
      start = end;
    }
    // Backwards, so that the rows to come get rising ids.
    for (let i = start - 1; i >= 0; i--) {
      store.release(ready[i]);
      this.keyTimes?.remove(ready[i]);
    }
    this.ready = ready.subarray(start);
  }

  private batchOf(ids: Int32Array): Batch {
    for (const [i, output] of this.outputs.entries()) output.select(this.store.columns[i], ids, ids.length);
    return { length: ids.length, columns: this.outputs, piece: 0 };
  }

  snapshot(store: StateStore): void {
    const held = allRows(this.serials.tags.length)
      .subarray(0, this.serials.tags.length)
      .filter((id) => this.deadlines.at(id) < Infinity);
    store.saveRows(this.batchOf(this.sorted(held, [])));
  }

  load(batch: Batch): void {
    this.push(batch);
  }

  restore(): void {}

  byteSize(): number {
    return this.store.byteSize + this.serials.byteSize;
  }
}
