/**
 * The plan while names are being resolved. A field of schemaless data is added when something first asks for it,
 * which may be long after its source was bound, so drafts can grow. `lower.ts` keeps what turned out to be needed.
 *
 * Invariant: a column of a draft is also a column of every `Steps`, clock, hold, exchange or sort above it.
 */

import { fail } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import type { DataType } from "../data/types.ts";
import { type Expr, fingerprint, type Ref } from "./expr.ts";
import type { AggregateCall, AggregateWindow, Aggregation, ClockSpec, Routing, Sorting, Step } from "./nodes.ts";

export type Draft =
  | { readonly kind: "scan"; readonly input: string | undefined }
  | Steps
  | { readonly kind: "clock"; readonly input: Draft; spec: ClockSpec | undefined }
  | { readonly kind: "hold"; readonly input: Draft; readonly ms: number }
  | {
      readonly kind: "union";
      readonly inputs: readonly Draft[];
      readonly merged: Map<string, { ref: Ref; sources: Ref[] }>;
    }
  | AggregateDraft
  | { readonly kind: "sort"; readonly input: Draft; readonly sorting: Sorting; readonly rank: Ref }
  | { readonly kind: "exchange"; readonly input: Draft; readonly routing: Routing };

export interface AggregateDraft extends Pick<Aggregation, "emission" | "timeoutMs"> {
  readonly kind: "aggregate";
  readonly input: Draft;
  readonly keys: readonly Ref[];
  readonly calls: AggregateCall[];
  readonly window: AggregateWindow | undefined;
  readonly routing: Routing;
  readonly isLocal: boolean;
}

/** Hands out column ids, and bounds the size of the plan. */
export class Namer {
  private columnCount = 0;
  private stepsCount = 0;

  ref(type: DataType, label: string): Ref {
    return { kind: "ref", id: this.columnCount++, type, label };
  }

  stepsOver(input: Draft): Steps {
    if (++this.stepsCount > LIMITS.planNodes)
      fail("too_large", `the script expands to more than ${LIMITS.planNodes} steps`);
    return new Steps(input, this);
  }
}

export class Steps {
  readonly kind = "steps";
  readonly input: Draft;
  readonly steps: Step[] = [];
  /** Steps that run only if their columns are read, although they change the number of rows. */
  readonly optional = new Set<Step>();
  private readonly namer: Namer;
  private readonly defined = new Map<string, Ref>();

  constructor(input: Draft, namer: Namer) {
    this.input = input;
    this.namer = namer;
  }

  /** The column that holds the expression, if there is one yet. */
  existing(expr: Expr): Ref | undefined {
    return expr.kind === "ref" ? expr : this.defined.get(fingerprint(expr));
  }

  define(expr: Expr, label: string): Ref {
    let ref = this.existing(expr);
    if (ref === undefined) {
      ref = this.namer.ref(expr.type, label);
      this.defined.set(fingerprint(expr), ref);
      this.steps.push({ kind: "define", ref, expr });
    }
    return ref;
  }

  definitionOf(ref: Ref): Expr {
    const step = this.steps.find((each) => each.kind === "define" && each.ref === ref);
    return step?.kind === "define" ? step.expr : ref;
  }

  filter(expr: Expr, label: string): void {
    this.steps.push({ kind: "filter", expr, label });
  }

  /** With a complaint, a NULL rejects the row. */
  require(ref: Ref, complaint?: string): void {
    this.steps.push({ kind: "require", ref, complaint });
  }
}
