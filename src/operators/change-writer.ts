import type { Column } from "../data/column.ts";
import { FLOAT_TAG, INT_TAG } from "../data/tags.ts";
import { EVENT_TIME_FIELD } from "../plan/catalog.ts";
import type { Ref } from "../plan/expr.ts";
import { indexOf, rising } from "../plan/nodes.ts";
import type { Changes } from "../plan/stateful-nodes.ts";
import type { OrderKey } from "./ordering.ts";
import { orderKeysOf } from "./ordering.ts";
import type { RowStore } from "./row-store.ts";
import type { RowWriter } from "./row-writer.ts";

/** Far enough that within an append every retraction comes before every new row. */
const APPEND_SETBACK = 2 ** 48;

/** Tells when an append ends, and writes its changes as rows of +1 and -1 that sort after what came before. */
export class ChangeWriter {
  readonly rows: RowWriter;
  private readonly appendAt: number;
  private readonly majorAt: number;
  private readonly minorAt: number;
  private readonly deltaAt: number;
  private append = NaN;

  constructor(
    { append, arrival, delta }: Pick<Changes, "append" | "arrival" | "delta">,
    columns: readonly Ref[],
    rows: RowWriter,
  ) {
    this.rows = rows;
    [this.appendAt, this.majorAt, this.minorAt, this.deltaAt] = [append, ...arrival, delta].map((ref) =>
      ref ? indexOf(columns, ref) : -1,
    );
  }

  /** Whether the row is the first of another append. */
  startsAppend(columns: readonly Column[], row: number): boolean {
    const before = this.append;
    this.append = this.appendAt < 0 ? NaN : columns[this.appendAt].numbers[row];
    return this.append !== before;
  }

  /** Starts a row that is a copy of the stored row `id`, with the arrival order of the stored row `cause`. */
  start({ columns }: RowStore, id: number, delta: number, cause: number): void {
    const { rows, majorAt, minorAt } = this;
    const setback = delta > 0 ? 0 : this.appendAt < 0 ? 0.5 : APPEND_SETBACK;
    rows.copy(columns, id);
    if (id !== cause) rows.columns[majorAt].copyCell(rows.length, columns[majorAt], cause);
    if (id !== cause || delta < 0) rows.set(minorAt, FLOAT_TAG, columns[minorAt].numbers[cause] - setback);
    if (this.deltaAt >= 0) rows.set(this.deltaAt, INT_TAG, delta);
  }
}

/** Compares the cells by which a retraction finds its row. */
export function identityKeys(
  identity: readonly Ref[] | undefined,
  columns: readonly Ref[],
  ignored: readonly (Ref | undefined)[] = [],
): OrderKey[] {
  const refs =
    identity ?? columns.filter(({ id, label }) => label !== EVENT_TIME_FIELD && !ignored.some((ref) => ref?.id === id));
  return orderKeysOf(refs.map(rising), columns);
}
