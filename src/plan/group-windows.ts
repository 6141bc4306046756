/** The windows that ASA writes in GROUP BY, and those that Timeplus's EMIT can imply. */

import type { Interval, Unit } from "../data/calendar.ts";
import { intervalMs, isMonthUnit } from "../data/calendar.ts";
import { fail } from "../data/errors.ts";
import { FLOAT } from "../data/types.ts";
import type { WindowSpec } from "../data/windows.ts";
import type * as ast from "../sql/ast.ts";
import { called } from "../sql/ast.ts";
import { checkedInterval, numberOf, textOf, unitOf } from "./bind-arguments.ts";
import { eventTiming, withWatermark } from "./bind-clock.ts";
import { scalarCall } from "./bind-expression.ts";
import { boundsIn, checkedGrid, fixedMs, windowTime } from "./bind-window.ts";
import { isSystemTimestamp } from "./call-kinds.ts";
import { readsLiveStream } from "./context.ts";
import type { Ref } from "./expr.ts";
import { calculate, compare, float } from "./expr.ts";
import { indexOf } from "./nodes.ts";
import type { Timing } from "./relation.ts";
import { lastInstantOf } from "./relation.ts";
import type { Rows, RowsScope } from "./rows.ts";
import type { WindowShape } from "./stateful-nodes.ts";

export interface GroupWindow {
  readonly shape: WindowShape;
  readonly timing: Timing;
}

const ASA_WINDOW = /^(tumbling|hopping|sliding|session)(?:window)?$/;

/** The names of the arguments' long forms. Those in `optional` may be left out. */
const ROLES: Record<string, { roles: readonly string[]; optional: number; usage: string }> = {
  tumbling: { roles: ["duration", "offset"], optional: 1, usage: "TumblingWindow(minute, size)" },
  hopping: { roles: ["duration", "hop", "offset"], optional: 1, usage: "HoppingWindow(minute, size, hop)" },
  sliding: { roles: ["duration"], optional: 0, usage: "SlidingWindow(minute, size)" },
  session: { roles: ["timeout", "maxduration"], optional: 0, usage: "SessionWindow(minute, timeout, longest)" },
};

const INSTANT = { count: 1, unit: "millisecond" } as const;
const SNAPSHOT: WindowShape = {
  kind: "grid",
  spec: { size: INSTANT, slide: INSTANT, closed: "end", offsetMs: 0, zone: "UTC" },
};

/**
 * Results that are grouped again by their window's bounds are complete at its last instant. On a stream they are not
 * taken so, as Timeplus gives them periodically like any aggregate without a window.
 */
export function windowOfResults({ context, relation, steps }: Rows, keys: readonly Ref[]): GroupWindow | undefined {
  const { closed, isRunning, updates, inputs } = relation;
  if (closed === undefined || closed.isEarly || isRunning || updates || readsLiveStream(context, inputs))
    return undefined;
  if (indexOf(keys, closed.start) < 0 || indexOf(keys, closed.end) < 0) return undefined;
  const time = steps.define(lastInstantOf(closed), closed.end.label);
  return { shape: SNAPSHOT, timing: { time, watermark: undefined } };
}

const kindOf = (expr: ast.Expr): string | undefined =>
  expr.kind === "call" ? ASA_WINDOW.exec(expr.name.toLowerCase())?.[1] : undefined;

function asaShape(rows: RowsScope, call: ast.Call): WindowShape {
  const kind = kindOf(call) as string;
  const { roles, optional, usage } = ROLES[kind];
  const { args, span, name } = call;
  const wrong = (): never => fail("bad_window", `these are not the arguments of ${name}`, span, `write ${usage}`);
  const interval = (unit: ast.Expr, count: ast.Expr): Interval =>
    checkedInterval({ unit: unitOf(unit, false) as Unit, count: numberOf(count, "a window's length") }, count.span);
  const intervals =
    args[0]?.kind === "call"
      ? args.map((arg, i) =>
          arg.kind === "call" && arg.name.toLowerCase() === roles[i] && arg.args.length === 2
            ? interval(arg.args[0], arg.args[1])
            : wrong(),
        )
      : args.slice(1).map((count) => interval(args[0], count));
  if (
    intervals.length < roles.length - optional ||
    intervals.length > roles.length ||
    (call.over && kind !== "session")
  )
    wrong();
  if (intervals.some(({ unit }) => isMonthUnit(unit)))
    fail("bad_window", `${name} takes no months or years`, span, "m means month; minutes are mi or minute");
  if (kind === "sliding") return { kind, sizeMs: fixedMs(intervals[0], span) };
  if (kind === "session") {
    const [gapMs, maxMs] = intervals.map((each) => fixedMs(each, span));
    return { kind, gapMs, maxMs, closed: "end", keys: (call.over?.partitionBy ?? []).map((key) => rows.define(key)) };
  }
  const offset = intervals[roles.length - 1];
  const offsetMs = offset ? intervalMs(offset) : 0;
  if (!Number.isInteger(offsetMs)) fail("bad_window", "an offset is a whole number of milliseconds", span);
  const spec: WindowSpec = {
    size: intervals[0],
    slide: intervals[kind === "hopping" ? 1 : 0],
    closed: "end",
    offsetMs,
    zone: "UTC",
  };
  if (intervalMs(spec.slide) <= intervalMs(spec.size))
    return { kind: "grid", spec: checkedGrid(spec, span, `write ${usage}`) };
  // Windows with gaps between them are the last part of tumbling ones.
  const [hopMs, time] = [
    fixedMs(spec.slide, span),
    calculate(eventTiming(rows, span).time, "-", float(offsetMs), FLOAT),
  ];
  const end = calculate(scalarCall(rows.context, "ceil", calculate(time, "/", float(hopMs))), "*", float(hopMs));
  rows.steps.filter(compare(calculate(end, "-", time), "<", float(fixedMs(spec.size, span))), "the row is in a window");
  return { kind: "grid", spec: { ...spec, size: spec.slide } };
}

