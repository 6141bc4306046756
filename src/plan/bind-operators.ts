/** Operators and the other forms that are not plain calls: their types, and what they lower to. */

import { UNIT_MS } from "../data/calendar.ts";
import { fail, type Span } from "../data/errors.ts";
import { readSpelling } from "../data/time-spelling.ts";
import { BOOL, type DataType, FLOAT, INT, isNumeric, isTemporal, NULL, NUMBER, TIME, typeName } from "../data/types.ts";
import { MOST_DECIMAL_DIGITS } from "../sql/type-parser.ts";
import { cast, coerce, type Located, labelOf, unify } from "./coercion.ts";
import { type Context, originOf, timeStyleOf } from "./context.ts";
import {
  type Arithmetic,
  type ComparisonOperator,
  calculate,
  type Expr,
  float,
  type Literal,
  literal,
  logic,
  ordinalOf,
} from "./expr.ts";

export interface Form {
  readonly least: number;
  readonly most: number;
  lower(context: Context, args: readonly Located[], span: Span): Expr;
}

const binary = (lower: (context: Context, left: Located, right: Located, span: Span) => Expr): Form => ({
  least: 2,
  most: 2,
  lower: (context, [left, right], span) => lower(context, left, right, span),
});

const unary = (lower: (context: Context, operand: Located) => Expr): Form => ({
  least: 1,
  most: 1,
  lower: (context, [operand]) => lower(context, operand),
});

const negated = (form: Form): Form => ({ ...form, lower: (...args) => logic("not", form.lower(...args)) });

export const holdsTimes = (context: Context, { expr }: Located): boolean =>
  isTemporal(expr.type) || originOf(context, expr.type).field?.times === "text";

function arithmetic(context: Context, operator: Arithmetic["operator"], left: Located, right: Located): Expr {
  if (operator === "-" && holdsTimes(context, left) && holdsTimes(context, right)) {
    const [to, from] = [left, right].map((operand) => coerce(context, operand, TIME));
    const areDates = [left, right].every(({ expr }) => expr.type.kind === "date");
    return calculate(calculate(to, "-", from, FLOAT), "/", float(areDates ? UNIT_MS.day : UNIT_MS.second));
  }
  const [a, b] = [left, right].map((operand) => coerce(context, operand, NUMBER));
  const kinds = [a.type.kind, b.type.kind];
  const type = operator === "/" || kinds.includes("float") ? FLOAT : kinds.includes("number") ? NUMBER : INT;
  const [first, second] = [a, b].map((operand) => (operand.type.kind === "int" ? 0 : (operand.type.scale ?? NaN)));
  const scale = operator === "*" ? first + second : Math.max(first, second);
  const isDecimal = type === FLOAT && operator !== "/" && scale <= MOST_DECIMAL_DIGITS;
  return {
    kind: "arithmetic",
    operator,
    args: [a, b],
    type: isDecimal ? { ...FLOAT, digits: MOST_DECIMAL_DIGITS, scale } : type,
    rejectsZero: context.script.dialect === "asa",
  };
}

const spellsTime = ({ expr }: Located): boolean =>
  expr.kind === "literal" && typeof expr.value === "string" && readSpelling(expr.value) !== undefined;

/** The type in which two operands are compared; undefined if that is decided for each row. */
function comparedAs(
  context: Context,
  operator: ComparisonOperator,
  sides: readonly [Located, Located],
): DataType | undefined {
  const types = sides.map(({ expr }) => expr.type);
  if (types.every((type) => type.kind === "date")) return types[0];
  if (types.some(isTemporal)) return { kind: "time", zone: types.find((type) => type.zone)?.zone };
  const isUntyped = types.some((type) => type.kind === "any");
  // As text, '2026-03-01T09:00' would come after '2026-03-01 10:00'.
  if (isUntyped && sides.some(spellsTime) && (operator !== "=" || sides.some((side) => holdsTimes(context, side))))
    return TIME;
  const isText = ({ expr }: Located) => expr.kind === "literal" && typeof expr.value === "string";
  if (operator !== "=" && sides.some(isText) && sides.some((side) => holdsTimes(context, side))) return TIME;
  if (sides.every((side) => holdsTimes(context, side))) return TIME;
  if (isUntyped) return undefined;
  if (types[0].kind === types[1].kind) return types[0];
  if (types.some(isNumeric)) return NUMBER;
  return types.find((type) => type.kind !== "string");
}

function comparison(context: Context, operator: ComparisonOperator, left: Located, right: Located, span: Span): Expr {
  if (left.expr.type.kind === "null" || right.expr.type.kind === "null") return literal(null, BOOL);
  const enumType = [left, right].find(({ expr }) => expr.type.labels)?.expr.type;
  if (enumType && operator !== "=") {
    const [a, b] = [left, right].map((side) => ({
      ...side,
      expr: ordinalOf(side.expr.type.kind === "string" ? cast(context, side, enumType) : side.expr),
    }));
    return comparison(context, operator, a, b, span);
  }
  const bare = labelOf(context, right.span);
  if (holdsTimes(context, left) && /^(19|20)\d\d(-\d\d?){0,2}$/.test(bare)) {
    fail(
      "type",
      `${bare} is a number here, and is compared with a time`,
      right.span,
      "write a date in quotes, as in '2026-03-01'",
    );
  }
  const type = comparedAs(context, operator, [left, right]);
  const [a, b] = [left, right].map((side) => (type ? coerce(context, side, type) : side.expr));
  const style = timeStyleOf(context, a.type.origin ? a.type : b.type);
  return { kind: "comparison", operator, args: [a, b], type: BOOL, style, label: labelOf(context, span) };
}

