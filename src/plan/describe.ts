/** The words in which `explain` describes operators. */

import { intervalMs } from "../data/calendar.ts";
import type { WindowSpec } from "../data/windows.ts";
import { isTumbling } from "../data/windows.ts";
import { intervalText } from "../sql/units.ts";
import type { Ref } from "./expr.ts";
import type { Aggregation, SortKey, Step, TimePolicy } from "./nodes.ts";
import type { RowJoin, Spec, VersionJoin, WindowShape } from "./stateful-nodes.ts";

export const labels = (refs: readonly Ref[]): string => refs.map((ref) => ref.label).join(", ");

export function duration(ms: number): string {
  if (ms === Infinity) return "unlimited";
  const unit = (["day", "hour", "minute", "second"] as const).find(
    (each) => ms > 0 && ms % intervalMs({ count: 1, unit: each }) === 0,
  );
  return intervalText(unit ? { count: ms / intervalMs({ count: 1, unit }), unit } : { count: ms, unit: "millisecond" });
}

function describeWindow(spec: WindowSpec): string {
  const shape = isTumbling(spec)
    ? `tumbling ${intervalText(spec.size)}`
    : `hopping ${intervalText(spec.size)} every ${intervalText(spec.slide)}`;
  return `${shape} ${spec.closed === "start" ? "[start, end)" : "(start, end]"}${spec.zone === "UTC" ? "" : ` in ${spec.zone}`}`;
}

export function describePolicy(policy: TimePolicy): string {
  if (policy.kind === "delay") return `delay ${duration(policy.delayMs)}`;
  return `out of order ${duration(policy.disorderMs)}, late arrival ${duration(policy.lateArrivalMs)}, then ${policy.adjusts ? "adjust" : "drop"}`;
}

export function describeGroups({ keys, calls, window }: Aggregation): string {
  const parts = [
    ...keys.map((key) => key.label),
    ...(window ? [`${describeWindow(window.spec)} on ${window.time.label}`] : []),
  ];
  return `${labels(calls.map((call) => call.output)) || "distinct groups"}${parts.length > 0 ? ` by ${parts.join(", ")}` : ""}`;
}

export type Line = readonly [verb: string, text: string];

const by = (keys: readonly Ref[]): string => (keys.length > 0 ? ` by ${labels(keys)}` : "");
export const describeOrder = (keys: readonly SortKey[]): string =>
  [...new Set(keys.map((key) => key.ref.label + (key.descending ? " desc" : "")))].join(", ") || "arrival order";

function describeShape(shape: WindowShape): string {
  if (shape.kind === "grid") return describeWindow(shape.spec);
  return shape.kind === "sliding"
    ? `sliding ${duration(shape.sizeMs)}`
    : `sessions with a gap of ${duration(shape.gapMs)}`;
}

const RELEASES = {
  round: "for a round",
  step: "for a round",
  clock: "until their wait is over",
  end: "until the input ends",
  watermark: "until the watermark passes them",
};

function describeJoin(spec: RowJoin | VersionJoin): Line[] {
  const [left, right] = spec.isOuter;
  const type = left && right ? "full" : left ? "left" : right ? "right" : "inner";
  if (spec.kind === "versions")
    return [
      ["join", `${type} ${spec.version ? "asof" : "latest"}${by(spec.keys)}`],
      ["state", `${spec.keep === Infinity ? "all" : spec.keep} of each key's right rows`],
    ];
  const { range, keeps } = spec;
  const within = range ? `, with the right time from ${range.low} to ${range.high} ms after the left` : "";
  const kept = keeps[0] && keeps[1] ? "both sides' rows" : `the ${keeps[0] ? "left" : "right"} side's rows`;
  return [
    ["join", type + by(spec.keys) + within],
    ["state", `${kept}, ${range ? RELEASES.watermark : "without bound"}`],
  ];
}

export function describeStateful(spec: Spec): Line[] {
  switch (spec.kind) {
    case "order":
      return [["order", `by ${describeOrder(spec.keys)}; keeps rows ${RELEASES[spec.release]}`]];
    case "clock":
      return [
        [
          "watermark",
          `on ${spec.time.label}, ${describePolicy(spec.policy)}; ${spec.keys.length > 0 ? `a timeline for each ${labels(spec.keys)}` : "one timeline"}`,
        ],
      ];
    case "analytic":
      return [["analytic", spec.call.output.label + by(spec.keys)]];
    case "dedup":
      return [
        [
          "dedup",
          `${by(spec.keys).trim()}; remembers ${spec.limit === Infinity ? "all" : spec.limit} keys, for ${duration(spec.timeoutMs)}`,
        ],
      ];
    case "changes":
      return [["changes", `the current row${by(spec.keys)}${spec.delta ? ", with retractions" : ""}`]];
    case "top":
      return [["top", `${spec.limit} rows${by(spec.keys)}, in the order of ${describeOrder(spec.order)}`]];
    case "windows":
      return [
        [
          "aggregate",
          `${describeGroups({ ...spec, window: undefined })}, in ${describeShape(spec.shape)} on ${spec.time.label}`,
        ],
        ["state", "one entry per group and open window"],
      ];
    case "match":
      return [
        [
          "match",
          `${spec.variables.map(({ name }) => name).join(", ")} within ${duration(spec.durationMs)}${by(spec.keys)}`,
        ],
      ];
    case "join":
    case "versions":
      return describeJoin(spec);
  }
}

export function describeSteps(steps: readonly Step[]): Line[] {
  return steps.flatMap((step): Line[] => {
    if (step.kind === "filter") return [["filter", step.label]];
    if (step.kind === "unnest") return [["unnest", step.input.label]];
    if (step.kind === "lookup") return [["look up", `table ${step.table + 1}${by(step.keys)}`]];
    return step.kind === "windows" ? [["windows", `${describeWindow(step.spec)} on ${step.time.label}`]] : [];
  });
}
