import type { Interval } from "../data/calendar.ts";
import type { IntegerOperator } from "../data/integers.ts";
import type { TimeStyle } from "../data/time-spelling.ts";
import { BOOL, type DataType, FLOAT } from "../data/types.ts";
import type { Numeric } from "../data/value.ts";
import { SCALARS } from "../functions/registry.ts";

/**
 * A typed expression whose names are resolved. It is plain data, so that a plan can go to other threads.
 * A `label` is the user's own text, for messages; it has no meaning.
 */
export type Expr =
  Ref | Literal | Constant | Field | Cast | Arithmetic | Comparison | Membership | Logic | Case | Call | Lambda;

/** A column. Its id is unique in the plan and stays the same wherever the column is passed on. */
export interface Ref {
  readonly kind: "ref";
  readonly id: number;
  readonly type: DataType;
  readonly label: string;
}

/** A time is its milliseconds. */
export type LiteralValue = null | boolean | Numeric | string;

export interface Literal {
  readonly kind: "literal";
  readonly value: LiteralValue;
  readonly type: DataType;
}

/** An argument that is no SQL value. */
export interface Constant {
  readonly kind: "constant";
  readonly value: { readonly zone: string } | Interval | string;
  readonly type: DataType;
}

export interface Field {
  readonly kind: "field";
  readonly args: readonly [Expr];
  readonly name: string;
  readonly type: DataType;
}

export interface Cast {
  readonly kind: "cast";
  readonly args: readonly [Expr];
  readonly type: DataType;
  readonly lenient: boolean;
  /** It stores a value in a declared column, so it may neither cut off a fraction nor overflow a float. */
  readonly isExact?: boolean;
  /** Convert a nested value's elements, or each member of a tuple. */
  readonly converters?: readonly Lambda[] | undefined;
  readonly style: TimeStyle;
  readonly label: string;
}

export interface Arithmetic {
  readonly kind: "arithmetic";
  readonly operator: IntegerOperator | "/";
  readonly args: readonly [Expr, Expr];
  readonly type: DataType;
  /** Whether dividing by zero rejects the row, as in ASA, rather than giving infinity. */
  readonly rejectsZero: boolean;
}

export type ComparisonOperator = "=" | "<" | "<=" | ">" | ">=";

export interface Comparison {
  readonly kind: "comparison";
  readonly operator: ComparisonOperator;
  readonly args: readonly [Expr, Expr];
  readonly type: DataType;
  readonly style: TimeStyle;
  readonly label: string;
}

/** `IN` with a long list of literals of one kind. */
export interface Membership {
  readonly kind: "membership";
  readonly args: readonly [Expr];
  readonly values: readonly LiteralValue[];
  readonly type: DataType;
  readonly style: TimeStyle;
}

export interface Logic {
  readonly kind: "and" | "or" | "not" | "isNull" | "coalesce";
  readonly args: readonly Expr[];
  readonly type: DataType;
}

/** The arguments are pairs of a condition and a value, then the value otherwise. */
export interface Case {
  readonly kind: "case";
  readonly args: readonly Expr[];
  readonly type: DataType;
}

export interface Call {
  readonly kind: "call";
  /** An index into `SCALARS`. */
  readonly scalar: number;
  readonly args: readonly Expr[];
  readonly type: DataType;
}

export interface Lambda {
  readonly kind: "lambda";
  readonly params: readonly Ref[];
  readonly args: readonly [body: Expr];
  readonly type: DataType;
}

export const literal = (value: LiteralValue, type: DataType): Literal => ({ kind: "literal", value, type });
export const float = (value: number): Literal => literal(value, FLOAT);
export const logic = (kind: "and" | "or" | "not" | "isNull", ...args: Expr[]): Logic => ({ kind, args, type: BOOL });

export function refsOf(expr: Expr): Ref[] {
  if (expr.kind === "ref") return [expr];
  const refs = "args" in expr ? expr.args.flatMap(refsOf) : [];
  return expr.kind === "lambda" ? refs.filter(({ id }) => !expr.params.some((param) => param.id === id)) : refs;
}

export function withRefs(expr: Expr, replace: (ref: Ref) => Expr): Expr {
  if (expr.kind === "ref") return replace(expr);
  return "args" in expr ? ({ ...expr, args: expr.args.map((arg) => withRefs(arg, replace)) } as Expr) : expr;
}

export const readsClock = (expr: Expr): boolean =>
  (expr.kind === "call" && SCALARS[expr.scalar].readsClock === true) || ("args" in expr && expr.args.some(readsClock));

/** Equal for expressions that compute the same thing in the same way. */
export function fingerprint(expr: Expr): string {
  return JSON.stringify(expr, (key, value) => {
    if (key === "label") return undefined;
    if (value?.kind === "ref") return value.id;
    return typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))
      ? [String(value)]
      : value;
  });
}
