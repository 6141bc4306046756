import type { Batch } from "../data/batch.ts";
import { js } from "../data/code.ts";
import type { Column } from "../data/column.ts";
import { orderCells } from "../data/compare.ts";
import { reasonOf } from "../data/errors.ts";
import { FLOAT_TAG, INT_TAG, NULL_TAG } from "../data/tags.ts";
import { indexOf } from "../plan/nodes.ts";
import type { RowJoin, Stateful, VersionJoin } from "../plan/stateful-nodes.ts";
import { identityKeys } from "./change-writer.ts";
import { AT_END } from "./deadlines.ts";
import type { Host } from "./operator.ts";
import type { OrderKey } from "./ordering.ts";
import { RowCompiler } from "./row-compiler.ts";
import { RowStore } from "./row-store.ts";
import type { RowWriter } from "./row-writer.ts";

/** A row of one side: its cells start at column `first`. Row -1 stands for the NULLs that pad an outer join. */
export interface SideRow {
  columns: readonly Column[];
  first: number;
  row: number;
}

export const [LEFT, RIGHT] = [0, 1];

/** What both kinds of join do with a pair of rows: test the condition, and write the result. */
export class JoinPairs {
  /** The pair at hand. */
  readonly pair: readonly SideRow[] = [LEFT, RIGHT].map(() => ({ columns: [], first: 0, row: -1 }));
  readonly stores: readonly RowStore[];
  /** Where the sides' cells start in the input. */
  readonly first: number;
  readonly identities: readonly (readonly OrderKey[])[];
  private readonly node: Stateful<RowJoin | VersionJoin>;
  private readonly host: Host;
  private readonly rows: RowWriter;
  private readonly carried: readonly number[];
  private readonly condition: ((left: SideRow, right: SideRow) => boolean) | undefined;

  constructor(node: JoinPairs["node"], rows: RowWriter, host: Host) {
    const { sides, condition, carried, identities } = node.spec;
    const inputs = node.input.columns;
    this.node = node;
    this.host = host;
    this.rows = rows;
    this.stores = sides.map((refs) => new RowStore(refs.length));
    this.first = inputs.length - Math.max(...sides.map((refs) => refs.length));
    this.carried = carried.map((ref) => indexOf(inputs, ref));
    this.identities = sides.map((refs, side) => identityKeys(identities[side], refs));
    const compiler = new RowCompiler([], undefined, host.now);
    for (const [side, name] of [js`left`, js`right`].entries())
      compiler.bindRow(sides[side], js`${name}.columns`, js`${name}.row`, js`${name}.first`);
    this.condition = condition && compiler.predicate(js`left, right`, condition);
  }

  useInput(side: number, columns: readonly Column[], row: number): void {
    const own = this.pair[side];
    own.columns = columns;
    own.first = this.first;
    own.row = row;
  }

  useStored(side: number, id: number): void {
    const own = this.pair[side];
    own.columns = this.stores[side].columns;
    own.first = 0;
    own.row = id;
  }

  /** Whether the stored row is the one that the retraction at `row` takes back. */
  isRetractedBy(side: number, id: number, columns: readonly Column[], row: number): boolean {
    const stored = this.stores[side].columns;
    return this.identities[side].every(
      ({ index }) => orderCells(stored[index], id, columns[this.first + index], row) === 0,
    );
  }

  /** A fault in the condition rejects the row of the input, for this pair. */
  holds(batch: Batch, row: number): boolean {
    try {
      return this.condition === undefined || this.condition(this.pair[LEFT], this.pair[RIGHT]);
    } catch (error) {
      this.host.reject(batch, row, reasonOf(error), this.node.input.columns);
      return false;
    }
  }

  /** `cause` is the row of the input that the result is due to, if there is one. */
  write(delta: number, cause: readonly Column[] | undefined, causeRow: number): void {
    const { rows, carried } = this;
    const { columns: out, length } = rows;
    let at = 0;
    for (let side = LEFT; side <= RIGHT; side++) {
      const { columns, first, row } = this.pair[side];
      for (let i = 0, count = this.stores[side].columns.length; i < count; i++, at++) {
        if (row < 0) out[at].tags[length] = NULL_TAG;
        else out[at].copyCell(length, columns[first + i], row);
      }
    }
    for (let i = 0; i < carried.length; i++, at++) {
      if (cause === undefined) out[at].setScalar(length, FLOAT_TAG, AT_END);
      else out[at].copyCell(length, cause[carried[i]], causeRow);
    }
    rows.set(at, INT_TAG, delta);
    rows.endRow();
  }

  tidy(): void {
    for (const store of this.stores) store.tidy();
  }

  get byteSize(): number {
    return this.stores[LEFT].byteSize + this.stores[RIGHT].byteSize;
  }
}
