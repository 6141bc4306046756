/** From drafts to the plan that runs: drops what nothing reads, fuses loops and splits aggregates around their exchange. */

import { type Draft, Steps } from "./draft.ts";
import { type Ref, refsOf } from "./expr.ts";
import {
  type Exchange,
  type InputColumn,
  indexOf,
  type Node,
  type PlanInput,
  type Routing,
  type Step,
  type StreamRead,
} from "./nodes.ts";
import { ONE_SHARD } from "./schemes.ts";

const unique = (refs: readonly (Ref | undefined)[]): Ref[] => [
  ...new Map(refs.flatMap((ref) => (ref ? [[ref.id, ref] as const] : []))).values(),
];

const without = (refs: readonly Ref[], ...dropped: readonly Ref[]): Ref[] =>
  refs.filter((ref) => indexOf(dropped, ref) < 0);

export class Lowering {
  /** Each one's columns grow as its scans are lowered. */
  readonly inputs: { name: string; columns: InputColumn[]; refs: Ref[] }[] = [];
  private readonly known: ReadonlyMap<string, ReadonlyMap<string, InputColumn>>;

  constructor(known: ReadonlyMap<string, ReadonlyMap<string, InputColumn>>) {
    this.known = known;
  }

  planInputs(reads: ReadonlyMap<string, StreamRead>): PlanInput[] {
    return this.inputs.map(({ name, columns }) => ({ name, columns, read: reads.get(name) }));
  }

  /** A node that emits these columns and no others, in this order. */
  exactly(draft: Draft, wanted: readonly Ref[]): Node {
    const { input, steps } = this.fused(draft, wanted);
    const isSame =
      input.kind !== "scan" &&
      input.columns.length === wanted.length &&
      input.columns.every((ref, i) => ref.id === wanted[i].id);
    return steps.length === 0 && isSame ? input : { kind: "compute", input, steps, columns: wanted };
  }

  /** The steps at the top of a draft as one list, and the node beneath them. */
  private fused(top: Draft, wanted: readonly Ref[]): { input: Node; steps: Step[] } {
    const layers: Steps[] = [];
    let draft = top;
    let needs = schedule(layers, wanted);
    for (; ; draft = draft.input) {
      if (draft instanceof Steps) layers.unshift(draft);
      else {
        needs = schedule(layers, wanted);
        if (!(draft.kind === "clock" || draft.kind === "hold") || this.matters(draft, needs.inputs)) break;
      }
    }
    return { input: this.lower(draft, needs.inputs), steps: needs.steps };
  }

  private matters(draft: Draft & { kind: "clock" | "hold" }, wanted: readonly Ref[]): boolean {
    if (draft.kind === "hold") return draft.ms > 0 && hasClock(draft.input);
    return (
      draft.spec !== undefined && (draft.spec.policy.kind === "tolerances" || indexOf(wanted, draft.spec.verdict) >= 0)
    );
  }

