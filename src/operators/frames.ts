import type { Column } from "../data/column.ts";
import { withRoom } from "../data/heap.ts";
import type { Ref } from "../plan/expr.ts";
import type { AddRow, SavedGroup } from "./aggregate-states.ts";
import { type StateLayout, States } from "./aggregate-states.ts";
import { IdPool } from "./row-store.ts";
import type { Queue } from "./state-queues.ts";
import { StateQueues } from "./state-queues.ts";

export type SavedFrame = readonly (readonly [mark: number, state: SavedGroup])[];

/** For each key, the aggregate of its recent rows. Each row has a mark, such as its time, that is not below the one before. */
export class Frames {
  private readonly states: States;
  private readonly totals: StateQueues;
  private readonly addRow: AddRow;
  private readonly queues: Queue[] = [];
  private readonly ids = new IdPool();
  private marks = new Float64Array(0);
  private addCount = 0;

  constructor(layout: StateLayout, inputs: readonly Ref[]) {
    this.states = new States(layout);
    this.totals = new StateQueues(layout, this.states, layout.compileMerge());
    this.addRow = layout.compileAdd(inputs);
  }

  open(key: number): void {
    this.queues[key] = this.totals.create(key);
  }

  private entryAt(mark: number): number {
    const entry = this.ids.take();
    this.marks = withRoom(this.marks, entry);
    this.marks[entry] = mark;
    this.addCount++;
    return entry;
  }

  add(key: number, mark: number, columns: readonly Column[], row: number): void {
    const entry = this.entryAt(mark);
    this.states.reset(entry);
    this.addRow(this.states, entry, columns, row);
    this.totals.insert(this.queues[key], entry);
  }

  /** Infinity if the key has no rows. */
  firstMark(key: number): number {
    const { entries, head } = this.queues[key];
    return head < entries.length ? this.marks[entries[head]] : Infinity;
  }

  dropBefore(key: number, mark: number): void {
    const queue = this.queues[key];
    while (this.firstMark(key) < mark) {
      this.states.dropObjects(queue.entries[queue.head]);
      this.ids.give(queue.entries[queue.head++]);
    }
  }

  /** As group 0. */
  totalOf(key: number): States {
    return this.totals.totalOf(this.queues[key]);
  }

  save(key: number): SavedFrame {
    const { entries, head } = this.queues[key];
    return entries.slice(head).map((entry) => [this.marks[entry], this.states.save(entry)]);
  }

  load(key: number, saved: SavedFrame): void {
    for (const [mark, state] of saved) {
      const entry = this.entryAt(mark);
      this.states.load(entry, state);
      this.totals.insert(this.queues[key], entry);
    }
  }

  get byteSize(): number {
    return 2 * this.states.byteSize(this.addCount) + 2 * this.marks.byteLength + 100 * this.queues.length;
  }
}
