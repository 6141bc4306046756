import type { DraftStep, Unavailable } from "./draft.ts";
import { refsMadeBy, type Steps } from "./draft.ts";
import type { Ref } from "./expr.ts";
import { isVolatile, MIRRORED, refsOf, uniqueRefs } from "./expr.ts";

function refsReadBy(step: DraftStep): readonly Ref[] {
  switch (step.kind) {
    case "define":
    case "filter":
      return refsOf(step.expr);
    case "require":
      return [step.ref];
    case "onTime":
      return [step.time, step.watermark];
    case "windows":
      return [step.time];
    case "unnest":
      return [step.input];
    case "lookup":
      return [...step.keys, ...(step.condition ? refsOf(step.condition) : [])];
    case "unavailable":
      return step.complain();
  }
}

export interface Schedule {
  readonly steps: readonly Exclude<DraftStep, Unavailable>[];
  /** The columns that they read from below. */
  readonly inputs: readonly Ref[];
  /** The ids of all the columns that are read. */
  readonly used: ReadonlySet<number>;
}

/**
 * Keeps the steps that matter. A column is computed just before its first use, so that a row which a filter drops
 * costs nothing more and cannot be rejected for it. One that differs each time stays where it is.
 */
export function schedule(layers: readonly Steps[], wanted: readonly Ref[]): Schedule {
  const makers = new Map(
    layers.flatMap((layer) => layer.steps).flatMap((step) => refsMadeBy(step).map(({ id }) => [id, step] as const)),
  );
  const [started, steps, used] = [new Set<DraftStep>(), [] as Exclude<DraftStep, Unavailable>[], new Set<number>()];
  const inputs: Ref[] = [];
  const need = (ref: Ref): void => {
    const maker = makers.get(ref.id);
    used.add(ref.id);
    if (maker === undefined) inputs.push(ref);
    else add(maker);
  };
  const add = (step: DraftStep): void => {
    if (started.has(step)) return;
    started.add(step);
    refsReadBy(step).forEach(need);
    if (step.kind !== "unavailable") steps.push(step);
  };
  for (const layer of layers)
    for (const step of layer.steps)
      if (step.kind === "define" ? isVolatile(step.expr) : !layer.optional.has(step)) add(step);
  wanted.forEach(need);
  return { steps, inputs: uniqueRefs(inputs), used };
}

/** The greatest rank that the filters let through, if it is at most `greatest`. Those that say no more than that are left out. */
export function takeRankLimit(layers: readonly Steps[], rank: Ref, greatest: number): number {
  let limit = Infinity;
  for (const layer of layers) {
    for (const step of layer.steps) {
      const tests = step.kind !== "filter" ? [] : step.expr.kind === "and" ? step.expr.args : [step.expr];
      for (const test of tests) {
        if (test.kind !== "comparison") continue;
        const [subject, bound, operator] =
          test.args[0].kind === "ref"
            ? [...test.args, test.operator]
            : [test.args[1], test.args[0], MIRRORED[test.operator]];
        if (
          subject.kind !== "ref" ||
          subject.id !== rank.id ||
          bound.kind !== "literal" ||
          typeof bound.value !== "number" ||
          operator.startsWith(">")
        )
          continue;
        const most = operator === "<" ? Math.ceil(bound.value) - 1 : Math.floor(bound.value);
        if (most > greatest) continue;
        limit = Math.min(limit, Math.max(1, most));
        if (tests.length === 1 && most >= 1 && (operator !== "=" || bound.value === 1)) layer.optional.add(step);
      }
    }
  }
  return limit;
}