/** The window among the group keys, if there is one, and the keys that are left. */
export function splitWindow(
  rows: RowsScope,
  groupBy: readonly ast.Expr[],
): { window: GroupWindow | undefined; keys: ast.Expr[] } {
  const windows = groupBy.filter((key) => kindOf(key) !== undefined);
  if (windows.length > 1)
    fail("bad_window", "GROUP BY takes one window", windows[1].span, "list several in Windows(…)");
  const written = windows[0] ?? groupBy.find(isSystemTimestamp);
  const keys = groupBy.filter((key) => key !== written);
  if (written === undefined) return { window: rows.relation.windowing ? undefined : emitWindow(rows), keys };
  const shape = windows[0] ? asaShape(rows, written as ast.Call) : SNAPSHOT;
  return { window: { shape, timing: eventTiming(rows, written.span) }, keys };
}

const MOST_SLIDES = 1000;

function emitWindow(rows: RowsScope): GroupWindow | undefined {
  const { context } = rows;
  const { session, last, timeoutMs, periodMs = USUAL_PERIOD_MS, span } = context.emit ?? {};
  if (span === undefined) return undefined;
  if (session !== undefined) {
    const [written, ...conditions] = session.args;
    const [open, close] = conditions.map((expr) =>
      expr.kind === "literal" && expr.value === false ? undefined : expr,
    );
    const { merge_open_sessions: merges, include_session_end: includesClose = true } = context.settings;
    const bounds = boundsIn(rows, { open, close, includesOpen: true, includesClose });
    const reopens = !merges && open?.kind !== "literal";
    const shape = {
      gapMs: timeoutMs ?? Infinity,
      maxMs: session.maxSpanMs,
      onlyLong: session.onlyLong,
      bounds,
      reopens,
    };
    // On streams the timeout goes by the clock, for each key.
    if (timeoutMs !== undefined && readsLiveStream(context, rows.relation.inputs)) {
      const spanTime = windowTime(rows, written, span);
      const timing = withWatermark(rows, rows.define(called("now64", [], span)), span);
      return { shape: { kind: "session", closed: "start", ...shape, spanTime }, timing };
    }
    const timing = written ? withWatermark(rows, windowTime(rows, written, span), span) : eventTiming(rows, span);
    return { shape: { kind: "session", closed: "start", ...shape }, timing };
  }
  if (last === undefined || !readsLiveStream(context, rows.relation.inputs)) return undefined;
  const sizeMs = fixedMs(last.interval, last.span);
  const slide = { ...INSTANT, count: Math.min(sizeMs, Math.max(periodMs, Math.ceil(sizeMs / MOST_SLIDES))) };
  const now = rows.define(called("now64", [], span));
  const spec: WindowSpec = { size: last.interval, slide, closed: "start", offsetMs: 0, zone: "UTC" };
  return { shape: { kind: "grid", spec }, timing: withWatermark(rows, now, span) };
}

export const USUAL_PERIOD_MS = 2000;

/** `Windows(…)` is the union of one SELECT for each of its windows. Undefined if this SELECT has none. */
export function selectsOfWindows(select: ast.Select): { id: string | null; select: ast.Select }[] | undefined {
  const groupBy = select.groupBy === "all" ? [] : (select.groupBy ?? []);
  const isCall = (expr: ast.Expr, name: string): expr is ast.Call =>
    expr.kind === "call" && expr.name.toLowerCase() === name;
  const windows = groupBy.find((key) => isCall(key, "windows"));
  const ids = new Set<string | undefined>();
  return windows?.args.map((arg) => {
    const [id, window] =
      isCall(arg, "window") && arg.args.length === 2 ? [textOf(arg.args[0]), arg.args[1]] : [undefined, arg];
    if (kindOf(window) === undefined && !isSystemTimestamp(window))
      fail("bad_window", "this is not a window", arg.span, "write Window('name', TumblingWindow(minute, 1))");
    if (id !== undefined && ids.has(id.toLowerCase())) fail("bad_window", `two windows are called "${id}"`, arg.span);
    ids.add(id?.toLowerCase());
    return { id: id ?? null, select: { ...select, groupBy: groupBy.map((key) => (key === windows ? window : key)) } };
  });
}
