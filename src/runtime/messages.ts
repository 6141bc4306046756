/** What the threads of a job send each other. */

import type { ErrorDetails } from "../data/errors.ts";
import type { PackedBatch } from "../data/packing.ts";
import type { Pulse } from "../operators/operator.ts";
import type { Load } from "../operators/shard-load.ts";
import type { Plan } from "../plan/nodes.ts";
import type { ArchiveAdditions, Manifest } from "../storage/lane-archive.ts";
import type { Incident, Piece } from "./interfaces.ts";
import type { SharedLayout } from "./shared-state.ts";

/** The state of one operator, filed by the shard of the exchange before it. */
export interface SavedState {
  progress: number;
  readonly shards: Map<number, PackedBatch[]>;
}

export interface JobSpec {
  readonly plan: Plan;
  readonly laneCount: number;
  readonly shared: SharedLayout;
  /** Each part's input. */
  readonly partInputs: readonly number[];
  /** Whether every late row is wanted, and not only their number and the first few. */
  readonly keepsLateRows: boolean;
  /** Whether filtered rows and the load of shards are counted. */
  readonly isWatched: boolean;
  /** By the index of the operator's node. */
  readonly restored: ReadonlyMap<number, SavedState> | undefined;
}

/** From the coordinator to every lane. The watermarks hold once the round's pieces are read. */
export interface Round {
  readonly number: number;
  readonly pieces: readonly Piece[];
  readonly endedInputs: readonly boolean[];
  readonly inputWatermarks: readonly number[];
  readonly clockWatermarks: readonly number[];
  readonly arrivedBefore: number;
  readonly manifest: Manifest | undefined;
  readonly pulse: Pulse;
}

/** From one lane to another: all that it has for an exchange in a round. */
export interface Parcel {
  readonly exchange: number;
  readonly from: number;
  readonly batches: readonly PackedBatch[];
  readonly watermark: number;
  readonly pulse: Pulse;
}

/** Encoded rows of one shard of an output. `runs` has pairs of a rank in the output's order and an end in `bytes`. */
export interface Chunk {
  readonly output: number;
  readonly shard: number;
  /** Its buffer is to be given back. */
  readonly bytes: Uint8Array;
  readonly runs: readonly number[];
}

export interface Counts {
  read: number;
  written: number;
  late: number;
  future: number;
  filtered: number;
  corrected: number;
  archivable: number;
}

export const noCounts = (): Counts => ({
  read: 0,
  written: 0,
  late: 0,
  future: 0,
  filtered: 0,
  corrected: 0,
  archivable: 0,
});

export function addCounts(total: Counts, more: Counts): void {
  for (const name in more) total[name as keyof Counts] += more[name as keyof Counts];
}

/** From a lane to the coordinator, when all its operators have finished a round. */
export interface Report {
  readonly round: number;
  readonly counts: Counts;
  readonly chunks: Chunk[];
  /** The rows of outputs that have no encoder, each batch with its rank in the order. */
  readonly batches: { readonly rank: number; readonly batch: PackedBatch }[];
  readonly rejected: Incident[];
  readonly late: Incident[];
  /** The least watermark of a part's timelines in one slot, after a piece. */
  readonly marks: { readonly slot: number; readonly watermark: number }[];
  readonly outputWatermarks: number[];
  readonly saved: Map<number, SavedState>;
  archived?: ArchiveAdditions | undefined;
  /** By the index of the exchange's node. */
  loads: (readonly [number, Load])[];
  needsRound: boolean;
  satisfiedAt: number;
  /** How much further the watermark must move for an operator to have something to do. */
  awaitedMs: number;
  /** When an operator's next timer is due. */
  wakeAt: number;
  /** The share of its limit that the lane's JavaScript heap has reached. */
  heapShare: number;
  stateBytes: number;
  /** How long the lane has worked on the round. */
  busyMs: number;
}

export type LaneMessage = { readonly round: Round } | { readonly parcel: Parcel };

export type CoordinatorMessage = { readonly report: Report } | { readonly failure: ErrorDetails | Error };
