/** How time bounds a join, and what it means after one. */

import { timePolicy, withWatermark } from "./bind-clock.ts";
import { extentOf, inMilliseconds } from "./bind-window.ts";
import { isLive } from "./context.ts";
import type { Steps } from "./draft.ts";
import type { Expr, Ref } from "./expr.ts";
import { choose, compare, logic, orElse, refsOf, shifted } from "./expr.ts";
import type { Joining } from "./joining.ts";
import { indexOf } from "./nodes.ts";
import { awayFromSource, dropLate, flowOf } from "./placement.ts";
import type { Relation, StrayWindows } from "./relation.ts";
import { lastInstantOf, once, strayWindowsOf } from "./relation.ts";
import type { Pair } from "./stateful-nodes.ts";

const RANGE_REASON = "the rows that it could have been joined with had been freed";

export type Timed = {
  readonly times: Pair<Ref>;
  readonly low: number;
  readonly high: number;
  readonly graceMs: number;
  readonly isWindow: boolean;
};

export class JoinTiming {
  private readonly join: Joining;

  constructor(join: Joining) {
    this.join = join;
  }

  /** Set if the keys equate the sides' windows. */
  windowKeys(): { low: number; ends: Pair<Expr>; implied: Pair<Expr>[] } | undefined {
    const windows = this.join.sides.map(({ relation: { closed, windowing, isRunning } }) => {
      if (windowing?.shape.kind === "grid") return { ...windowing, ...extentOf(windowing.shape) };
      return closed?.isEarly || isRunning ? undefined : closed;
    });
    const [left, right] = windows;
    if (left === undefined || right === undefined) return undefined;
    const [starts, ends] = (["start", "end"] as const).map((bound) =>
      this.join.conditions.keys.filter(
        ([a, b]) =>
          a.kind === "ref" &&
          a.id === left[bound].id &&
          b.kind === "ref" &&
          this.join.lifted.get(b.id)?.id === right[bound].id,
      ),
    );
    const isFixed = left.isFixed && right.isFixed;
    const longer = ends.length > 0 ? 0 : right.longestMs - left.longestMs;
    if (ends.length === 0 && !(starts.length > 0 && (isFixed || (longer === 0 && left.longestMs < Infinity))))
      return undefined;
    const implied = [...ends, ...(isFixed && right.longestMs - left.longestMs === longer ? starts : [])];
    const [leftEnd, rightEnd] = [left, right].map(lastInstantOf);
    return { low: longer + Number(right.holdsEnd) - Number(left.holdsEnd), ends: [leftEnd, rightEnd], implied };
  }

  /** Gives each side the watermark of its time, and leaves out the rows that are late for it. */
  timeSides(times: Pair<Expr>, graceMs: number): { times: Pair<Ref>; graceMs: number } {
    const { context, kind } = this.join;
    const { span } = kind;
    const timings = this.join.sides.map((rows, side) => {
      const expr = this.join.lowered(times[side]);
      const time = inMilliseconds(rows, { expr, span }, refsOf(expr)[0].label);
      const { relation } = rows;
      const isEventTime =
        !relation.isUntimed && context.eventTimes.has(time.id) && relation.timing(span).time.id === time.id;
      if (isEventTime) return relation.timing(span);
      // After another join, a missing time is padding, which matches nothing.
      const needsNoClock =
        relation.timingOf?.(time, span) !== undefined ||
        (relation.timeline === undefined && !isLive(context, relation.inputs) && flowOf(context, relation) !== "round");
      if (timePolicy(context, relation.inputs, span) && !(kind.pick === "all" && needsNoClock))
        rows.steps.require(time, `${time.label} is missing, so the row has no place in time`);
      return withWatermark(rows, time, span);
    });
    for (const [side, timing] of timings.entries()) dropLate(this.join.sides[side], timing, RANGE_REASON, graceMs);
    return {
      times: [timings[0].time, timings[1].time],
      graceMs: timings.some(({ watermark }) => watermark) ? graceMs : 0,
    };
  }

