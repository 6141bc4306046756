/**
 * Judges each row against its own timeline's watermark.
 *
 * Invariants:
 * 1. `Turns.take` gives the timelines as a single reader would have left them just before this batch,
 *    so a verdict depends on neither threads nor batch sizes.
 * 2. The verdict is taken before the row itself moves the watermark, and travels with the row.
 *    The rows of one append, which is never split between pieces, share a verdict. A stream's history is never late.
 * 3. A row moves the watermark no further than its arrival, and not at all if it is far ahead of that.
 * 4. A row that another job has judged, and written to a topic, keeps that verdict. Its writer's watermark moves the timeline.
 */

import type { Batch } from "../data/batch.ts";
import { MINUTE } from "../data/calendar.ts";
import { Column } from "../data/column.ts";
import { withRoom } from "../data/heap.ts";
import { FLOAT_TAG, NULL_TAG, TIME_TAG } from "../data/tags.ts";
import type { Ref } from "../plan/expr.ts";
import type { ClockSpec } from "../plan/nodes.ts";
import { type Clock, indexOf, type TimePolicy } from "../plan/nodes.ts";
import type { Host, Operator } from "./operator.ts";
import { RowSelection } from "./row-selection.ts";

import { LEADING_TIMELINE, SOLE_TIMELINE, type Timelines, timelineId } from "./timelines.ts";

export const FURTHEST_AHEAD_MS = 5 * MINUTE;

/** A time policy, at work on batches whose rows have each been given the place of their timeline's watermark. */
export class Judge {
  /** For each row of the batch. The caller fills it. */
  places = new Int32Array(0);
  /** While set, no row is late unless a delay was declared. */
  isHistory = false;
  private readonly spec: Omit<ClockSpec, "partition">;
  private readonly inputs: readonly Ref[];
  private readonly host: Host;
  private readonly verdicts = new Column();
  private readonly selection = new RowSelection();
  private readonly outputs: readonly (number | Column)[];
  /** By place, the append that its last row was in, and its watermark before that. */
  private readonly appends: number[] = [];
  private readonly beforeAppend: number[] = [];
  private kept = 0;

  constructor(spec: Judge["spec"], inputs: readonly Ref[], host: Host) {
    this.spec = spec;
    this.inputs = inputs;
    this.host = host;
    this.outputs = [...inputs.map((_, i) => i), this.verdicts];
  }

  prepare({ length }: Batch): void {
    this.places = withRoom(this.places, length);
    this.verdicts.reserve(length);
    this.verdicts.tags.fill(this.spec.policy.kind === "delay" ? FLOAT_TAG : TIME_TAG, 0, length);
    this.selection.reserve(length);
    this.kept = this.spec.policy.kind === "delay" || this.spec.isFloor ? length : 0;
  }

  forget(place: number): void {
    this.appends[place] = NaN;
  }

  /** A batch may be judged in several runs of rows, in order. */
  judge(batch: Batch, state: Float64Array, from = 0, to = batch.length): void {
    const { policy, isFloor } = this.spec;
    if (policy.kind === "delay") this.follow(batch, state, policy, from, to);
    else if (isFloor) this.followArrivals(batch, state, policy.lateArrivalMs);
    else this.enforce(batch, state, policy, from, to);
  }

  /** The rows that are kept, with their verdicts. */
  result(batch: Batch): Batch {
    return this.selection.apply(batch, this.kept, this.outputs);
  }

  private columnOf({ columns }: Batch, ref: Ref | undefined): Column | undefined {
    return ref && columns[indexOf(this.inputs, ref)];
  }

  private follow(
    batch: Batch,
    state: Float64Array,
    { delayMs, isDeclared }: TimePolicy & { kind: "delay" },
    from: number,
    to: number,
  ): void {
    const { places, spec, beforeAppend } = this;
    const [appends, arrivals] = [this.columnOf(batch, spec.append)?.numbers, this.columnOf(batch, spec.arrival)];
    const times = (this.columnOf(batch, spec.time) as Column).numbers;
    const verdicts = this.verdicts.numbers;
    const now = this.host.now();
    const { time: ownTime, verdict, closing } = spec.written ?? {};
    const [writtenTimes, writtenVerdicts, closings] = [ownTime, verdict, closing].map(
      (ref) => this.columnOf(batch, ref)?.numbers,
    );
    let futureCount = 0;
    for (let row = from; row < to; row++) {
      const place = places[row];
      const time = times[row];
      const arrival = arrivals === undefined || arrivals.tags[row] === NULL_TAG ? now : arrivals.numbers[row];
      const watermark = state[place];
      const isJudged = closings !== undefined && closings[row] < Infinity && writtenTimes?.[row] === time;
      if (!isDeclared && (this.isHistory || (appends !== undefined && appends[row] < 0))) verdicts[row] = -Infinity;
      else if (isJudged) verdicts[row] = Math.max(watermark, (writtenVerdicts as Float64Array)[row] - delayMs);
      else if (appends === undefined || closings !== undefined) verdicts[row] = watermark;
      else {
        if (appends[row] !== this.appends[place])
          [this.appends[place], beforeAppend[place]] = [appends[row], watermark];
        verdicts[row] = beforeAppend[place];
      }
      if (isJudged) state[place] = Math.max(watermark, Math.min(closings[row], now) - delayMs);
      if (time > arrival + FURTHEST_AHEAD_MS) futureCount++;
      else if (!isJudged && time - delayMs > watermark)
        state[place] = Math.max(watermark, Math.min(time, arrival) - delayMs);
    }
    if (futureCount > 0 && !spec.isFloor) this.host.count("future", futureCount);
  }

