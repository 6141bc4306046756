/** Moves a timeline on while no rows come: with the database's clock, or after an `EMIT TIMEOUT`. */

import type { StreamSource } from "../connectors/streams/stream-source.ts";
import { toPrecision } from "../data/calendar.ts";
import { type WindowGrid, windowGrid } from "../data/windows.ts";
import { type Clock, nodesOf, nodesUnder, type Plan } from "../plan/nodes.ts";
import type { Stream } from "./stream.ts";

export class QuietTime {
  private readonly source: StreamSource;
  private readonly stream: Stream;
  private readonly delayMs: number;
  private readonly timeoutMs: number;
  private readonly isStreamTime: boolean;
  /** Of the windows that the clock closes, innermost first. */
  private readonly grids: readonly WindowGrid[];
  /** The watermarks at which the innermost windows that have rows, and all such windows, are closed. */
  private innerUntil = -Infinity;
  private allUntil = -Infinity;
  private lastRowAt = Infinity;

  constructor(plan: Plan, clock: Clock, source: StreamSource, stream: Stream) {
    const above = nodesOf(plan).filter((node) => node.kind === "finalAggregate" && nodesUnder(node).includes(clock));
    const aggregates = above.filter((node) => node.kind === "finalAggregate");
    this.source = source;
    this.stream = stream;
    this.delayMs = clock.policy.kind === "delay" ? clock.policy.delayMs : clock.policy.disorderMs;
    this.timeoutMs = Math.min(...aggregates.map(({ timeoutMs }) => timeoutMs ?? Infinity));
    this.isStreamTime = clock.time.id === plan.inputs[source.input].read?.time.id;
    this.grids = aggregates.flatMap(({ window }) => (window ? windowGrid(window.spec) : []));
  }

  /** Arrival-timed rows come in order, so time can follow the clock until a row brings a time of its own. */
  private get followsClock(): boolean {
    return this.isStreamTime && this.stream.definition.isArrivalTimed && !this.stream.log.hasOwnTimes;
  }

  noteRows(watermark: number, now: number): void {
    this.lastRowAt = now;
    let time = watermark + this.delayMs;
    if (!Number.isFinite(time)) return;
    for (const [i, grid] of this.grids.entries()) {
      time = grid.closesAt(grid.last(time));
      if (i === 0) this.innerUntil = Math.max(this.innerUntil, time);
      this.allUntil = Math.max(this.allUntil, time);
    }
  }

  private timeoutAt(watermark: number): number {
    return watermark < this.innerUntil ? this.lastRowAt + this.timeoutMs : Infinity;
  }

  /** When the watermark can next be raised to some effect. Rows that are on their way wake the job by themselves. */
  dueAt(watermark: number): number {
    const { log } = this.stream;
    if (watermark >= this.allUntil || this.source.backlog > 0) return Infinity;
    const nextClose = Math.min(...this.grids.map((grid) => grid.closesAt(grid.first(watermark)))) + this.delayMs;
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
    if (this.timeoutAt(watermark) <= now) return { watermark: this.innerUntil, isTimeout: true };
    const safe = toPrecision(
      Math.min(now, this.stream.log.earliestPendingArrival),
      this.stream.definition.profile.timeType.precision ?? 3,
    );
    return { watermark: safe - this.delayMs, isTimeout: false };
  }
}
