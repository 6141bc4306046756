import { resized } from "../data/heap.ts";

interface List {
  head: number;
  tail: number;
}

export const END_OF_LIST = -1;

/** Entries that wait for their first window to close: a list for each window, and a heap of the windows. */
export class PendingSlices {
  /** Each entry's successor in its list. */
  private links = new Int32Array(64);
  private readonly lists = new Map<number, List>();
  private readonly heap: number[] = [];

  add(entry: number, window: number): void {
    if (entry >= this.links.length) this.links = resized(this.links, Math.ceil(1.5 * entry));
    this.links[entry] = END_OF_LIST;
    const list = this.lists.get(window);
    if (list === undefined) {
      this.lists.set(window, { head: entry, tail: entry });
      this.pushWindow(window);
    } else {
      this.links[list.tail] = entry;
      list.tail = entry;
    }
  }

  /** Infinity if no entry waits. */
  get earliest(): number {
    return this.heap.length > 0 ? this.heap[0] : Infinity;
  }

  /** Removes the earliest window's list, and returns its first entry. */
  takeEarliest(): number {
    const window = this.popWindow();
    const { head } = this.lists.get(window) as List;
    this.lists.delete(window);
    return head;
  }

  after(entry: number): number {
    return this.links[entry];
  }

  private pushWindow(window: number): void {
    const { heap } = this;
    let at = heap.length;
    for (; at > 0 && heap[(at - 1) >> 1] > window; at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
    heap[at] = window;
  }

  private popWindow(): number {
    const { heap } = this;
    const least = heap[0];
    const moved = heap.pop() as number;
    let at = 0;
    for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
      if (child + 1 < heap.length && heap[child + 1] < heap[child]) child++;
      if (heap[child] >= moved) break;
      heap[at] = heap[child];
    }
    if (heap.length > 0) heap[at] = moved;
    return least;
  }
}
