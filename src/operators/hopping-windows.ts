/**
 * Combines slices into hopping windows at a cost that does not grow with size / slide.
 * Each key has a queue of the entries that count in the current window, sorted by their last window.
 */

import type { Merge, States } from "./aggregate-states.ts";
import { GroupTable } from "./group-table.ts";
import type { Slices } from "./slices.ts";
import type { Queue } from "./state-queues.ts";
import { StateQueues } from "./state-queues.ts";

export class HoppingWindows {
  readonly keys = new GroupTable();
  private readonly slices: Slices;
  private readonly totals: StateQueues;
  private readonly queueOfKey: (Queue | undefined)[] = [];
  private readonly queues: Queue[] = [];

  constructor(slices: Slices, merge: Merge) {
    this.slices = slices;
    this.totals = new StateQueues(slices.layout, slices.states, merge);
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
    while (at > queue.head && slices.lastWindow(entries[at - 1]) > slices.lastWindow(entry)) at--;
    this.totals.insert(queue, entry, at);
  }

  private queueFor(entry: number): Queue {
    const { keys } = this;
    this.slices.copyKeys(entry, keys.key);
    const key = keys.find();
    if (keys.wasAdded) {
      const queue = this.totals.create(key);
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
      take(key, this.totals.totalOf(queue));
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
}
