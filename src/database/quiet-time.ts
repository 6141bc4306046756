/** Moves a timeline on while no rows come: with the database's clock, or after an `EMIT TIMEOUT`. */

import type { StreamSource } from "../connectors/streams/stream-source.ts";
import { toPrecision } from "../data/calendar.ts";
import { type WindowGrid, windowGrid } from "../data/windows.ts";
import { FURTHEST_AHEAD_MS } from "../operators/clock.ts";
import { type Clock, nodesOf, nodesUnder, type Plan } from "../plan/nodes.ts";
import type { Stream } from "./stream.ts";

export class QuietTime {
  readonly stream: Stream;
  readonly timeLabel: string;
  private readonly source: StreamSource;
  /** The first one that its rows reach. */
  private readonly aggregate: object | undefined;
  private readonly delayMs: number;
  private readonly timeoutMs: number;
  private readonly isStreamTime: boolean;
  /** Of the windows that the clock closes, innermost first. */
  private readonly grids: readonly WindowGrid[];
  /** The watermarks at which the innermost windows that have rows, and all such windows, are closed. */
  private innerUntil = -Infinity;
  private allUntil = -Infinity;
  /** The same for rows from a clock that runs a little fast, whose windows a timeout closes once they are past. */
  private aheadUntil = -Infinity;
  private lastRowAt = Infinity;

  constructor(plan: Plan, clock: Clock, source: StreamSource, stream: Stream) {
    const aggregates = nodesOf(plan)
      .filter((node) => node.kind === "finalAggregate")
      .filter((node) => nodesUnder(node).includes(clock));
    this.source = source;
    this.stream = stream;
    this.delayMs = clock.policy.kind === "delay" ? clock.policy.delayMs : clock.policy.disorderMs;
    this.timeoutMs = Math.min(...aggregates.map(({ timeoutMs }) => timeoutMs ?? Infinity));
    this.isStreamTime = plan.inputs[source.input].read?.holders.get(clock.time.id) === "time";
    this.timeLabel = clock.time.label;
    this.aggregate = aggregates[0];
    this.grids = aggregates.flatMap(({ window }) => (window ? windowGrid(window.spec) : []));
  }

  /** Arrival-timed rows come in order, so time can follow the clock until a row brings a time of its own. */
  private get followsClock(): boolean {
    return this.isStreamTime && this.stream.definition.isArrivalTimed && !this.stream.log.hasOwnTimes;
  }

  /** Rows have come to `other`. The windows of a UNION wait for all of its timelines, so quiet ones must move too. */
  noteRows(other: QuietTime, watermark: number, now: number): void {
    const isShared = other.aggregate === this.aggregate && (other.followsClock || this.timeoutMs < Infinity);
    if (other !== this && !isShared) return;
    this.lastRowAt = now;
    let time = watermark + other.delayMs;
    const { greatestTime } = other.source;
    if (other.isStreamTime && this.grids.length > 0 && greatestTime > time && greatestTime <= now + FURTHEST_AHEAD_MS)
      this.aheadUntil = Math.max(this.aheadUntil, this.grids[0].closesAt(this.grids[0].last(greatestTime)));
    if (!Number.isFinite(time)) return;
    for (const [i, grid] of this.grids.entries()) {
      time = grid.closesAt(grid.last(time));
      if (i === 0) this.innerUntil = Math.max(this.innerUntil, time);
      this.allUntil = Math.max(this.allUntil, time);
    }
  }

  private timeoutAt(watermark: number): number {
    const quietAt = this.lastRowAt + this.timeoutMs;
    if (watermark < this.innerUntil) return quietAt;
    return watermark < this.aheadUntil ? Math.max(quietAt, this.aheadUntil) : Infinity;
  }

  /** When the watermark can next be raised to some effect. Rows that are on their way wake the job by themselves. */
  dueAt(watermark: number): number {
    const { log } = this.stream;
    if (this.source.backlog > 0) return Infinity;
    if (watermark >= this.allUntil) return this.timeoutAt(watermark);
    const closeAfter = (grid: WindowGrid) =>
      watermark === -Infinity ? watermark : grid.closesAt(grid.first(watermark));
    const nextClose = Math.min(...this.grids.map(closeAfter)) + this.delayMs;
    const tick = 10 ** (3 - (this.stream.definition.profile.timeType.precision ?? 3));
    const byClock = Math.ceil(nextClose / tick) * tick;
    return Math.min(
      this.timeoutAt(watermark),
      this.followsClock && log.earliestPendingArrival >= byClock ? byClock : Infinity,
    );
  }

  /** The watermark that the timeline may have by now. `isTimeout` says that later rows can be late for it. */
  raised(watermark: number, now: number): { watermark: number; isTimeout: boolean } {
    if (this.dueAt(watermark) > now) return { watermark, isTimeout: false };
    if (this.timeoutAt(watermark) <= now)
      return { watermark: watermark < this.innerUntil ? this.innerUntil : this.aheadUntil, isTimeout: true };
    const safe = toPrecision(
      Math.min(now, this.stream.log.earliestPendingArrival),
      this.stream.definition.profile.timeType.precision ?? 3,
    );
    return { watermark: safe - this.delayMs, isTimeout: false };
  }
}
