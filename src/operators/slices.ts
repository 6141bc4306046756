import { BATCH_ROWS, type Batch } from "../data/batch.ts";
import { Column } from "../data/column.ts";
import { readKeyCell } from "../data/keys.ts";
import { FLOAT_TAG, NULL_TAG } from "../data/tags.ts";
import { isTumbling } from "../data/windows.ts";
import type { Ref } from "../plan/expr.ts";
import type { Aggregation } from "../plan/nodes.ts";
import { FIRST_WINDOW, LAST_WINDOW, StateLayout, States } from "./aggregate-states.ts";
import { GroupTable } from "./group-table.ts";

/**
 * Partial states by key and slice. A slice is the rows that count in the same run of windows,
 * so a row updates one state however many windows it is in. Without a window, there is one slice.
 */
export class Slices {
  readonly table = new GroupTable();
  readonly layout: StateLayout;
  readonly states: States;
  /** How many words follow the group keys in a key of the table, to tell the slice. */
  readonly sliceWords: number;
  private readonly keys: readonly Ref[];
  private readonly columns: readonly Column[];

  constructor({ keys, calls, window }: Aggregation) {
    this.keys = keys;
    this.layout = new StateLayout(calls);
    this.states = new States(this.layout);
    this.sliceWords = window === undefined ? 0 : isTumbling(window.spec) ? 2 : 3;
    this.columns = Array.from(
      { length: keys.length + this.states.stride + this.layout.objectCount },
      () => new Column(),
    );
  }

  /** The entry for the group keys that have been written to `table.key`. */
  entry(first: number, last: number): number {
    const { table, sliceWords } = this;
    if (sliceWords > 0) {
      table.key.addWord(first | 0);
      table.key.addWord(Math.floor(first * 2 ** -32));
      if (sliceWords > 2) table.key.addWord(last - first);
    }
    const id = table.find();
    if (table.wasAdded) this.start(id, first, last);
    return id;
  }

  private start(id: number, first: number, last: number): void {
    const { states } = this;
    states.reset(id);
    states.numbers[id * states.stride + FIRST_WINDOW] = first;
    states.numbers[id * states.stride + LAST_WINDOW] = last;
  }

  release(id: number): void {
    this.table.release(id);
    this.states.dropObjects(id);
  }

  clear(): void {
    this.table.clear();
    this.states.objects.length = 0;
  }

  /** Writes the group keys of an entry of `table`, which may be another table with the same keys. */
  writeKeys(table: GroupTable, id: number, columns: readonly Column[], row: number): void {
    const { keys } = this;
    let at = table.placeOf(id);
    for (let i = 0; i < keys.length; i++)
      at = readKeyCell(table.arena, at, columns[i], row, keys[i].type.kind === "float");
  }

  /** Hands over every entry as a row of partial state. */
  copyOut(take: (batch: Batch) => void): void {
    const { table, columns, keys } = this;
    const { numbers, objects, stride } = this.states;
    const { objectCount } = this.layout;
    for (let id = 0; id < table.idLimit; ) {
      for (const column of columns) column.reset(Math.min(BATCH_ROWS, table.liveCount));
      let length = 0;
      for (; id < table.idLimit && length < BATCH_ROWS; id++) {
        if (table.placeOf(id) === 0) continue;
        this.writeKeys(table, id, columns, length);
        for (let i = 0; i < stride; i++)
          columns[keys.length + i].setScalar(length, FLOAT_TAG, numbers[id * stride + i]);
        for (let i = 0; i < objectCount; i++) {
          const column = columns[keys.length + stride + i];
          const object = objects[id * objectCount + i];
          if (object === undefined) column.tags[length] = NULL_TAG;
          else column.setObject(length, object);
        }
        length++;
      }
      take({ length, columns, piece: 0, origins: undefined, deltas: undefined });
    }
  }
}
