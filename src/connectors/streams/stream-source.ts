/**
 * The coordinator's side of reading one stream. History and live rows are one log read at one position,
 * so the hand-over between them can have no gap and no duplicate.
 */

import type { Interval } from "../../data/calendar.ts";
import { fail } from "../../data/errors.ts";
import type { Offer } from "../../runtime/interfaces.ts";
import type { Log, TimeRange } from "../../storage/log.ts";
import { ALL_TIME } from "../../storage/log.ts";
import type { Extent, Segment } from "../../storage/segment.ts";
import type { SourceRange, SteppedSource } from "../stepped-source.ts";
import { expiryAt, type StreamPayload } from "./stream-reader.ts";

/** What a read covers. It is settled when the query starts, and kept in a view's checkpoints. */
export interface ReadRange extends SourceRange {
  /** Rows before this position were there already. */
  readonly historyEnd: number;
  /** Infinity for a live read. */
  readonly end: number;
  /** Frames of the history that have no time in this range are passed over. */
  readonly times: TimeRange;
  /** The least time of a row of the history, and of a later one. */
  readonly historyMinTime: number;
  readonly minTime: number;
}

export interface Readable {
  readonly name: string;
  readonly log: Log;
  readonly ttl: Interval | undefined;
  /** Rows before this position have been removed to keep the stream within its size. */
  readonly trimmedBefore: number;
  readonly signColumn: number | undefined;
}

export class StreamSource implements SteppedSource {
  readonly input: number;
  readonly timelineIds = [];
  readonly stream: Readable;
  position: number;
  /** Of the frames last read. */
  greatestTime = -Infinity;
  /** If so, a row that had outlived the TTL when it came is read all the same, as it may correct a result. */
  readsExpired = false;
  protected readonly range: ReadRange;
  protected readonly pieceRows: number;
  protected limit = 0;
  protected rowsLeft = 0;
  private stopsAtAppends = false;

  constructor(input: number, stream: Readable, range: ReadRange, pieceRows: number) {
    this.pieceRows = pieceRows;
    this.input = input;
    this.stream = stream;
    this.range = range;
    this.position = range.position;
  }

  get holdsTime(): boolean {
    return this.position < this.range.historyEnd && this.range.end === Infinity;
  }

  /** The position after the last row that there is. */
  protected get available(): number {
    return this.stream.log.end;
  }

  get isEndless(): boolean {
    return this.range.end === Infinity;
  }

  get firstUnreadArrival(): number {
    const { log } = this.stream;
    return log.appendAt(this.position)?.[1] ?? log.earliestPendingArrival;
  }

  get dueAt(): number {
    return Infinity;
  }

  get backlog(): number {
    return Math.max(0, Math.min(this.available, this.range.end) - this.position);
  }

  wantedRows(enough: number): number {
    let [rows, from] = [0, this.position];
    while (this.backlog >= enough && rows < enough) {
      const found = this.stream.log.extentFrom(from, this.position + this.backlog, enough, this.range.times);
      if (found === undefined) break;
      [rows, from] = [rows + found.extent.rows, found.extent.end];
    }
    return rows;
  }

  get rest(): ReadRange {
    return { ...this.range, position: this.position };
  }

  allow(rows: number, limit: number, stopsAtAppends: boolean): void {
    const { position, range } = this;
    this.rowsLeft = rows;
    this.limit = Math.min(limit, this.available, range.end, position < range.historyEnd ? range.historyEnd : Infinity);
    this.stopsAtAppends = stopsAtAppends && position >= range.historyEnd;
  }

  open(): void {}

  next(): Offer | undefined {
    const { stream, range, position: from } = this;
    if (from >= range.end) return this.offer(undefined, from);
    if (this.rowsLeft <= 0 || from >= this.limit) return undefined;
    const isHistory = from < range.historyEnd;
    if (from < stream.trimmedBefore) {
      fail(
        "fell_behind",
        `rows of ${stream.name} that this query had not read were removed to keep the stream within its size`,
        undefined,
        "read faster, or raise retention_bytes",
      );
    }
    const found = stream.log.extentFrom(
      from,
      this.limit,
      this.stopsAtAppends ? 0 : this.pieceRows,
      isHistory ? range.times : ALL_TIME,
    );
    this.position = Math.min(this.limit, found?.extent.end ?? Infinity);
    if (found === undefined) return this.position >= range.end ? this.offer(undefined, from) : undefined;
    if (this.stopsAtAppends) this.position = Math.min(this.position, stream.log.appendAt(from)?.[0] ?? Infinity);
    this.greatestTime = found.extent.maxTime;
    this.rowsLeft = this.stopsAtAppends ? 0 : this.rowsLeft - found.extent.rows;
    return this.offer(found, from);
  }

  private offer(found: { segment: Segment; extent: Extent } | undefined, from: number): Offer {
    const { stream, range } = this;
    const { log } = stream;
    const isHistory = from < range.historyEnd;
    const ttl = this.readsExpired && !isHistory ? undefined : stream.ttl;
    const { offset = 0, nextOffset = 0, minTime: least = Infinity } = found?.extent ?? {};
    const minTime = isHistory ? range.historyMinTime : range.minTime;
    const age = least < Math.max(minTime, expiryAt(log.lastArrival, ttl)) ? { minTime, ttl } : undefined;
    const payload: StreamPayload = {
      segment: found?.segment.name ?? "",
      salt: log.identity.salt,
      offset,
      nextOffset,
      from,
      to: this.position,
      isHistory,
      signColumn: stream.signColumn,
      age,
    };
    // Sizes are given in rows' worth of a usual piece, so that a round has as many pieces as it would of a file.
    const bytes = Math.max(((found?.extent.rows ?? 0) / this.pieceRows) * 2 ** 20, (nextOffset - offset) / 8);
    return { payload, bytes, isLast: this.position >= range.end, release: found?.segment.hold() };
  }
}