  /** A node that emits at least the wanted columns. */
  private lower(draft: Exclude<Draft, Steps>, wanted: readonly Ref[]): Node {
    switch (draft.kind) {
      case "scan":
        return this.scan(draft.input, wanted);
      case "hold":
        return { kind: "hold", input: this.exactly(draft.input, wanted), ms: draft.ms, columns: wanted };
      case "clock": {
        const spec = draft.spec as NonNullable<typeof draft.spec>;
        const passed = unique([...without(wanted, spec.verdict), spec.time, spec.arrival, spec.partition, spec.append]);
        return { kind: "clock", ...spec, input: this.exactly(draft.input, passed), columns: [...passed, spec.verdict] };
      }
      case "union": {
        const merged = [...draft.merged.values()].filter(({ ref }) => indexOf(wanted, ref) >= 0);
        const inputs = draft.inputs.map((side, i) =>
          this.exactly(
            side,
            merged.map(({ sources }) => sources[i]),
          ),
        );
        return { kind: "union", inputs, columns: merged.map(({ ref }) => ref) };
      }
      case "exchange":
        return exchange(this.exactly(draft.input, unique([...wanted, ...draft.routing.keys])), draft.routing, false);
      case "aggregate": {
        const { keys, window, emission, timeoutMs } = draft;
        const calls = draft.calls.filter(({ output }) => indexOf(wanted, output) >= 0);
        const aggregation = { keys, calls, window, emission, timeoutMs };
        const reads = unique([window?.time, window?.watermark, ...keys, ...calls.flatMap((call) => call.args)]);
        const partial: Node = {
          kind: "partialAggregate",
          ...aggregation,
          ...this.fused(draft.input, reads),
          columns: keys,
        };
        const columns = [...keys, ...calls.map((call) => call.output), ...(window ? [window.start, window.end] : [])];
        return {
          kind: "finalAggregate",
          ...aggregation,
          input: exchange(partial, draft.routing, draft.isLocal),
          columns,
        };
      }
      case "sort": {
        const { sorting, rank } = draft;
        const columns = unique([...without(wanted, rank), ...sorting.keys.map((key) => key.ref)]);
        let input = this.exactly(draft.input, columns);
        if (sorting.limit < Infinity && sorting.release !== "arrival")
          input = { kind: "sort", ...sorting, input, columns, isPartial: true };
        return {
          kind: "sort",
          ...sorting,
          input: exchange(input, ONE_SHARD, false),
          columns: [...columns, rank],
          isPartial: false,
        };
      }
    }
  }

  private scan(name: string | undefined, wanted: readonly Ref[]): Node {
    if (name === undefined) return { kind: "scan", source: undefined, columns: [] };
    if (!this.inputs.some((input) => input.name === name)) this.inputs.push({ name, columns: [], refs: [] });
    const source = this.inputs.findIndex((input) => input.name === name);
    const { columns, refs } = this.inputs[source];
    const missing = new Set(without(wanted, ...refs).map((ref) => ref.id));
    for (const column of this.known.get(name)?.values() ?? []) {
      if (!missing.has(column.ref.id)) continue;
      columns.push(column);
      refs.push(column.ref);
    }
    return { kind: "scan", source, columns: refs };
  }
}

function exchange(input: Node, { keys, shards, byPartitionId }: Routing, isLocal: boolean): Exchange {
  return { kind: "exchange", input, routing: { keys, shards, byPartitionId }, isLocal, columns: input.columns };
}

function hasClock(draft: Draft): boolean {
  if (draft.kind === "scan") return false;
  if (draft.kind === "union") return draft.inputs.some(hasClock);
  return (draft.kind === "clock" && draft.spec !== undefined) || hasClock(draft.input);
}

/**
 * Keeps the steps that matter, and the columns that they read from below. A column is computed just before
 * its first use, so that a row which a filter drops costs nothing more and cannot be rejected for it.
 */
function schedule(layers: readonly Steps[], wanted: readonly Ref[]): { steps: Step[]; inputs: Ref[] } {
  const makers = new Map<number, Step>();
  for (const step of layers.flatMap((layer) => layer.steps)) {
    if (step.kind === "define") makers.set(step.ref.id, step);
    else if (step.kind === "windows") makers.set(step.start.id, step).set(step.end.id, step);
  }
  const steps = new Set<Step>();
  const inputs: Ref[] = [];
  const need = (ref: Ref): void => {
    const maker = makers.get(ref.id);
    if (maker === undefined) inputs.push(ref);
    else add(maker);
  };
  const add = (step: Step): void => {
    if (steps.has(step)) return;
    (step.kind === "windows" ? [step.time] : step.kind === "require" ? [step.ref] : refsOf(step.expr)).forEach(need);
    steps.add(step);
  };
  for (const layer of layers)
    for (const step of layer.steps) if (step.kind !== "define" && !layer.optional.has(step)) add(step);
  wanted.forEach(need);
  return { steps: [...steps], inputs: unique(inputs) };
}
