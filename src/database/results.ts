import type { Batch } from "../data/batch.ts";
import { Column } from "../data/column.ts";
import { fail } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { ANY } from "../data/types.ts";
import type { Value } from "../data/value.ts";
import type { OutputColumn } from "../plan/nodes.ts";
import type { QueryStats } from "./query.ts";

/** Batches on their way from a query to one reader. The query waits while the queue is full. */
export class Results {
  readonly columns: readonly OutputColumn[];
  readonly stats: QueryStats = { late: 0, rejected: 0 };
  /** How many rows have been added in all. */
  rowCount = 0;
  /** Whether it goes on until it is closed. */
  isLive = false;
  /** Set if a reader can resume: from the start, and after a row. */
  cursors: { readonly first: string; after(batch: Batch, row: number): string } | undefined;
  onStatsChange = (): void => {};
  /** Stops whatever fills the queue. */
  onClose = (): void => {};
  private readonly queue: { readonly batch: Batch; readonly byteSize: number }[] = [];
  private byteSize = 0;
  private ending: { readonly error?: unknown } | undefined;
  private readonly waiting = new Set<() => void>();

  constructor(columns: readonly OutputColumn[]) {
    this.columns = columns;
  }

  static of(names: readonly string[], rows: readonly (readonly Value[])[]): Results {
    const results = new Results(names.map((name, index) => ({ name, index, type: ANY })));
    const columns = names.map((_, i) => {
      const column = new Column(rows.length);
      for (const [row, values] of rows.entries()) column.setValue(row, values[i]);
      return column;
    });
    if (rows.length > 0) results.add({ length: rows.length, columns, piece: 0 }, 0);
    results.end();
    return results;
  }

  private changed(): Promise<void> {
    return new Promise((resolve) => this.waiting.add(resolve));
  }

  private notify(): void {
    for (const resolve of this.waiting) resolve();
    this.waiting.clear();
  }

  add(batch: Batch, byteSize: number): void {
    // The objects around a batch outweigh a few rows.
    const weight = byteSize + 500 * (batch.columns.length + 1);
    this.queue.push({ batch, byteSize: weight });
    this.byteSize += weight;
    this.rowCount += batch.length;
    this.notify();
  }

  get isFull(): boolean {
    return this.byteSize > LIMITS.subscriberBytes && this.ending === undefined;
  }

  async room(): Promise<void> {
    while (this.isFull) await this.changed();
  }

  /** The batches in the queue still come, and then the error if there is one. */
  end(ending: { readonly error?: unknown } = {}): void {
    this.ending ??= ending;
    this.notify();
    this.onClose();
  }

  /** Every batch of a query that ends. */
  async all(): Promise<Batch[]> {
    const batches: Batch[] = [];
    for (let batch = await this.next(); batch; batch = await this.next()) batches.push(batch);
    return batches;
  }

  /** Runs a query that nobody reads to its end. */
  async drain(): Promise<void> {
    if (this.isLive) {
      this.end();
      fail("never_ends", "a query that never ends can only be the last statement");
    }
    while (await this.next());
  }

  /** Undefined at the end. */
  async next(): Promise<Batch | undefined> {
    while (this.queue.length === 0 && this.ending === undefined) await this.changed();
    const first = this.queue.shift();
    if (first === undefined && this.ending?.error !== undefined) throw this.ending.error;
    this.byteSize -= first?.byteSize ?? 0;
    this.notify();
    return first?.batch;
  }
}
