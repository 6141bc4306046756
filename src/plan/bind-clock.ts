import { fail, type Span } from "../data/errors.ts";
import { EVENT_TIME, FLOAT } from "../data/types.ts";
import { cast } from "./coercion.ts";
import { type Context, isLive, isReference, profileOf, readsLiveStream, readsOf } from "./context.ts";
import type { Steps } from "./draft.ts";
import type { Expr, Ref } from "./expr.ts";
import { readsClock } from "./expr.ts";
import type { ClockSpec, TimePolicy } from "./nodes.ts";
import { flowOf, inArrivalOrder, place } from "./placement.ts";
import type { Relation, Timing } from "./relation.ts";
import type { Rows } from "./rows.ts";
import type { KeyTimeout } from "./stateful-nodes.ts";

const COLLECTED_DELAY_MS = 5000;

/** Undefined if the inputs are complete, so that nothing in them is late. */
export function timePolicy(context: Context, inputs: readonly string[], span: Span): TimePolicy | undefined {
  if (isReference(context, inputs)) return undefined;
  const ofInputs = inputs.flatMap((input) => profileOf(context, input)?.settings ?? []);
  const greatest = (name: "delay" | "out_of_order_tolerance" | "late_arrival_tolerance"): number | undefined => {
    const values = ofInputs.flatMap((settings) => settings[name] ?? []);
    return context.settings[name] ?? (values.length > 0 ? Math.max(...values) : undefined);
  };
  const [delay, disorder, lateArrival] = [
    greatest("delay"),
    greatest("out_of_order_tolerance"),
    greatest("late_arrival_tolerance"),
  ];
  const adjusts = (context.settings.late_policy ?? ofInputs[0]?.late_policy) === "adjust";
  if ((disorder ?? lateArrival) !== undefined) {
    if (delay !== undefined)
      fail("bad_setting", "a delay and a tolerance cannot be used together", span, "keep one of them");
    return { kind: "tolerances", disorderMs: disorder ?? Infinity, lateArrivalMs: lateArrival ?? Infinity, adjusts };
  }
  if (adjusts)
    fail(
      "bad_setting",
      "late_policy=adjust needs a tolerance",
      span,
      "set out_of_order_tolerance or late_arrival_tolerance",
    );
  const usual = readsOf(context, inputs).some(({ clockTimes }) => clockTimes) ? COLLECTED_DELAY_MS : 0;
  return delay !== undefined || isLive(context, inputs)
    ? { kind: "delay", delayMs: delay ?? usual, isDeclared: delay !== undefined }
    : undefined;
}

/** The clock for `time`, which stands above `steps`, and the timing that rows have after it. */
export function clockFor(
  context: Context,
  policy: TimePolicy,
  timeline: NonNullable<Relation["timeline"]>,
  steps: Steps,
  time: Ref,
  span: Span,
): { spec: ClockSpec; timing: Timing } {
  const fields = timeline();
  const asTime = (expr: Expr) =>
    expr.type.kind === "time" ? expr : cast(context, { expr, span }, EVENT_TIME, false, "the arrival time");
  const arrival = fields.arrival && steps.define(asTime(fields.arrival), "arrival");
  const partition = fields.partition && steps.define(fields.partition, "partition");
  const append = fields.append && steps.define(fields.append, "append");
  const verdict = verdictFor(context, policy, time);
  const isProcessingTime = readsClock(steps.definitionOf(time));
  if (context.eventTimes.has(time.id)) context.eventTimes.add(verdict.id);
  const spec = { policy, time, arrival, partition, append, written: fields.written, verdict, isProcessingTime };
  return { spec, timing: timingAfter(spec) };
}

const verdictFor = ({ namer }: Context, policy: TimePolicy, time: Ref): Ref =>
  policy.kind === "delay" ? namer.ref(FLOAT, "watermark") : namer.ref(time.type, time.label);

const timingAfter = (clock: ClockSpec): Timing =>
  clock.policy.kind === "delay"
    ? { time: clock.time, watermark: clock.verdict, clock }
    : { time: clock.verdict, watermark: undefined, clock };

/** The rows' own event time, with a watermark if any can be had. */
export const eventTiming = (rows: Rows, span: Span): Timing =>
  rows.relation.isUntimed ? withWatermark(rows, rows.relation.time(span), span) : rows.relation.timing(span);

/**
 * Makes the watermark hold for `time`, taking it from the rows that reach this point unless it holds already.
 * `followsResults` says to take it from them even if they are the results of windows.
 */
