import { intervalMs } from "../data/calendar.ts";
import { isTumbling, type WindowSpec } from "../data/windows.ts";
import { intervalText } from "../sql/units.ts";
import type { Ref } from "./expr.ts";
import {
  type Aggregation,
  type Exchange,
  inputsOf,
  type Node,
  nodesUnder,
  type Output,
  type Plan,
  type Step,
  type TimePolicy,
} from "./nodes.ts";
import { describeRouting } from "./schemes.ts";

/** How the caller describes the ends of the plan. */
export interface Endpoints {
  readonly threads: number;
  input(name: string): string;
  output(name: string): string;
}

const labels = (refs: readonly Ref[]): string => refs.map((ref) => ref.label).join(", ");

function duration(ms: number): string {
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

function describePolicy(policy: TimePolicy): string {
  if (policy.kind === "delay") return `delay ${duration(policy.delayMs)}`;
  return `out of order ${duration(policy.disorderMs)}, late arrival ${duration(policy.lateArrivalMs)}, then ${policy.adjusts ? "adjust" : "drop"}`;
}

function describeGroups({ keys, calls, window }: Aggregation): string {
  const by = [
    ...keys.map((key) => key.label),
    ...(window ? [`${describeWindow(window.spec)} on ${window.time.label}`] : []),
  ];
  return `${labels(calls.map((call) => call.output)) || "distinct groups"}${by.length > 0 ? ` by ${by.join(", ")}` : ""}`;
}

type Line = readonly [verb: string, text: string];

function describeSteps(steps: readonly Step[]): Line[] {
  return steps.flatMap((step): Line[] => {
    if (step.kind === "filter") return [["filter", step.label]];
    return step.kind === "windows" ? [["windows", `${describeWindow(step.spec)} on ${step.time.label}`]] : [];
  });
}

/** Stages are the parts of the plan between exchanges, numbered from the inputs on. */
export function explainPlan(plan: Plan, endpoints: Endpoints): string {
  const stages: string[] = [];

  const addStage = (top: Node, last: Line): number => {
    const sources: Exchange[] = [];
    const lines = [...describe(top, sources), last];
    const shards =
      sources.length === 0 ? "pieces of the input" : sources.map(({ routing }) => describeRouting(routing)).join("; ");
    const threads = Math.min(
      endpoints.threads,
      sources.length === 0 ? Infinity : Math.max(...sources.map(({ routing }) => routing.shards)),
    );
    const title = `Stage ${stages.length + 1}: ${shards}, on ${threads} thread${threads === 1 ? "" : "s"}`;
    return stages.push([title, ...lines.map(([verb, text]) => `  ${verb.padEnd(10)}${text}`)].join("\n"));
  };

  const describe = (node: Node, sources: Exchange[]): Line[] => {
    if (node.kind === "exchange" && !node.isLocal) {
      sources.push(node);
      return [["receive", `from stage ${addStage(node.input, ["exchange", describeRouting(node.routing)])}`]];
    }
    return [...inputsOf(node).flatMap((input) => describe(input, sources)), ...own(node)];
  };

  const own = (node: Node): Line[] => {
    switch (node.kind) {
      case "scan": {
        if (node.source === undefined) return [["read", "one row"]];
        const { name, columns } = plan.inputs[node.source];
        const fields = columns
          .filter(({ source }) => source.kind === "field" || source.kind === "record")
          .map(({ ref }) => ref);
        return [["read", `${name} (${endpoints.input(name)})${fields.length > 0 ? `: ${labels(fields)}` : ""}`]];
      }
      case "compute":
        return describeSteps(node.steps);
      case "clock":
        return [
          [
            "watermark",
            `on ${node.time.label}, ${describePolicy(node.policy)}; a timeline for each ${node.partition ? "PartitionId of each file" : "file"}`,
          ],
        ];
      case "hold":
        return [
          [
            "hold",
            node.ms === Infinity ? "the watermark until the input ends" : `the watermark back by ${duration(node.ms)}`,
          ],
        ];
      case "union":
        return [["union", `of ${node.inputs.length} sides`]];
      case "exchange":
        return [["keep", `${describeRouting(node.routing)}: no exchange is needed`]];
      case "partialAggregate":
        return [...describeSteps(node.steps), ["aggregate", `partial ${describeGroups(node)}`]];
      case "finalAggregate": {
        const isFreed = node.window !== undefined && nodesUnder(node).some((each) => each.kind === "clock");
        const state = `one entry per group${node.window ? " and slice of time" : ""}, until ${isFreed ? "its windows close" : "the input ends"}`;
        return [
          ["aggregate", `final ${describeGroups(node)}`],
          ["state", state],
        ];
      }
      case "sort": {
        const order = node.keys.map((key) => key.ref.label + (key.descending ? " desc" : "")).join(", ");
        const kept = node.limit === Infinity ? "all rows" : `the first ${node.limit + node.offset} rows`;
        return [["sort", `${node.isPartial ? "partial " : ""}by ${order || "arrival order"}; keeps ${kept}`]];
      }
    }
  };

  const writes = ({ name, columns, routing }: Output): Line => [
    "write",
    `${name} (${endpoints.output(name)}${routing ? ", a file and a writer for each shard" : ""}): ${columns.map((column) => column.name).join(", ")}`,
  ];
  for (const output of plan.outputs) addStage(output.input, writes(output));
  const notes = plan.notes.length > 0 ? [["The planner", ...plan.notes.map((note) => `  ${note}`)].join("\n")] : [];
  return `${[...stages, ...notes].join("\n\n")}\n`;
}
