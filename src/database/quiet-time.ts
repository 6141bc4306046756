/** Moves a timeline on while no rows come: with the database's clock, or after an `EMIT TIMEOUT`. */

import { TopicSource } from "../connectors/kafka/topic-source.ts";
import type { SteppedSource } from "../connectors/stepped-source.ts";
import { StreamSource } from "../connectors/streams/stream-source.ts";
import { toPrecision } from "../data/calendar.ts";
import { type WindowGrid, windowGrid } from "../data/windows.ts";
import { FURTHEST_AHEAD_MS } from "../operators/clock.ts";
import type { Node } from "../plan/nodes.ts";
import { aggregationOf, type Clock, nodesOf, nodesUnder, type Plan } from "../plan/nodes.ts";
import { closerFor, closingOf } from "../plan/stateful-nodes.ts";
import type { Feed } from "./feeds.ts";

function closerOf(node: Node): ((time: number) => number) | undefined {
  if (node.kind === "finalAggregate") return node.window && closerFor(node.window.spec);
  return node.kind === "stateful" && node.spec.kind === "windows" ? closerFor(closingOf(node.spec.shape)) : undefined;
}

/** How much later a row's time can be after this node, and how far the node holds the watermark back. */
function lagOf(node: Node): [laterMs: number, heldMs: number] {
  const range = node.kind === "stateful" && node.spec.kind === "join" ? node.spec.range : undefined;
  if (range) return [Math.max(-range.low, range.high, 0), range.graceMs];
  return [0, node.kind === "hold" && Number.isFinite(node.ms) ? node.ms : 0];
}

/** How long a row that another node has timed may take to reach its topic. */
const TRANSIT_MS = 2000;

export class QuietTime {
  readonly feed: Feed;
  readonly timeLabel: string;
  readonly source: SteppedSource;
  /** The first one that its rows reach. */
  private readonly aggregate: object | undefined;
  private readonly delayMs: number;
  private readonly timeoutMs: number;
  private readonly isStreamTime: boolean;
  /** It is the time of processing, or that of collected events. */
  private readonly isClockTime: boolean;
  private readonly precision: number;
  /** Of the windows that the clock closes, innermost first. */
  private readonly closings: readonly ((time: number) => number)[];
  private readonly grids: readonly WindowGrid[];
  /** Whether operators that say for themselves what they wait for go by this clock, and whether rows have come to them. */
  private readonly hasWaiters: boolean;
  private isAwake = false;
  /** The watermarks at which the innermost windows that have rows, and all such windows, are closed. */
  private innerUntil = -Infinity;
  private allUntil = -Infinity;
  /** The same for rows from a clock that runs a little fast, whose windows a timeout closes once they are past. */
  private aheadUntil = -Infinity;
  private lastRowAt = Infinity;

  constructor(plan: Plan, clock: Clock, source: SteppedSource, feed: Feed) {
    const above = nodesOf(plan).filter((node) => nodesUnder(node).includes(clock));
    const aggregates = above.flatMap((node) => aggregationOf(node) ?? []);
    this.source = source;
    this.feed = feed;
    this.delayMs = clock.policy.kind === "delay" ? clock.policy.delayMs : clock.policy.disorderMs;
    this.timeoutMs = Math.min(...aggregates.map(({ timeoutMs }) => timeoutMs ?? Infinity));
    this.isStreamTime = plan.inputs[source.input].read?.holders.get(clock.time.id) === "time";
    this.timeLabel = clock.time.label;
    this.aggregate = aggregates[0];
    this.isClockTime = Boolean(
      clock.isProcessingTime || plan.inputs[source.input].read?.clockTimes?.includes(clock.time.id),
    );
    this.precision = Math.min(3, clock.time.type.precision ?? 3);
    let lag = [0, 0];
    this.closings = above.flatMap((node) => {
      const [close, [laterMs, heldMs]] = [closerOf(node), lag];
      lag = close ? [0, 0] : lagOf(node).map((ms, i) => ms + lag[i]);
      return close ? (time: number) => close(time + laterMs) + heldMs : [];
    });
    this.grids = above.flatMap((node) =>
      node.kind === "finalAggregate" && node.window ? windowGrid(node.window.spec) : [],
    );
    this.hasWaiters = above.some(({ kind }) => kind === "stateful");
  }

