/**
 * Combines slices into hopping windows at a cost that does not grow with size / slide.
 *
 * Each key has a queue of the entries that count in the current window, sorted by their last window.
 *
 * Invariants:
 * 1. For an entry before `frontEnd`, `suffixes` holds it merged with all later entries before `frontEnd`.
 * 2. `backs` holds the entries from `frontEnd` on, merged. So a window is one suffix and one back.
 * 3. When an entry of the back expires, or a late one lands in the front, the whole queue becomes the front.
 *    That takes a merge per entry, and happens about once in an entry's life.
 * 4. Bulky states are merged anew for each window instead, as their suffixes would take quadratic memory.
 */

import { States } from "./aggregate-states.ts";
import { GroupTable } from "./group-table.ts";
import type { Slices } from "./slices.ts";

export type Merge = (target: States, targetGroup: number, source: States, sourceGroup: number) => void;

interface Queue {
  readonly key: number;
  readonly entries: number[];
  head: number;
  /** -1 if the suffixes are out of date. */
  frontEnd: number;
}

export class HoppingWindows {
  readonly keys = new GroupTable();
  private readonly slices: Slices;
  private readonly merge: Merge;
  private readonly isBulky: boolean;
  private readonly suffixes: States;
  private readonly backs: States;
  private readonly total: States;
  private readonly queueOfKey: (Queue | undefined)[] = [];
  private readonly queues: Queue[] = [];

  constructor(slices: Slices, merge: Merge) {
    const { layout } = slices;
    this.slices = slices;
    this.merge = merge;
    this.isBulky = layout.accumulators.some((accumulator) => accumulator.object === "bulky");
    [this.suffixes, this.backs, this.total] = [new States(layout), new States(layout), new States(layout)];
  }

  get isEmpty(): boolean {
    return this.queues.length === 0;
  }

  /** Takes in an entry whose first window is the next to close. */
  admit(entry: number): void {
    const { slices } = this;
    const queue = this.queueFor(entry);
    const { entries } = queue;
    let at = entries.length;
    for (; at > queue.head && slices.lastWindow(entries[at - 1]) > slices.lastWindow(entry); at--)
      entries[at] = entries[at - 1];
    entries[at] = entry;
    if (at < queue.frontEnd) queue.frontEnd = -1;
    else if (!this.isBulky) this.merge(this.backs, queue.key, slices.states, entry);
  }

  private queueFor(entry: number): Queue {
    const { keys } = this;
    this.slices.copyKeys(entry, keys.key);
    const key = keys.find();
    if (keys.wasAdded) {
      this.backs.reset(key);
      const queue = { key, entries: [], head: 0, frontEnd: 0 };
      this.queueOfKey[key] = queue;
      this.queues.push(queue);
    }
    return this.queueOfKey[key] as Queue;
  }

  /** Hands `take` each key's state for the window, as group 0, and frees what no later window needs. */
  close(window: number, take: (key: number, total: States) => void): void {
    const { queues, slices } = this;
    let kept = 0;
    for (const queue of queues) {
      const { entries, key } = queue;
      this.combine(queue);
      take(key, this.total);
      while (queue.head < entries.length && slices.lastWindow(entries[queue.head]) <= window)
        slices.release(entries[queue.head++]);
      if (queue.head < entries.length) queues[kept++] = queue;
      else {
        this.keys.release(key);
        this.queueOfKey[key] = undefined;
      }
    }
    queues.length = kept;
  }

  private combine(queue: Queue): void {
    const { total, merge } = this;
    const { entries } = queue;
    total.reset(0);
    if (queue.head > queue.frontEnd) this.rebuild(queue);
    if (this.isBulky) for (const entry of entries) merge(total, 0, this.slices.states, entry);
    else {
      if (queue.head < queue.frontEnd) merge(total, 0, this.suffixes, entries[queue.head]);
      merge(total, 0, this.backs, queue.key);
    }
  }

  private rebuild(queue: Queue): void {
    const { suffixes, merge } = this;
    const { entries } = queue;
    entries.splice(0, queue.head);
    queue.head = 0;
    queue.frontEnd = this.isBulky ? 0 : entries.length;
    this.backs.reset(queue.key);
    for (let i = queue.frontEnd - 1; i >= 0; i--) {
      suffixes.reset(entries[i]);
      merge(suffixes, entries[i], this.slices.states, entries[i]);
      if (i + 1 < entries.length) merge(suffixes, entries[i], suffixes, entries[i + 1]);
    }
  }
}
