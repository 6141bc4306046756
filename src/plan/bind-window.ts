/** Timeplus's window functions, and what all windows share. */

import { DAY, type Interval, intervalMs, isMonthUnit, UNIT_MONTHS } from "../data/calendar.ts";
import { fail, type Span } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { BOOL, type DataType, EVENT_TIME } from "../data/types.ts";
import { isTumbling, type WindowSpec } from "../data/windows.ts";
import type * as ast from "../sql/ast.ts";
import { checkedInterval, textOf, zoneOf } from "./bind-arguments.ts";
import { withWatermark } from "./bind-clock.ts";
import { bindAs, locate } from "./bind-expression.ts";
import { EVENT_TIME_FIELD } from "./catalog.ts";
import type { Located } from "./coercion.ts";
import { cast, labelOf } from "./coercion.ts";
import { sessionZone } from "./context.ts";
import type { DraftStep } from "./draft.ts";
import type { Ref } from "./expr.ts";
import type { Closed } from "./relation.ts";
import { isNamed, named, type Relation, type Timing, withoutNames } from "./relation.ts";
import type { RowScope } from "./row-scope.ts";
import type { Rows, RowsScope } from "./rows.ts";
import type { WindowShape } from "./stateful-nodes.ts";

const LONGEST_MS = 1000 * 366 * DAY;

/** An upper bound, whatever the month and the zone. */
function longestMs({ count, unit }: Interval): number {
  return isMonthUnit(unit) ? count * UNIT_MONTHS[unit] * 31 * DAY : intervalMs({ count, unit });
}

export function checkedGrid(spec: WindowSpec, span: Span, order: string): WindowSpec {
  const [size, slide] = [longestMs(spec.size), longestMs(spec.slide)];
  if (![size, slide].every((ms) => Number.isInteger(ms) && ms > 0 && ms <= LONGEST_MS)) {
    fail("bad_window", "a window lasts a whole number of milliseconds, from one up to 1000 years", span);
  }
  if (isMonthUnit(spec.size.unit) !== isMonthUnit(spec.slide.unit))
    fail("bad_window", "a window cannot mix months with fixed lengths", span);
  if (slide > size)
    fail("bad_window", "these windows move on by more than their size, so rows would fall between them", span, order);
  if (size / slide > LIMITS.windowsPerRow)
    fail("bad_window", `each row would be in more than ${LIMITS.windowsPerRow} windows`, span);
  return spec;
}

export function boundType(shape: WindowShape, time: Ref): DataType {
  const zone = shape.kind === "grid" ? shape.spec.zone : time.type.zone;
  return zone === undefined || zone === "UTC" ? EVENT_TIME : { ...EVENT_TIME, zone };
}

/** How long the windows can be, and whether they all are. */
export function extentOf(shape: WindowShape): Pick<Closed, "longestMs" | "isFixed" | "holdsEnd"> {
  if (shape.kind === "sliding") return { longestMs: shape.sizeMs, isFixed: true, holdsEnd: true };
  if (shape.kind === "session") return { longestMs: 2 * shape.maxMs, isFixed: false, holdsEnd: shape.closed === "end" };
  const { size, zone, closed } = shape.spec;
  const isFixed = zone === "UTC" && !isMonthUnit(size.unit);
  return { longestMs: longestMs(size) + (zone === "UTC" ? 0 : DAY / 12), isFixed, holdsEnd: closed === "end" };
}

export function fixedMs(interval: Interval, span: Span): number {
  const ms = intervalMs(interval);
  return Number.isInteger(ms) && ms > 0 && ms <= LONGEST_MS
    ? ms
    : fail("bad_window", "this length is a whole number of milliseconds above zero, and not in months or years", span);
}

const USAGES = {
  tumble: "write tumble(source, [time,] size), as in tumble(readings, 1m)",
  hop: "write hop(source, [time,] slide, size), as in hop(readings, 10s, 1m)",
  session: "write session(source, [time,] gap [, longest] [, [opens, closes]]), as in session(clicks, 30m)",
};