  /** No later row of any key will have a time below this. */
  private followArrivals(batch: Batch, state: Float64Array, lateArrivalMs: number): void {
    const arrivals = this.columnOf(batch, this.spec.arrival);
    for (let row = 0; arrivals !== undefined && row < batch.length; row++) {
      if (arrivals.tags[row] !== NULL_TAG)
        state[this.places[row]] = Math.max(state[this.places[row]], arrivals.numbers[row] - lateArrivalMs);
    }
  }

  /** ASA's policies. */
  private enforce(
    batch: Batch,
    state: Float64Array,
    { disorderMs, lateArrivalMs, adjusts }: TimePolicy & { kind: "tolerances" },
    from: number,
    to: number,
  ): void {
    const arrivals = this.columnOf(batch, this.spec.arrival);
    const times = (this.columnOf(batch, this.spec.time) as Column).numbers;
    const now = this.host.now();
    for (let row = from; row < to; row++) {
      const place = this.places[row];
      const time = times[row];
      // Without an arrival time, a row is neither early nor a late arrival.
      const arrival = arrivals === undefined || arrivals.tags[row] === NULL_TAG ? NaN : arrivals.numbers[row];
      const earliest = Number.isNaN(arrival) ? -Infinity : arrival - lateArrivalMs;
      let reason: string | undefined;
      if (time > arrival + FURTHEST_AHEAD_MS) reason = "its time is over 5 minutes after its arrival";
      else if (!adjusts && time < earliest) reason = "it arrived later than late_arrival_tolerance allows";
      else if (!adjusts && time < state[place])
        reason = "it is further out of order than out_of_order_tolerance allows";
      if (reason !== undefined) {
        this.host.late(batch, row, { reason, time, watermark: state[place] }, this.inputs);
        continue;
      }
      const adjusted = Math.max(time, earliest, state[place]);
      if (Number.isNaN(arrival) && time > now + FURTHEST_AHEAD_MS) this.host.count("future", 1);
      else state[place] = Math.max(state[place], adjusted - disorderMs);
      this.verdicts.numbers[this.kept] = adjusted;
      this.selection.rows[this.kept++] = row;
    }
  }
}

export interface Turns {
  /** Runs `judge` on the timelines of the current piece's file, after every earlier piece of that file. With `keepsTurn`, it will again. */
  take(judge: (timelines: Timelines) => void, keepsTurn: boolean): void;
  /** The least watermark of all the clock's timelines, as of the current round. */
  watermark(): number;
}

export function clockOperator(node: Clock, next: Operator, host: Host, turns: Turns): Operator {
  const judge = new Judge(node, node.input.columns, host);
  const place = (batch: Batch, timelines: Timelines): void => {
    const { places } = judge;
    const partitions = node.partition && batch.columns[indexOf(node.input.columns, node.partition)];
    if (node.isFloor && node.policy.kind === "delay") {
      timelines.placeOf(SOLE_TIMELINE);
      places.fill(timelines.placeOf(LEADING_TIMELINE), 0, batch.length);
    } else if (partitions === undefined) places.fill(timelines.placeOf(SOLE_TIMELINE), 0, batch.length);
    else for (let row = 0; row < batch.length; row++) places[row] = timelines.placeOf(timelineId(partitions, row));
  };
  return {
    push(batch) {
      judge.prepare(batch);
      turns.take((timelines) => {
        place(batch, timelines);
        judge.judge(batch, timelines.state);
      }, batch.hasMore === true);
      next.push(judge.result(batch));
    },
    advance: (_, pulse) => next.advance(turns.watermark(), pulse),
  };
}
