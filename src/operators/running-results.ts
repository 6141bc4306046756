import { resized } from "../data/heap.ts";
import type { Emission } from "../plan/nodes.ts";
import type { Merge } from "./aggregate-states.ts";
import { States } from "./aggregate-states.ts";
import { GroupTable } from "./group-table.ts";
import type { Pulse } from "./operator.ts";
import type { Slices } from "./slices.ts";

/** Gets a group's keys, its state and its window. */
export type TakeResult = (table: GroupTable, key: number, states: States, window: number) => void;

/** What a tick of an aggregate further up has changed is an update too. */
export const isDueAt = (emission: Emission | undefined, pulse: Pulse): boolean =>
  emission !== undefined && (pulse === "tick" || (pulse === "append" && emission.periodMs === undefined));

/** The results of groups that are still open: all of them at each tick, or those that have changed. */
export class RunningResults {
  private readonly emission: Emission;
  private readonly slices: Slices;
  /** Set for hopping windows, whose results are made of several entries. */
  private readonly merge: Merge | undefined;
  private readonly countsRows: boolean;
  private readonly changed: number[] = [];
  private isChanged = new Uint8Array(64);

  constructor(emission: Emission, slices: Slices, merge: Merge | undefined, countsRows: boolean) {
    this.countsRows = countsRows;
    this.emission = emission;
    this.slices = slices;
    this.merge = merge;
  }

  touch(entry: number): void {
    if (entry >= this.isChanged.length) this.isChanged = resized(this.isChanged, 2 * entry);
    if (this.isChanged[entry] === 1 || (this.emission.what === "new" && !this.slices.table.wasAdded)) return;
    this.isChanged[entry] = 1;
    this.changed.push(entry);
  }

  /** If so, a window that closes has had its last change emitted, and says nothing more. */
  get givesEveryChange(): boolean {
    return this.emission.what !== "all";
  }

  forget(): void {
    for (const entry of this.changed.splice(0)) this.isChanged[entry] = 0;
  }

  /** Nothing comes if nothing has changed. Windows before `fromWindow` have closed. */
  emit(fromWindow: number, take: TakeResult): void {
    const { slices } = this;
    if (this.changed.length === 0 && !this.emission.repeats) return;
    const entries = this.givesEveryChange ? this.changed : slices.table.liveIds();
    if (this.merge !== undefined) this.emitHops(entries, fromWindow, this.merge, take);
    else for (const entry of entries) take(slices.table, entry, slices.states, slices.lastWindow(entry));
    const { numbers, stride } = slices.states;
    // The first call is a sum, whose whole part is its third number.
    if (this.countsRows) for (const entry of this.changed) if (numbers[entry * stride + 2] === 0) slices.release(entry);
    this.forget();
  }

  private emitHops(entries: readonly number[], fromWindow: number, merge: Merge, take: TakeResult): void {
    const { slices } = this;
    const [groups, states] = [new GroupTable(), new States(slices.layout)];
    const windows: number[] = [];
    const eachGroup = (entry: number, visit: (group: number, window: number) => void): void => {
      for (let window = Math.max(fromWindow, slices.firstWindow(entry)); window <= slices.lastWindow(entry); window++) {
        slices.copyKeys(entry, groups.key);
        groups.key.addWord(window | 0);
        visit(groups.find(), window);
      }
    };
    for (const entry of entries) {
      eachGroup(entry, (group, window) => {
        windows[group] = window;
        states.reset(group);
      });
    }
    for (const entry of slices.table.liveIds())
      eachGroup(entry, (group) => group < windows.length && merge(states, group, slices.states, entry));
    for (const [group, window] of windows.entries()) take(groups, group, states, window);
  }
}
