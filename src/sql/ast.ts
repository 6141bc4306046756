import type { Interval } from "../data/calendar.ts";
import type { Span } from "../data/errors.ts";
import type { DataType } from "../data/types.ts";
import type { Numeric } from "../data/value.ts";

export const DIALECTS = ["timeplus", "asa"] as const;
export type Dialect = (typeof DIALECTS)[number];

export interface Name {
  readonly text: string;
  readonly span: Span;
}

/** Operators, CASE and the predicates are calls, under the names that Timeplus gives them. */
export type Expr = Literal | IntervalLiteral | Reference | Member | Call | Cast | Star;

export interface Literal {
  readonly kind: "literal";
  readonly value: null | boolean | Numeric | string;
  /** Whether a number was written with a point or an exponent. */
  readonly isFloat?: boolean;
  readonly span: Span;
}

export interface IntervalLiteral {
  readonly kind: "interval";
  readonly interval: Interval;
  readonly span: Span;
}

export interface Reference {
  readonly kind: "reference";
  readonly name: string;
  readonly span: Span;
}

/** `target.name`: a column of a source, or a field of a record. */
export interface Member {
  readonly kind: "member";
  readonly target: Expr;
  readonly name: Name;
  readonly span: Span;
}

export interface Call {
  readonly kind: "call";
  /** As written. */
  readonly name: string;
  readonly args: readonly Expr[];
  readonly distinct?: boolean;
  readonly filter?: Expr | undefined;
  /** ASA's `OVER (ORDER BY …)` on an aggregate. */
  readonly orderBy?: readonly Ordering[] | undefined;
  readonly span: Span;
}

export interface Cast {
  readonly kind: "cast";
  readonly input: Expr;
  readonly type: DataType;
  /** Gives NULL instead of rejecting the row. */
  readonly lenient: boolean;
  readonly span: Span;
}

export interface Star {
  readonly kind: "star";
  readonly target?: Expr | undefined;
  readonly except: readonly Name[];
  readonly span: Span;
}

export interface Ordering {
  readonly expr: Expr;
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

export interface Partitioning {
  readonly keys: readonly Expr[];
  readonly count?: number | undefined;
  readonly span: Span;
}

export type Table =
  | { readonly kind: "named"; readonly name: Name }
  | { readonly kind: "subquery"; readonly query: Query }
  | {
      readonly kind: "function";
      readonly name: Name;
      readonly table: Table;
      readonly args: readonly Expr[];
      readonly span: Span;
    };

export interface Source {
  readonly table: Table;
  readonly alias?: Name | undefined;
  readonly timestampBy?: Expr | undefined;
  /** ASA's PARTITION BY, or Timeplus's SHUFFLE BY: it shards, and changes no result. */
  readonly shardBy?: Partitioning | undefined;
}

export interface SelectItem {
  readonly expr: Expr;
  readonly alias?: Name | undefined;
}

export interface Select {
  readonly kind: "select";
  readonly distinct: boolean;
  readonly items: readonly SelectItem[];
  readonly into?: Name | undefined;
  readonly from?: Source | undefined;
  readonly where?: Expr | undefined;
  /** Timeplus's PARTITION BY, whose keys are also group keys. */
  readonly substreams?: Partitioning | undefined;
  readonly groupBy?: readonly Expr[] | "all" | undefined;
  readonly having?: Expr | undefined;
  readonly span: Span;
}

export interface Union {
  readonly kind: "union";
  readonly sides: readonly (Select | Query)[];
  readonly distinct: boolean;
  readonly span: Span;
}

export interface Setting {
  readonly name: Name;
  readonly value: string;
  readonly valueSpan: Span;
}

export interface Step {
  readonly name: Name;
  readonly query: Query;
}

export interface Query {
  readonly kind: "query";
  readonly steps: readonly Step[];
  readonly body: Select | Union | Query;
  readonly orderBy: readonly Ordering[];
  readonly limit?: number | undefined;
  readonly offset: number;
  /** `EMIT … WITH DELAY` is here as the setting `delay`. */
  readonly settings: readonly Setting[];
  readonly span: Span;
}

export interface ColumnDefinition {
  readonly name: Name;
  readonly type?: DataType | undefined;
  readonly fallback?: Expr | undefined;
  /** An ALIAS column is always computed, and left out of `*`. */
  readonly isAlias: boolean;
}

export interface CreateStream {
  readonly kind: "createStream";
  readonly name: Name;
  readonly columns: readonly ColumnDefinition[];
  /** ASA's CREATE TABLE gives some fields a type, and lets the others through. */
  readonly isPartial: boolean;
  readonly eventTime?: Expr | undefined;
  readonly settings: readonly Setting[];
}

export type Statement = Query | CreateStream;

export interface Script {
  readonly text: string;
  readonly dialect: Dialect;
  readonly statements: readonly Statement[];
}

export function childrenOf(expr: Expr): readonly Expr[] {
  switch (expr.kind) {
    case "literal":
    case "interval":
    case "reference":
    case "star":
      return [];
    case "member":
      return [expr.target];
    case "cast":
      return [expr.input];
    case "call":
      return expr.args;
  }
}

type Part = Query | Select | Union | Table;

/** Every query, SELECT and table in the script, however deep. */
export function partsOf(script: Script): Part[] {
  const within = (part: Part): Part[] => [part, ...innerParts(part).flatMap(within)];
  return script.statements.flatMap((statement) => (statement.kind === "query" ? within(statement) : []));
}

function innerParts(part: Part): readonly Part[] {
  switch (part.kind) {
    case "query":
      return [part.body, ...part.steps.map((step) => step.query)];
    case "union":
      return part.sides;
    case "select":
      return part.from ? [part.from.table] : [];
    case "function":
      return [part.table];
    case "subquery":
      return [part.query];
    case "named":
      return [];
  }
}
