import { Column } from "../data/column.ts";
import { resized } from "../data/heap.ts";
import { FLOAT_TAG } from "../data/tags.ts";
import { sortedRows } from "./ordering.ts";

export const END_OF_LIST = -1;

const RECENT_LISTS = 64;
const BY_WINDOW = [{ index: 0, descending: false, nullsFirst: false }];

/**
 * Entries that wait for their first window to close. They are kept in lists, each of one window. A window
 * may have several, and the lists are sorted only when an unsorted one is due, so millions of windows cost little.
 *
 * Invariant: the lists from `next` to `sortedEnd` are in order, and no later one has a window below `leastUnsorted`.
 */
export class PendingSlices {
  /** Each entry's successor in its list. */
  private links = new Int32Array(64);
  private readonly windows = new Column(64);
  private heads = new Int32Array(64);
  private count = 0;
  private next = 0;
  private sortedEnd = 0;
  private leastUnsorted = Infinity;
  /** The windows and last entries of some lists that can still grow. */
  private readonly recentWindows = new Float64Array(RECENT_LISTS).fill(NaN);
  private readonly recentTails = new Int32Array(RECENT_LISTS);

  add(entry: number, window: number): void {
    if (entry >= this.links.length) this.links = resized(this.links, Math.ceil(1.5 * entry));
    this.links[entry] = END_OF_LIST;
    const recent = window & (RECENT_LISTS - 1);
    if (this.recentWindows[recent] === window) this.links[this.recentTails[recent]] = entry;
    else this.addList(entry, window);
    this.recentWindows[recent] = window;
    this.recentTails[recent] = entry;
  }

  private addList(head: number, window: number): void {
    if (this.count === this.heads.length) {
      this.heads = resized(this.heads, 2 * this.count);
      this.windows.reserve(2 * this.count);
    }
    this.windows.setScalar(this.count, FLOAT_TAG, window);
    this.heads[this.count++] = head;
    this.leastUnsorted = Math.min(this.leastUnsorted, window);
  }

  /** Infinity if no entry waits. */
  get earliest(): number {
    return Math.min(this.leastUnsorted, this.next < this.sortedEnd ? this.windows.numbers[this.next] : Infinity);
  }

  /** Removes a list of the earliest window, and returns its first entry. */
  takeEarliest(): number {
    const window = this.earliest;
    if (window === this.leastUnsorted) this.sort();
    this.recentWindows[window & (RECENT_LISTS - 1)] = NaN;
    return this.heads[this.next++];
  }

  after(entry: number): number {
    return this.links[entry];
  }

  private sort(): void {
    const { windows, next } = this;
    const heads = this.heads.slice(next, this.count);
    const numbers = windows.numbers.slice(next, this.count);
    windows.numbers.set(numbers);
    const order = sortedRows(BY_WINDOW, [windows], heads.length);
    for (let i = 0; i < order.length; i++) {
      this.heads[i] = heads[order[i]];
      windows.numbers[i] = numbers[order[i]];
    }
    this.next = 0;
    this.count = this.sortedEnd = order.length;
    this.leastUnsorted = Infinity;
  }
}
