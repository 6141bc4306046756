import type { Source } from "../runtime/interfaces.ts";

/** Where a read goes on from. It is plain data, which checkpoints keep. */
export interface SourceRange {
  readonly position: number;
}

/** A source that is read in steps, between which its job runs timers and takes checkpoints. */
export interface SteppedSource extends Source {
  /** It rises as rows are read. */
  readonly position: number;
  /** About how many rows are there and not yet read. It is above 0 unless it is certain that none is. */
  readonly backlog: number;
  readonly isEndless: boolean;
  /** Whether a service has rows left that were there when the read began. */
  readonly hasHistory?: boolean;
  readonly rest: SourceRange;
  /** When a step is due although nothing has woken the job. */
  readonly dueAt: number;
  /** No row that is still to be read arrived before this. */
  readonly firstUnreadArrival: number;
  /** Why its service cannot be read for now. */
  readonly trouble?: string | undefined;
  /** How many rows of the backlog it will read, counted as far as `enough`. */
  wantedRows(enough: number): number;
  /** Lets it go on for about this many rows, and never past `limit`. With `stopsAtAppends`, for one live append at most. */
  allow(rows: number, limit: number, stopsAtAppends: boolean): void;
  close?(): void;
}