export function bindWindowFunction(scope: RowScope, name: keyof typeof USAGES, table: ast.TableFunction): Relation {
  const { context } = scope;
  const { span } = table;
  const args = [...table.args];
  const timeArg = args[0]?.kind === "interval" ? undefined : args.shift();
  const zoneArg =
    name !== "session" && args.length > 0 && textOf(args[args.length - 1]) !== undefined ? args.pop() : undefined;
  const intervals = args.flatMap((arg) => (arg.kind === "interval" ? checkedInterval(arg.interval, arg.span) : []));
  const [open, close, ...extra] = args.slice(intervals.length);
  const [least, most] = { tumble: [1, 1], hop: [2, 2], session: [1, 2] }[name];
  const hasConditions = name === "session" && close !== undefined && extra.length === 0;
  if (intervals.length < least || intervals.length > most || (open !== undefined && !hasConditions))
    fail("bad_window", `these are not the arguments of ${table.name.text}`, span, USAGES[name]);

  const time = windowTime(scope, timeArg, span);
  let shape: WindowShape;
  if (name === "session") {
    const [gapMs, maxMs = Infinity] = intervals.map((interval) => fixedMs(interval, span));
    if (maxMs < gapMs) fail("bad_window", "a session's longest length is below its gap", span, USAGES.session);
    const bounds = table.bounds ?? (open && { open, close, includesOpen: true, includesClose: true });
    shape = { kind: "session", gapMs, maxMs, closed: "start", bounds: bounds && boundsIn(scope, bounds) };
  } else {
    const zone = zoneArg ? zoneOf(zoneArg) : (time.type.zone ?? sessionZone(context));
    const spec: WindowSpec = {
      slide: intervals[0],
      size: intervals[intervals.length - 1],
      closed: "start",
      offsetMs: 0,
      zone,
    };
    shape = { kind: "grid", spec: checkedGrid(spec, span, USAGES[name]) };
  }
  return withWindows(scope, shape, withWatermark(scope, time, span, true), span);
}

export function boundsIn(scope: RowsScope, bounds: ast.SessionBounds): ast.SessionBounds<Ref> {
  const [open, close] = [bounds.open, bounds.close].map((expr) => {
    const test = expr && bindAs(scope, expr, BOOL);
    return test && scope.steps.define(test, labelOf(scope.context, expr.span));
  });
  return { ...bounds, open, close };
}

function withWindows(rows: Rows, shape: WindowShape, timing: Timing, span: Span): Relation {
  const { context, steps, relation } = rows;
  const [start, end] = ["window_start", "window_end"].map((name) =>
    context.namer.ref(boundType(shape, timing.time), name),
  );
  const complain = (): never =>
    fail(
      "not_grouped",
      "a session's start and end are known only for its group",
      span,
      "GROUP BY window_start, and test them in HAVING",
    );
  const step: DraftStep =
    shape.kind === "grid"
      ? { kind: "windows", spec: shape.spec, time: timing.time, start, end }
      : { kind: "unavailable", refs: [start, end], complain };
  const repeats = shape.kind === "grid" && !isTumbling(shape.spec);
  steps.steps.push(step);
  if (!repeats) steps.optional.add(step);
  const bounds = [start, end].map((ref) => named(ref.label, ref));
  return {
    ...rows.current,
    entries: [...withoutNames(relation.entries, [start.label, end.label]), ...bounds],
    timing: () => timing,
    isUntimed: false,
    mayRepeat: relation.mayRepeat || repeats,
    windowing: { shape, timing, start, end, absorb: () => steps.optional.add(step) },
  };
}

/** Without `written`, it is the event time. */
export function windowTime(scope: RowsScope, written: ast.Expr | undefined, span: Span): Ref {
  const { context, relation } = scope;
  const selected = relation.entries.filter(isNamed).find((entry) => entry.name === EVENT_TIME_FIELD);
  if (written === undefined && selected === undefined) return relation.time(span);
  const label = written ? labelOf(context, written.span) : EVENT_TIME_FIELD;
  const time = inMilliseconds(
    scope,
    locate(scope, written ?? { kind: "reference", name: EVENT_TIME_FIELD, span }),
    label,
  );
  scope.steps.require(time, `${label} is missing, so the row has no window`);
  return time;
}

export const isInMilliseconds = ({ kind, precision = 6 }: DataType): boolean => kind === "time" && precision <= 3;

export function inMilliseconds(rows: Rows, value: Located, label: string): Ref {
  const { type } = value.expr;
  return rows.steps.define(
    isInMilliseconds(type) ? value.expr : cast(rows.context, value, { ...EVENT_TIME, zone: type.zone }, false, label),
    label,
  );
}
