import type { Batch } from "../data/batch.ts";
import type { Ref } from "../plan/expr.ts";
import type { Archive } from "./archive.ts";
import type { LookupTable } from "./lookup-table.ts";

/**
 * What a round is for, besides its rows: a timer has fired, an append is complete, state is to be saved,
 * every stream has been read to one point of the commit order, the keyed streams' histories have been read,
 * or a corrected view is to give the windows that are still open.
 */
export type Pulse = "none" | "tick" | "append" | "checkpoint" | "step" | "loaded" | "flush";

/**
 * One step of a query on one thread. It is synchronous, and knows nothing of threads or files.
 *
 * Invariants:
 * 1. `advance` is called once in every round, with a watermark that never falls. Infinity ends the input.
 * 2. After `advance(w)`, no row that is on time has an event time below `w`.
 * 3. An operator passes on its results before the watermark that released them.
 * 4. An operator that keeps no state pushes once for each push, even with no rows, besides batches with `hasMore`.
 */
export interface Operator {
  push(batch: Batch): void;
  advance(watermark: number, pulse: Pulse): void;
}

/**
 * An operator that keeps state across a checkpoint. It saves it as rows that have their keys where its input has,
 * so that the runtime can file them by key group and load them back at any number of threads.
 */
export interface StatefulOperator extends Operator {
  snapshot(store: StateStore): void;
  load(batch: Batch): void;
  /** Called after the last `load`. */
  restore(progress: number): void;
  /** An estimate of the memory that its state takes. */
  byteSize(): number;
}

export interface StateStore {
  saveRows(batch: Batch): void;
  /** A number that only rises. Every thread gets the greatest back. */
  saveProgress(progress: number): void;
}

export interface Lateness {
  readonly reason: string;
  readonly time: number;
  /** What the time was judged against. */
  readonly watermark: number;
}

/** What an operator can tell the runtime. */
export interface Host {
  /** `columns` names the batch's columns, for a row that has no line of its own. */
  reject(batch: Batch, row: number, reason: string, columns: readonly Ref[]): void;
  late(batch: Batch, row: number, lateness: Lateness, columns: readonly Ref[]): void;
  /**
   * `future` rows were kept although their time is well ahead of their arrival, and `corrected` ones although they
   * were late. `archivable` counts states that wait for a checkpoint to be stored.
   */
  count(what: "future" | "corrected" | "filtered" | "archivable", count: number): void;
  /** Whether `filtered` is wanted. */
  readonly countsFiltered?: boolean;
  /** Set in a corrected view. */
  readonly archive?: Archive | undefined;
  /** The operator has more results than it gives in one round, and wants another without new input. */
  needRound(): void;
  /** A LIMIT is met by the row at this position, so that later rows do not count as read. */
  satisfiedAt(position: number): void;
  /** The operator will have something to do when its watermark has moved this much further. */
  awaits(ms: number): void;
  now(): number;
  /** Every row that arrived before this time has been read. Timers go by it, so that a replay fires the same ones. */
  arrivedBefore(): number;
  /** The operator will have something to do once `arrivedBefore` has reached this time. */
  wakeAt(time: number): void;
  /** By their index in the plan. */
  readonly lookups: readonly LookupTable[];
  /** By a key clock's id, the keys whose time has moved in this round, each followed by its watermark. */
  readonly keyTimes: Batch[];
}

/** The most rows that an operator releases in one round, which bounds the results in flight. */
export const ROWS_PER_ROUND = 65_536;