  timed(): Timed | undefined {
    if (this.join.sides.some(({ relation }) => relation.updates)) return undefined;
    const [windows, { range }] = [this.windowKeys(), this.join.conditions];
    if (windows !== undefined) {
      // Meeting a window's one total costs a row less than being filed under a key of its own.
      if (this.join.sides.some(({ relation }) => relation.closed?.isTotal && !relation.mayRepeat))
        this.join.conditions.keepKeys(windows.implied);
      const [left, right] = this.join.sides.map((rows, side) => {
        const time = rows.steps.define(windows.ends[side], "window_end");
        dropLate(rows, { time, watermark: rows.relation.windowing?.timing.watermark }, "its window had closed");
        return time;
      });
      return { times: [left, right], low: windows.low, high: windows.low, graceMs: 0, isWindow: true };
    }
    if (range === undefined) return undefined;
    // An outer join has said that a row had no match, so it can wait for none that is behind the watermark.
    const graceMs = this.join.isOuter.includes(true) ? 0 : Math.max(-range.low, range.high);
    return { ...range, ...this.timeSides(range.times, graceMs), isWindow: false };
  }

  /** The windows of a side that is never padded. */
  strayWindows(): StrayWindows | undefined {
    const { sides, isOuter, context } = this.join;
    if (!sides.some(({ relation }) => isLive(context, relation.inputs))) return undefined;
    const [left, right] = sides.map(({ relation }, side) => (isOuter[1 - side] ? undefined : strayWindowsOf(relation)));
    if (left !== undefined || right === undefined) return left;
    const [start, end, time] = [right.start, right.end, right.time].map((ref) => this.join.lift(ref));
    return { shape: right.shape, start, end, time };
  }

  /** Which times the watermark holds for after the join. */
  timeAfter(steps: Steps, timed: Timed | undefined, followsLeft: boolean): Partial<Relation> {
    const left = this.join.sides[0].relation;
    if (followsLeft || (timed?.isWindow && !this.join.isOuter[1])) {
      const away = awayFromSource(this.join.context, left);
      return followsLeft ? away : { ...away, timingOf: undefined, isUntimed: left.closed === undefined };
    }
    const windowing = left.windowing && { ...left.windowing, absorb: undefined };
    const isLeftJudged = windowing !== undefined && isLive(this.join.context, left.inputs);
    const untimed = {
      closed: undefined,
      windowing: isLeftJudged
        ? undefined
        : windowing && { ...windowing, timing: { time: windowing.timing.time, watermark: undefined } },
    };
    if (timed === undefined || timed.isWindow) return { ...untimed, timingOf: undefined, isUntimed: true };
    const times = [timed.times[0], this.join.lift(timed.times[1])];
    const behind = [Math.max(timed.high, 0), Math.max(-timed.low, 0)];
    // A pair is timed at its later row, and a row without a match at the end of its range.
    const time = once(() => {
      const later = choose(compare(times[0], ">", times[1]), times[0], times[1]);
      let alone = orElse(shifted(times[0], behind[0]), shifted(times[1], behind[1]));
      // An earlier join may have padded the time that this one goes by.
      if (left.joined !== undefined && !left.isUntimed) alone = orElse(alone, left.time(this.join.kind.span));
      return steps.define(choose(logic("or", ...times.map((each) => logic("isNull", each))), alone, later), "time");
    });
    return {
      closed: undefined,
      windowing: undefined,
      time,
      timing: () => ({ time: time(), watermark: undefined }),
      isUntimed: false,
      timingOf: (asked) => {
        const behindMs = asked.id === time().id ? 0 : behind[indexOf(times, asked)];
        return behindMs === undefined ? undefined : { time: asked, watermark: undefined, behindMs };
      },
    };
  }
}