  /** Arrival-timed rows come in order, so time can follow the clock until a row brings a time of its own. */
  get followsClock(): boolean {
    const { stream, isArrivalTimed } = this.feed;
    if (this.source instanceof TopicSource)
      return this.isClockTime || (this.isStreamTime && isArrivalTimed === true && !this.source.hasOwnTimes);
    return (
      this.isClockTime ||
      (this.isStreamTime && stream?.definition.profile.isArrivalTimed === true && !stream.log.hasOwnTimes)
    );
  }

  private get earliestPendingArrival(): number {
    return this.feed.stream?.log.earliestPendingArrival ?? Infinity;
  }

  private get transitMs(): number {
    return this.source instanceof TopicSource && !this.isClockTime ? TRANSIT_MS : 0;
  }

  /** Rows have come to `other`. The windows of a UNION wait for all of its timelines, so quiet ones must move too. */
  noteRows(other: QuietTime, watermark: number, now: number): void {
    const isShared = other.aggregate === this.aggregate && (other.followsClock || this.timeoutMs < Infinity);
    this.isAwake ||= this.hasWaiters && other.followsClock;
    if (other !== this && !isShared) return;
    this.lastRowAt = now;
    let time = watermark + other.delayMs;
    const greatestTime = other.source instanceof StreamSource ? other.source.greatestTime : -Infinity;
    if (
      other.isStreamTime &&
      this.closings.length > 0 &&
      greatestTime > time &&
      greatestTime <= now + FURTHEST_AHEAD_MS
    )
      this.aheadUntil = Math.max(this.aheadUntil, this.closings[0](greatestTime));
    if (!Number.isFinite(time)) return;
    for (const [i, closing] of this.closings.entries()) {
      time = closing(time);
      if (i === 0) this.innerUntil = Math.max(this.innerUntil, time);
      if (other.followsClock) this.allUntil = Math.max(this.allUntil, time);
    }
  }

  private timeoutAt(watermark: number): number {
    const quietAt = this.lastRowAt + this.timeoutMs;
    if (watermark < this.innerUntil) return quietAt;
    return watermark < this.aheadUntil ? Math.max(quietAt, this.aheadUntil) : Infinity;
  }

  /** When the watermark can next be raised to some effect. Rows that are on their way wake the job by themselves. */
  dueAt(watermark: number, awaitedMs: number): number {
    if (this.source.backlog > 0) return Infinity;
    const closeAfter = (grid: WindowGrid) =>
      watermark === -Infinity ? watermark : grid.closesAt(grid.first(watermark));
    const awaited = !this.isAwake ? Infinity : watermark === -Infinity ? watermark : watermark + Math.max(1, awaitedMs);
    const nextClose =
      Math.min(awaited, ...(watermark < this.allUntil ? this.grids.map(closeAfter) : [])) + this.delayMs;
    const tick = 10 ** (3 - this.precision);
    const byClock = Math.ceil(nextClose / tick) * tick;
    return Math.min(
      this.timeoutAt(watermark),
      this.followsClock && this.earliestPendingArrival >= byClock ? byClock + this.transitMs : Infinity,
    );
  }

  /** The watermark that the timeline may have by now. `isTimeout` says that later rows can be late for it. */
  raised(watermark: number, awaitedMs: number, now: number): { watermark: number; isTimeout: boolean } {
    // A join frees its state only as the quieter side's time moves, so that moves with every step.
    const keepsUp = this.isAwake && this.followsClock && this.source.backlog === 0;
    if (!keepsUp && this.dueAt(watermark, awaitedMs) > now) return { watermark, isTimeout: false };
    if (this.timeoutAt(watermark) <= now)
      return { watermark: watermark < this.innerUntil ? this.innerUntil : this.aheadUntil, isTimeout: true };
    const safe = toPrecision(Math.min(now - this.transitMs, this.earliestPendingArrival), this.precision);
    return { watermark: safe - this.delayMs, isTimeout: false };
  }
}
