import type { Batch } from "../data/batch.ts";
import { cellValue } from "../data/cells.ts";
import type { Column } from "../data/column.ts";
import { orderValues } from "../data/compare.ts";
import { firstIndex } from "../data/search.ts";
import type { Value } from "../data/value.ts";
import type { Stateful, VersionJoin } from "../plan/stateful-nodes.ts";
import { JoinPairs, LEFT, RIGHT } from "./join-pairs.ts";
import { KeyedOperator } from "./keyed-operator.ts";
import type { Host, Operator, Pulse } from "./operator.ts";

interface Version {
  readonly value: Value;
  readonly id: number;
}

/** ASOF and LATEST. Each key has the right side's versions in rising order; of equal ones, the last to come is last. */
export class VersionJoinOperator extends KeyedOperator<VersionJoin, (readonly [Value, Value[]])[]> {
  private readonly rows = this.writer();
  private readonly pairs = new JoinPairs(this.node, this.rows, this.host);
  private readonly store = this.pairs.stores[RIGHT];
  private readonly sideAt = this.at(this.spec.side);
  private readonly signAt = this.at(this.spec.sign);
  private readonly valueAt = this.at(this.spec.version?.value);
  private readonly versions: Version[][] = [];
  /** Sorting waits for a left row, so that a table in any order loads in n log n. */
  private readonly unsorted = new Set<number>();

  constructor(node: Stateful<VersionJoin>, next: Operator, host: Host) {
    super(node, node.spec.keys, next, host);
  }

  push(batch: Batch): void {
    const { columns, length } = batch;
    this.pairs.tidy();
    for (let row = 0; row < length; row++) {
      const value = this.valueAt < 0 ? 0 : cellValue(columns[this.valueAt], row);
      const canMatch = value !== null && !this.keys.hasNull(columns, row);
      const delta = this.signAt < 0 ? 1 : columns[this.signAt].numbers[row];
      if (columns[this.sideAt].numbers[row] === LEFT)
        this.probe(canMatch ? this.keys.idOf(columns, row, false) : -1, value, delta, batch, row);
      else if (canMatch && delta < 0) this.retract(columns, row);
      else if (canMatch) this.keep(columns, row, { value, id: this.store.add(columns, row, this.pairs.first) });
    }
  }

  private keep(columns: readonly Column[], row: number, version: Version): void {
    const key = this.keys.idOf(columns, row);
    if (this.keys.wasAdded) this.versions[key] = [];
    const versions = this.versions[key];
    if (versions.length > 0 && orderValues(version.value, versions[versions.length - 1].value) < 0)
      this.unsorted.add(key);
    if (versions.push(version) > this.spec.keep) this.store.release((this.sortedOf(key).shift() as Version).id);
  }

  private retract(columns: readonly Column[], row: number): void {
    const versions = this.versions[this.keys.idOf(columns, row, false)] ?? [];
    const at = versions.findLastIndex(({ id }) => this.pairs.isRetractedBy(RIGHT, id, columns, row));
    if (at >= 0) this.store.release(versions.splice(at, 1)[0].id);
  }

  private sortedOf(key: number): Version[] {
    if (this.unsorted.size > 0 && this.unsorted.delete(key))
      this.versions[key].sort((a, b) => orderValues(a.value, b.value));
    return this.versions[key];
  }

  private nearest(versions: readonly Version[], value: Value): Version | undefined {
    const operator = this.spec.version?.operator ?? ">=";
    const firstAbove = (bound: Value, orEqual: boolean) =>
      firstIndex(versions, (version) => orderValues(version.value, bound) > (orEqual ? -Number.MIN_VALUE : 0));
    const at = firstAbove(value, operator === ">" || operator === "<=");
    if (operator.startsWith(">")) return at > 0 ? versions[at - 1] : undefined;
    return at < versions.length ? versions[firstAbove(versions[at].value, false) - 1] : undefined;
  }

  private probe(key: number, value: Value, delta: number, batch: Batch, row: number): void {
    const { pairs } = this;
    const version = key < 0 ? undefined : this.nearest(this.sortedOf(key), value);
    pairs.useInput(LEFT, batch.columns, row);
    pairs.useStored(RIGHT, version?.id ?? -1);
    if (version === undefined || !pairs.holds(batch, row)) {
      if (!this.spec.isOuter[LEFT]) return;
      pairs.useStored(RIGHT, -1);
    }
    pairs.write(delta, batch.columns, row);
  }

  advance(watermark: number, pulse: Pulse): void {
    this.rows.flush();
    this.next.advance(watermark, pulse);
  }

  protected saveKey(key: number) {
    return this.sortedOf(key).map(({ value, id }) => [value, this.store.valuesOf(id)] as const);
  }

  protected loadKey(saved: (readonly [Value, Value[]])[], columns: readonly Column[], row: number): void {
    for (const [value, values] of saved) this.keep(columns, row, { value, id: this.store.addValues(values) });
  }

  byteSize(): number {
    return this.keys.byteSize + 2 * this.pairs.byteSize + 100 * this.versions.length;
  }
}
