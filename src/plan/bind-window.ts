/** Tumbling and hopping windows in both spellings. */

import { DAY, type Interval, intervalMs, isMonthUnit, UNIT_MONTHS, type Unit } from "../data/calendar.ts";
import { fail, type Span } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { type DataType, EVENT_TIME } from "../data/types.ts";
import { isTumbling, type WindowSpec } from "../data/windows.ts";
import type * as ast from "../sql/ast.ts";
import { checkedInterval, numberOf, textOf, unitOf, zoneOf } from "./bind-arguments.ts";
import { clockFor, timePolicy } from "./bind-clock.ts";
import { locate } from "./bind-expression.ts";
import { EVENT_TIME_FIELD } from "./catalog.ts";
import { cast, labelOf } from "./coercion.ts";
import { type Context, isLive, sessionZone } from "./context.ts";
import type { Draft } from "./draft.ts";
import type { Ref } from "./expr.ts";
import type { WindowsStep } from "./nodes.ts";
import { isNamed, named, type Relation, type Timing } from "./relation.ts";
import { RowScope } from "./row-scope.ts";

const LONGEST_MS = 1000 * 366 * DAY;

/** An upper bound, whatever the month and the zone. */
function longestMs({ count, unit }: Interval): number {
  return isMonthUnit(unit) ? count * UNIT_MONTHS[unit] * 31 * DAY : intervalMs({ count, unit });
}

