/**
 * Judges each row against its own timeline's watermark.
 *
 * Invariants:
 * 1. `Turns.take` gives the timelines as a single reader would have left them just before this batch,
 *    so a verdict depends on neither threads nor batch sizes.
 * 2. The verdict is taken before the row itself moves the watermark, and travels with the row.
 *    The rows of one append, which is never split between batches, share a verdict. A stream's history is never late.
 * 3. A row moves the watermark no further than its arrival, and not at all if it is far ahead of that.
 */

import type { Batch } from "../data/batch.ts";
import { MINUTE } from "../data/calendar.ts";
import { Column } from "../data/column.ts";
import { FLOAT_TAG, NULL_TAG, TIME_TAG } from "../data/tags.ts";
import { type Clock, indexOf, type TimePolicy } from "../plan/nodes.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import { RowSelection } from "./row-selection.ts";
import { SOLE_TIMELINE, type Timelines, timelineId } from "./timelines.ts";

export const FURTHEST_AHEAD_MS = 5 * MINUTE;

export interface Turns {
  /** Runs `judge` on the timelines of the current piece's file, after every earlier piece of that file. */
  take(judge: (timelines: Timelines) => void): void;
  /** The least watermark of all the clock's timelines, as of the current round. */
  watermark(): number;
}

export class ClockOperator implements Operator {
  private readonly node: Clock;
  private readonly next: Operator;
  private readonly host: Host;
  private readonly turns: Turns;
  private readonly verdicts = new Column();
  private readonly selection = new RowSelection();
  private readonly outputs: readonly (number | Column)[];

  constructor(node: Clock, next: Operator, host: Host, turns: Turns) {
    this.node = node;
    this.next = next;
    this.host = host;
    this.turns = turns;
    this.outputs = [...node.input.columns.map((_, i) => i), this.verdicts];
  }

  push(batch: Batch): void {
    const { policy } = this.node;
    let count = batch.length;
    this.verdicts.reserve(count);
    this.verdicts.tags.fill(policy.kind === "delay" ? FLOAT_TAG : TIME_TAG, 0, count);
    this.selection.reserve(count);
    this.turns.take((timelines) => {
      if (policy.kind === "delay") this.follow(batch, timelines, policy);
      else count = this.enforce(batch, timelines, policy);
    });
    this.next.push(this.selection.apply(batch, count, this.outputs));
  }

  advance(_: number, pulse: Pulse): void {
    this.next.advance(this.turns.watermark(), pulse);
  }

  private columnsOf({ columns }: Batch): {
    times: Float64Array;
    arrivals: Column | undefined;
    partitions: Column | undefined;
  } {
    const { input, time, arrival, partition } = this.node;
    return {
      times: columns[indexOf(input.columns, time)].numbers,
      arrivals: arrival && columns[indexOf(input.columns, arrival)],
      partitions: partition && columns[indexOf(input.columns, partition)],
    };
  }

  private follow(batch: Batch, timelines: Timelines, { delayMs, isDeclared }: TimePolicy & { kind: "delay" }): void {
    const appends = this.node.append && batch.columns[indexOf(this.node.input.columns, this.node.append)].numbers;
    const { times, arrivals, partitions } = this.columnsOf(batch);
    const { state } = timelines;
    const verdicts = this.verdicts.numbers;
    const now = this.host.now();
    let place = partitions ? 0 : timelines.placeOf(SOLE_TIMELINE);
    let futureCount = 0;
    for (let row = 0; row < batch.length; row++) {
      if (partitions !== undefined) place = timelines.placeOf(timelineId(partitions, row));
      const time = times[row];
      const arrival = arrivals === undefined || arrivals.tags[row] === NULL_TAG ? now : arrivals.numbers[row];
      const watermark = state[place];
      if (appends === undefined) verdicts[row] = watermark;
      else if (appends[row] < 0 && !isDeclared) verdicts[row] = -Infinity;
      else verdicts[row] = row > 0 && appends[row] === appends[row - 1] ? verdicts[row - 1] : watermark;
      if (time > arrival + FURTHEST_AHEAD_MS) futureCount++;
      else if (time - delayMs > watermark) state[place] = Math.max(watermark, Math.min(time, arrival) - delayMs);
    }
    if (futureCount > 0) this.host.future(futureCount);
  }

  /** ASA's policies. Returns the number of rows kept. */
  private enforce(
    batch: Batch,
    timelines: Timelines,
    { disorderMs, lateArrivalMs, adjusts }: TimePolicy & { kind: "tolerances" },
  ): number {
    const { times, arrivals, partitions } = this.columnsOf(batch);
    const { state } = timelines;
    const now = this.host.now();
    let count = 0;
    for (let row = 0; row < batch.length; row++) {
      const place = timelines.placeOf(partitions ? timelineId(partitions, row) : SOLE_TIMELINE);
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
        this.host.late(batch, row, { reason, time, watermark: state[place] }, this.node.input.columns);
        continue;
      }
      const adjusted = Math.max(time, earliest, state[place]);
      if (Number.isNaN(arrival) && time > now + FURTHEST_AHEAD_MS) this.host.future(1);
      else state[place] = Math.max(state[place], adjusted - disorderMs);
      this.verdicts.numbers[count] = adjusted;
      this.selection.rows[count++] = row;
    }
    return count;
  }
}
