/** What operators ask of the store that keeps the states of closed windows. */

/** Windows from `first` to `last`, by their numbers. */
export type WindowRun = readonly [first: number, last: number];

/** These change only at a checkpoint, so that a replay decides as the first run did. */
export interface ArchiveTerms {
  readonly seed: number;
  /** States with a slot before this may be gone. */
  readonly floor: number;
  /** Whether a row for a window that was flushed before it closed amends it at once, or when it closes. */
  readonly amendsAtOnce: boolean;
  /** By aggregate, the windows that were flushed. */
  readonly flushed: Readonly<Record<number, readonly WindowRun[]>>;
}

/** Without numbers, it says that the slot is empty again. */
export interface Archived {
  readonly slot: number;
  readonly numbers: Float64Array;
  readonly objects: readonly unknown[];
}

/** States by a key, which is two numbers, and a slot, which is a time. */
export interface Archive {
  readonly terms: ArchiveTerms;
  /** The key's state with the least slot from `from` to `to`. It is valid until the next call. */
  find(high: number, low: number, from: number, to: number): Archived | undefined;
  /** Only at a checkpoint. `find` sees it from the next round on. */
  add(high: number, low: number, state: Archived): void;
  /** Only at a checkpoint: the aggregate needs no slot before `floor` any more. */
  settle(aggregate: number, floor: number, flushed: readonly WindowRun[]): void;
}
