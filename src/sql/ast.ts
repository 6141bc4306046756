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
  readonly emit?: Emit | undefined;
  readonly span: Span;
}

/** When a live aggregate gives results, other than as its windows close. */
export interface Emit {
  readonly periodMs?: number;
  readonly onUpdate?: boolean;
  readonly timeoutMs?: number;
  readonly span: Span;
}

export interface ColumnDefinition {
  readonly name: Name;
  readonly type?: DataType | undefined;
  readonly fallback?: Expr | undefined;
  /** An ALIAS column is always computed, and left out of `*`. */
  readonly isAlias: boolean;
  readonly span: Span;
}

export interface Ttl {
  readonly interval: Interval;
  readonly column: Reference | undefined;
}

export interface CreateStream {
  readonly kind: "createStream";
  readonly name: Name;
  readonly columns: readonly ColumnDefinition[];
  /** ASA's CREATE TABLE gives some fields a type, and lets the others through. */
  readonly isPartial: boolean;
  readonly ifNotExists: boolean;
  readonly ttl?: Ttl | undefined;
  readonly eventTime?: Expr | undefined;
  readonly sharding?: Expr | undefined;
  readonly settings: readonly Setting[];
  /** Of each `name = value`, the two that are expressions included. */
  readonly settingSpans: readonly Span[];
}

export interface CreateView {
  readonly kind: "createView";
  readonly name: Name;
  readonly isMaterialized: boolean;
  readonly orReplace: boolean;
  readonly ifNotExists: boolean;
  readonly target: Name | undefined;
  readonly query: Query;
}

export interface Insert {
  readonly kind: "insert";
  readonly name: Name;
  /** References, or a star. */
  readonly columns: readonly Expr[] | undefined;
  readonly key: string | undefined;
  readonly source: Query | Expr[][];
}

export type Statement =
  | Query
  | CreateStream
  | CreateView
  | Insert
  | { readonly kind: "drop"; readonly what: "stream" | "view"; readonly name: Name; readonly ifExists: boolean }
  | { readonly kind: "delete"; readonly name: Name; readonly where: Expr | undefined }
  | {
      readonly kind: "addColumn";
      readonly name: Name;
      readonly ifNotExists: boolean;
      readonly column: ColumnDefinition;
    }
  | { readonly kind: "setTtl"; readonly name: Name; readonly ttl: Ttl | undefined }
  | { readonly kind: "setSetting"; readonly name: Name; readonly setting: Setting }
  | { readonly kind: "pause"; readonly name: Name; readonly isPaused: boolean }
  | { readonly kind: "show"; readonly what: "streams" | "views" | "tokens" }
  | { readonly kind: "explain"; readonly query: Query }
  | { readonly kind: "token"; readonly name: Name; readonly access: "read" | "ingest" | undefined }
  | { readonly kind: "describe"; readonly name: Name; readonly asSql: boolean };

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

export const queryOf = (body: Query["body"]): Query => ({
  kind: "query",
  steps: [],
  body,
  orderBy: [],
  offset: 0,
  settings: [],
  span: body.span,
});
