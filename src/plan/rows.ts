import type * as ast from "../sql/ast.ts";
import type { Scope } from "./bind-expression.ts";
import type { Context } from "./context.ts";
import { readsOf } from "./context.ts";
import type { Draft, StatefulDraft, Steps } from "./draft.ts";
import type { Ref } from "./expr.ts";
import type { SortKey } from "./nodes.ts";
import { rising } from "./nodes.ts";
import type { Relation, Scheme } from "./relation.ts";

/** A relation that is being built on: steps are added to it, and at times an operator is put on top. */
export class Rows {
  readonly context: Context;
  relation: Relation;
  steps: Steps;

  constructor(context: Context, relation: Relation) {
    this.context = context;
    this.relation = relation;
    this.steps = context.namer.stepsOver(relation.draft);
  }

  get current(): Relation {
    return { ...this.relation, draft: this.steps };
  }

  change(changes: Partial<Relation>): void {
    this.relation = { ...this.relation, ...changes };
  }

  /** Goes on above `draft`, which reads the steps so far and passes their columns on. */
  rebase(draft: Draft, changes: Partial<Relation> = {}): void {
    const { joined } = this.relation;
    this.change({ draft, joined: joined && { ...joined, pushFilter: undefined }, ...changes });
    this.steps = this.context.namer.stepsOver(draft, this.steps);
  }

  /** The rows must be on their shards. */
  addStateful(spec: StatefulDraft["spec"], changes?: Partial<Relation>, onUse?: () => void): void {
    this.rebase({ kind: "stateful", input: this.steps, routing: this.relation.scheme as Scheme, spec, onUse }, changes);
  }

  arrivalRefs(): [major: Ref, minor: Ref] {
    const [major, minor] = this.relation.arrival().map((expr) => this.steps.define(expr, "arrival order"));
    return [major, minor];
  }

  arrivalKeys(): SortKey[] {
    return this.relation
      .arrival()
      .flatMap((expr) => (expr.kind === "literal" ? [] : rising(this.steps.define(expr, "arrival order"))));
  }

  /** What the rows of one append share. In a file, each row is its own. */
  appendRef(): Ref | undefined {
    return readsOf(this.context, this.relation.inputs).length > 0 && !this.relation.isRowified
      ? this.arrivalRefs()[0]
      : undefined;
  }
}

/** Rows in which expressions can be bound, and that functions such as `lag` can therefore put an operator on. */
export interface RowsScope extends Rows, Scope {
  /** Those of Timeplus's PARTITION BY. */
  readonly substreamKeys: readonly Ref[];
  define(expr: ast.Expr): Ref;
}
