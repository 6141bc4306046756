/** What the runtime asks of connectors. */

import type { Batch } from "../data/batch.ts";
import type { Encoder } from "../formats/encoder.ts";
import type { LaneArchive } from "../storage/lane-archive.ts";

/** How far a part has been read, in numbers whose meaning is the connector's. All zeros is its start. */
export const CURSOR_LENGTH = 4;

/** Some of a part, which any thread can read. */
export interface Piece<Payload = unknown> {
  readonly part: number;
  /** Counts the part's pieces from 0. */
  readonly ticket: number;
  /** Counts the job's pieces from 1. */
  readonly number: number;
  readonly payload: Payload;
}

export interface Offer {
  readonly payload: unknown;
  readonly bytes: number;
  readonly isLast: boolean;
  /** Called when every thread is done with the piece. */
  readonly release?: (() => void) | undefined;
}

/** One ordered part of an input, such as a file, as the coordinator sees it. It hands out pieces and touches no rows. */
export interface Source {
  /** An index into the plan's inputs. */
  readonly input: number;
  /** The timelines that must be known before any window closes. */
  readonly timelineIds: readonly number[];
  /** Set if its rows have been judged already: the watermark that holds once the pieces so far are read. */
  readonly watermark?: number;
  /** While true, its timelines hold every window open. */
  readonly holdsTime?: boolean;
  /** `wake` is to be called when `next` may have something new to say. */
  open(cursor: Float64Array, wake: () => void): void;
  /** About this many bytes; undefined if there are none for now. */
  next(bytes: number): Offer | undefined;
}

export interface Place {
  /** In a topic, the offset. */
  readonly line: number;
  readonly partition?: number;
  /** The row's place in arrival order. */
  readonly position: number;
  readonly text: string;
}

export interface ReadResult {
  readonly batch: Batch;
  readonly faults: readonly (Place & { readonly reason: string })[];
  /** Where a row of the batch came from. */
  placeOf(row: number): Place;
}

/** Reads pieces on one thread. */
export interface SourceReader {
  /** If it keeps a cursor it calls `inTurn` once, which waits for the part's earlier pieces and lets it update the part's cursor. */
  read(piece: Piece, inTurn: (update: (cursor: Float64Array) => void) => void): ReadResult;
}

export interface LaneConnectors {
  readonly reader: SourceReader;
  /** Without an encoder, the output takes its rows as batches. */
  encoderFor(output: number): Encoder | undefined;
  now(): number;
  readonly archive?: LaneArchive | undefined;
}

/** Takes one output's encoded rows. */
export interface Sink {
  /** Calls `done` when it no longer needs these bytes, or any that the shard was given before them. */
  write(shard: number, bytes: Uint8Array, done?: () => void): void;
  /** Resolves when it can take more, which is how a slow reader slows the job. */
  drained(): Promise<void> | undefined;
}

/** A row that was late or rejected. One that an aggregate made has no part and no line. */
export interface Incident {
  readonly part: number | undefined;
  readonly line: number | undefined;
  readonly partition?: number | undefined;
  readonly position: number;
  readonly reason: string;
  readonly text: string;
  readonly time?: number;
  readonly watermark?: number;
}
