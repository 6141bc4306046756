import type { Batch } from "../data/batch.ts";
import type { Column } from "../data/column.ts";
import { reasonOf } from "../data/errors.ts";
import { NULL_TAG, TIME_TAG } from "../data/tags.ts";
import type { Ref } from "../plan/expr.ts";
import type { StateLayout, States, WriteResults } from "./aggregate-states.ts";
import type { GroupTable } from "./group-table.ts";
import type { Host } from "./operator.ts";
import { RowWriter } from "./row-writer.ts";

/** Builds an aggregate's results: the keys, each call's value, and the window's start and end if there is one.
 * Its caller fills any columns after those. */
export class ResultRows extends RowWriter {
  /** How many groups it has been given. */
  count = 0;
  private readonly keys: readonly Ref[];
  private readonly refs: readonly Ref[];
  private readonly hasWindow: boolean;
  private readonly host: Host;
  private readonly results: readonly Column[];
  private readonly writeResults: WriteResults;

  constructor(
    keys: readonly Ref[],
    layout: StateLayout,
    refs: readonly Ref[],
    host: Host,
    take: (batch: Batch) => void,
  ) {
    super(refs.length, take);
    this.keys = keys;
    this.refs = refs;
    this.host = host;
    this.results = this.columns.slice(keys.length, keys.length + layout.accumulators.length);
    this.hasWindow = refs.length > keys.length + this.results.length;
    this.writeResults = layout.compileResults(this.results);
  }

  emit(table: GroupTable, key: number, states: States, group: number, start: number, end: number): void {
    const { columns, length: row } = this;
    this.count++;
    table.writeKeys(key, this.keys, columns, row);
    if (this.hasWindow) {
      const at = this.keys.length + this.results.length;
      columns[at].setScalar(row, TIME_TAG, start);
      columns[at + 1].setScalar(row, TIME_TAG, end);
    }
    try {
      this.writeResults(states, group, row);
    } catch (error) {
      for (const column of this.results) column.tags[row] = NULL_TAG;
      this.host.reject(this.batch, row, reasonOf(error), this.refs);
      return;
    }
    this.endRow();
  }
}
