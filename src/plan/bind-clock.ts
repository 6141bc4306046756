import { fail, type Span } from "../data/errors.ts";
import { EVENT_TIME, FLOAT } from "../data/types.ts";
import { cast } from "./coercion.ts";
import { type Context, isLive } from "./context.ts";
import type { Steps } from "./draft.ts";
import type { Expr, Ref } from "./expr.ts";
import type { ClockSpec, TimePolicy } from "./nodes.ts";
import type { Relation, Timing } from "./relation.ts";

/** Undefined if the inputs are complete, so that nothing in them is late. */
export function timePolicy(context: Context, inputs: readonly string[], span: Span): TimePolicy | undefined {
  const ofInputs = context.catalog.inputs.filter(({ name }) => inputs.includes(name)).map((input) => input.settings);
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
  return delay !== undefined || isLive(context, inputs)
    ? { kind: "delay", delayMs: delay ?? 0, isDeclared: delay !== undefined }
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
  const isDelay = policy.kind === "delay";
  const verdict = context.namer.ref(isDelay ? FLOAT : time.type, isDelay ? "watermark" : time.label);
  return {
    spec: { policy, time, arrival, partition, append, verdict },
    timing: isDelay ? { time, watermark: verdict } : { time: verdict, watermark: undefined },
  };
}