export function withWatermark(rows: Rows, time: Ref, span: Span, followsResults = false): Timing {
  const { context, relation, steps } = rows;
  const { closed, timeline, inputs } = relation;
  const held = (ms: number, timing: Timing = { time, watermark: undefined }): Timing => {
    rows.rebase({ kind: "hold", input: steps, ms }, { timingOf: undefined });
    return timing;
  };
  const hasTimeout = context.emit?.timeoutMs !== undefined;
  const isOnResults = closed !== undefined && (time.id === closed.end.id || time.id === closed.start.id);
  // Results of windows are never late, as they come before the watermark that closed them.
  if (isOnResults && !(followsResults && readsLiveStream(context, inputs) && !closed.followsClock && !hasTimeout))
    return held(time.id === closed.end.id ? 0 : closed.longestMs);
  const known = relation.timingOf?.(time, span);
  if (known !== undefined) return held(known.behindMs, known);
  const policy = timePolicy(context, inputs, span);
  if (policy !== undefined && timeline !== undefined) {
    const { spec, timing } = clockFor(context, policy, timeline, steps, time, span);
    rows.rebase({ kind: "clock", input: steps, spec });
    return timing;
  }
  if (policy === undefined || (!isLive(context, inputs) && flowOf(context, relation) !== "round"))
    return held(Infinity);
  if (relation.isRunning || (relation.isGrouped && closed === undefined)) {
    fail(
      "no_watermark",
      `these windows could never close, as nothing says how far ${time.label} has come`,
      span,
      "over another window's results, use its window_start or window_end as the time",
    );
  }
  if (hasTimeout && keyTimeoutOf(rows) === undefined)
    fail(
      "unsupported",
      `EMIT TIMEOUT cannot follow ${time.label} after rows have been put in another order`,
      span,
      "use the event time",
    );
  const append = rows.appendRef();
  inArrivalOrder(rows, []);
  return addKeyClock(rows, [], { policy, time, arrival: undefined, append }, false);
}

/** What EMIT TIMEOUT asks, if the rows still know when they arrived. */
function keyTimeoutOf(rows: Rows): KeyTimeout | undefined {
  const { context, relation } = rows;
  const { timeoutMs: ms, session } = context.emit ?? {};
  if (ms === undefined || session || !readsLiveStream(context, relation.inputs)) return undefined;
  const [stamp] = rows.arrivalRefs();
  return context.stamps.has(stamp.id) ? { ms, stamp, closings: [] } : undefined;
}

function addKeyClock(
  rows: Rows,
  keys: readonly Ref[],
  own: Pick<ClockSpec, "policy" | "time" | "arrival" | "append">,
  hasFloor: boolean,
): Timing {
  const { context, relation } = rows;
  const clock = { ...own, partition: undefined, verdict: verdictFor(context, own.policy, own.time) };
  const [id, timeout] = [context.namer.clockId(), keyTimeoutOf(rows)];
  rows.addStateful(
    {
      kind: "clock",
      ...clock,
      id,
      keys,
      hasFloor,
      timeout,
      waitsForAppends: readsLiveStream(context, relation.inputs),
    },
    { keyTimes: keys.length > 0 ? { clock: id, keys } : undefined, timingOf: undefined },
  );
  return { ...timingAfter(clock), clock: { ...clock, isGathered: true }, timeout };
}

/** Gives each key a watermark of its own. The clock that `timing` came from is left to follow only what holds for all. */
export function timeByKey(rows: Rows, keys: readonly Ref[], timing: Timing): Timing {
  const { clock } = timing;
  if (clock === undefined) return timing;
  const { steps, relation, context } = rows;
  const { part } = relation.timeline?.() ?? {};
  // Each file and each of its partitions is in order by itself, whenever it is read. A topic's are read side by side.
  const isShared = clock.written || readsOf(context, relation.inputs).some(({ partitionedBy }) => partitionedBy);
  const parts = isShared ? [] : [clock.partition, part && steps.define(part, "file")].flatMap((ref) => ref ?? []);
  const [append, hasFloor] = [rows.appendRef(), !clock.isGathered];
  clock.isFloor = hasFloor;
  if (relation.timeline !== undefined && relation.inputs.length === 1) place(rows, keys);
  else inArrivalOrder(rows, keys);
  const own = addKeyClock(
    rows,
    [...keys, ...parts],
    { policy: clock.policy, time: clock.time, arrival: clock.arrival, append },
    hasFloor,
  );
  if (parts.length > 0) rows.change({ keyTimes: undefined });
  return { ...own, clock };
}