const compares = (operator: ComparisonOperator): Form =>
  binary((context, left, right, span) => comparison(context, operator, left, right, span));

const MOST_COMPARED_IN_TURN = 8;

function membership(context: Context, [subject, ...list]: readonly Located[], span: Span): Expr {
  const tests = list.map((item) => comparison(context, "=", subject, item, span));
  const [first] = tests;
  const valueIn = (test: Expr) =>
    test.kind === "comparison" && test.args[1].kind === "literal" ? test.args[1] : undefined;
  const values = tests.map(valueIn);
  const isUniform = values.every((value) => value !== undefined && value.type.kind === values[0]?.type.kind);
  if (tests.length <= MOST_COMPARED_IN_TURN || !isUniform || first.kind !== "comparison")
    return { ...logic("or"), args: tests };
  return {
    kind: "membership",
    args: [first.args[0]],
    values: (values as Literal[]).map(({ value }) => value),
    type: BOOL,
    style: first.style,
  };
}

function caseOf(context: Context, args: readonly Located[], span: Span): Expr {
  if (args.length % 2 === 0) fail("arguments", "each condition needs a value, and one more value must come last", span);
  const isValue = (i: number) => i % 2 === 1 || i === args.length - 1;
  const { args: values, type } = unify(
    context,
    args.filter((_, i) => isValue(i)),
  );
  return { kind: "case", args: args.map((arg, i) => (isValue(i) ? values[i >> 1] : coerce(context, arg, BOOL))), type };
}

const connective = (kind: "and" | "or"): Form => ({
  least: 2,
  most: Infinity,
  lower: (context, args) => ({ kind, args: args.map((arg) => coerce(context, arg, BOOL)), type: BOOL }),
});

const IS_NULL = unary((_, { expr }) => logic("isNull", expr));
const IN: Form = { least: 2, most: Infinity, lower: membership };
const IF: Form = { least: 3, most: 3, lower: caseOf };
const COALESCE: Form = {
  least: 1,
  most: Infinity,
  lower: (context, args) => ({ kind: "coalesce", ...unify(context, args) }),
};

const BETWEEN: Form = {
  least: 3,
  most: 3,
  lower: (context, [subject, low, high], span) =>
    logic("and", comparison(context, ">=", subject, low, span), comparison(context, "<=", subject, high, span)),
};

const NULL_IF = binary((context, value, other, span) => {
  const located = (expr: Expr) => ({ expr, span });
  return caseOf(
    context,
    [located(comparison(context, "=", value, other, span)), located(literal(null, NULL)), value],
    span,
  );
});

const SAME = binary((context, left, right, span) => {
  const bothNull = logic("and", logic("isNull", left.expr), logic("isNull", right.expr));
  return { kind: "coalesce", args: [comparison(context, "=", left, right, span), bothNull], type: BOOL };
});

const operation = (operator: Arithmetic["operator"]): Form =>
  binary((context, left, right) => {
    const text = [left, right].find(
      ({ expr }) => expr.kind === "literal" && typeof expr.value === "string" && Number.isNaN(Number(expr.value)),
    );
    if (text && operator === "+")
      fail(
        "type",
        `+ adds numbers, and this is ${typeName(text.expr.type)}`,
        text.span,
        "join text with || or concat()",
      );
    return arithmetic(context, operator, left, right);
  });

export const FORMS = new Map<string, Form>(
  Object.entries({
    plus: operation("+"),
    minus: operation("-"),
    multiply: operation("*"),
    divide: operation("/"),
    modulo: operation("%"),
    mod: operation("%"),
    negate: unary((context, operand) => arithmetic(context, "*", operand, { ...operand, expr: literal(-1, INT) })),
    equals: compares("="),
    not_equals: negated(compares("=")),
    less: compares("<"),
    less_or_equals: compares("<="),
    greater: compares(">"),
    greater_or_equals: compares(">="),
    is_not_distinct_from: SAME,
    is_distinct_from: negated(SAME),
    between: BETWEEN,
    not_between: negated(BETWEEN),
    in: IN,
    not_in: negated(IN),
    is_null: IS_NULL,
    is_not_null: negated(IS_NULL),
    and: connective("and"),
    or: connective("or"),
    not: unary((context, operand) => logic("not", coerce(context, operand, BOOL))),
    if: IF,
    iif: IF,
    multi_if: { least: 3, most: Infinity, lower: caseOf },
    case_with_expression: {
      least: 4,
      most: Infinity,
      lower: (context, [subject, ...args], span) => {
        const isTest = (i: number) => i % 2 === 0 && i < args.length - 1;
        return caseOf(
          context,
          args.map((arg, i) => (isTest(i) ? { ...arg, expr: comparison(context, "=", subject, arg, span) } : arg)),
          span,
        );
      },
    },
    coalesce: COALESCE,
    if_null: COALESCE,
    ifnull: COALESCE,
    isnull: { ...COALESCE, least: 2 },
    null_if: NULL_IF,
    nullif: NULL_IF,
  } satisfies Record<string, Form>),
);

/** An operator on expressions that the planner has made. */
export function formOf(context: Context, name: string, span: Span, ...args: Expr[]): Expr {
  return (FORMS.get(name) as Form).lower(
    context,
    args.map((expr) => ({ expr, span })),
    span,
  );
}