function checked(spec: WindowSpec, span: Span, order: string): WindowSpec {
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

export const boundType = ({ zone }: WindowSpec): DataType => (zone === "UTC" ? EVENT_TIME : { ...EVENT_TIME, zone });

/** `tumble(source, [time,] size [, zone])` and `hop(source, [time,] slide, size [, zone])`. */
export function bindWindowFunction(
  context: Context,
  source: Relation,
  qualifier: string | undefined,
  table: ast.Table & { kind: "function" },
): Relation {
  const isHop = table.name.text.toLowerCase() === "hop";
  const usage = isHop
    ? "write hop(source, [time,] slide, size), as in hop(readings, 10s, 1m)"
    : "write tumble(source, [time,] size), as in tumble(readings, 1m)";
  const args = [...table.args];
  const timeArg = args[0]?.kind === "interval" ? undefined : args.shift();
  const zoneArg = args.length > 0 && textOf(args[args.length - 1]) !== undefined ? args.pop() : undefined;
  const intervals = args.flatMap((arg) => (arg.kind === "interval" ? checkedInterval(arg.interval, arg.span) : []));
  if (intervals.length !== args.length || args.length !== (isHop ? 2 : 1))
    fail("bad_window", `these are not the arguments of ${table.name.text}`, table.span, usage);

  const scope = new RowScope(context, source, qualifier);
  const time = windowTime(scope, timeArg, table.span);
  const zone = zoneArg ? zoneOf(zoneArg) : (time.type.zone ?? sessionZone(context));
  const spec = checked(
    { slide: intervals[0], size: intervals[intervals.length - 1], closed: "start", offsetMs: 0, zone },
    table.span,
    usage,
  );
  const { draft, timing } = withWatermark(scope, time, table.span);
  const [start, end] = ["window_start", "window_end"].map((name) => context.namer.ref(boundType(spec), name));
  const steps = context.namer.stepsOver(draft);
  const step: WindowsStep = { kind: "windows", spec, time: timing.time, start, end };
  steps.steps.push(step);
  if (isTumbling(spec)) steps.optional.add(step);
  const bounds = [start, end].map((ref) => named(ref.label, ref));
  const isBound = (name: string) => bounds.some((bound) => bound.name === name);
  return {
    ...source,
    draft: steps,
    entries: [
      ...source.entries.flatMap((entry) =>
        !isNamed(entry)
          ? { ...entry, except: [...entry.except, start.label, end.label] }
          : isBound(entry.name)
            ? []
            : entry,
      ),
      ...bounds,
    ],
    timing: () => timing,
    timeline: isTumbling(spec) ? source.timeline : undefined,
    windowing: { window: { spec, ...timing, rowStart: start }, start, end, absorb: () => steps.optional.add(step) },
  };
}

function windowTime(scope: RowScope, written: ast.Expr | undefined, span: Span): Ref {
  const { context, relation, steps } = scope;
  const selected = relation.entries.filter(isNamed).find((entry) => entry.name === EVENT_TIME_FIELD);
  if (written === undefined && selected === undefined) return relation.time(span);
  const label = written ? labelOf(context, written.span) : EVENT_TIME_FIELD;
  const value = locate(scope, written ?? { kind: "reference", name: EVENT_TIME_FIELD, span });
  const { kind, precision = 6, zone } = value.expr.type;
  const time = steps.define(
    kind === "time" && precision <= 3 ? value.expr : cast(context, value, { ...EVENT_TIME, zone }, false, label),
    label,
  );
  steps.require(time, `${label} is missing, so the row has no window`);
  return time;
}

/** Rows whose watermark follows `time`, which is taken from the rows that reach this point. */
export function withWatermark(
  { context, relation, steps }: RowScope,
  time: Ref,
  span: Span,
): { draft: Draft; timing: Timing } {
  const { closed, timeline } = relation;
  const held = (ms: number) => ({
    draft: { kind: "hold", input: steps, ms } as const,
    timing: { time, watermark: undefined },
  });
  // Results of windows are never late, as they come before the watermark that closed them.
  if (time.id === closed?.end.id) return held(0);
  if (time.id === closed?.start.id)
    return held(Math.max(...closed.specs.map((spec) => longestMs(spec.size) + (spec.zone === "UTC" ? 0 : DAY / 12))));
  const policy = timePolicy(context, relation.inputs, span);
  if (policy !== undefined && timeline !== undefined) {
    const { spec, timing } = clockFor(context, policy, timeline, steps, time, span);
    return { draft: { kind: "clock", input: steps, spec }, timing };
  }
  if (isLive(context, relation.inputs)) {
    fail(
      "no_watermark",
      `these windows could never close, as nothing says how far ${time.label} has come`,
      span,
      "over another window's results, use its window_start or window_end as the time",
    );
  }
  return held(Infinity);
}

const ASA_WINDOW = /^(tumbling|hopping|sliding|session)(?:window)?$|^windows$/;

/** `TumblingWindow(unit, size [, offset])` and `HoppingWindow(unit, size, hop [, offset])`, or with `Duration`, `Hop` and `Offset`. */
export function asaWindow(expr: ast.Expr): WindowSpec | undefined {
  const match = expr.kind === "call" ? ASA_WINDOW.exec(expr.name.toLowerCase()) : null;
  if (match === null || expr.kind !== "call") return undefined;
  const isHop = match[1] === "hopping";
  if (!isHop && match[1] !== "tumbling")
    fail("unsupported", `${expr.name} is not supported yet`, expr.span, "use TumblingWindow or HoppingWindow");
  const usage = `write ${isHop ? "HoppingWindow(minute, size, hop)" : "TumblingWindow(minute, size)"}`;
  const wrong = (): never => fail("bad_window", `these are not the arguments of ${expr.name}`, expr.span, usage);
  const interval = (unit: ast.Expr, count: ast.Expr): Interval =>
    checkedInterval({ unit: unitOf(unit, false) as Unit, count: numberOf(count, "a window's length") }, count.span);
  const roles = isHop ? ["duration", "hop", "offset"] : ["duration", "offset"];
  const intervals =
    expr.args[0]?.kind === "call"
      ? expr.args.map((arg, i) =>
          arg.kind === "call" && arg.name.toLowerCase() === roles[i] && arg.args.length === 2
            ? interval(arg.args[0], arg.args[1])
            : wrong(),
        )
      : expr.args.slice(1).map((count) => interval(expr.args[0], count));
  if (intervals.length < roles.length - 1 || intervals.length > roles.length) wrong();
  if (intervals.some(({ unit }) => isMonthUnit(unit)))
    fail("bad_window", `${expr.name} takes no months or years`, expr.span, "m means month; minutes are mi or minute");
  const offset = intervals[roles.length - 1];
  const offsetMs = offset ? intervalMs(offset) : 0;
  if (!Number.isInteger(offsetMs)) fail("bad_window", "an offset is a whole number of milliseconds", expr.span);
  return checked(
    { size: intervals[0], slide: intervals[isHop ? 1 : 0], closed: "end", offsetMs, zone: "UTC" },
    expr.span,
    usage,
  );
}
