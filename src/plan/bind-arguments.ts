import { type Interval, intervalMs, isMonthUnit } from "../data/calendar.ts";
import { fail, type Span } from "../data/errors.ts";
import { suggestion } from "../data/suggest.ts";
import { ANY, BOOL, type DataType, FLOAT, INT, NUMBER, STRING, TIME } from "../data/types.ts";
import { type ManualEntry, type Param, type ParamKind, parseParam, signatureOf } from "../functions/definition.ts";
import type * as ast from "../sql/ast.ts";
import { checkedZone } from "../sql/type-parser.ts";
import { UNITS, unitNamed } from "../sql/units.ts";

/** The types of the parameters that take a value of the row. */
export const VALUE_TYPES: Partial<Record<ParamKind, DataType>> = {
  any: ANY,
  bool: BOOL,
  number: NUMBER,
  int: INT,
  float: FLOAT,
  count: FLOAT,
  string: STRING,
  time: TIME,
  array: { kind: "nested", shape: "array" },
  record: { kind: "nested", shape: "record" },
};

export const kindAt = (params: readonly Param[], index: number): ParamKind =>
  parseParam(params[Math.min(index, params.length - 1)]).kind;

/** The entry whose parameters fit the arguments. */
export function overloadFor<T extends ManualEntry>(
  entries: readonly T[],
  name: string,
  args: readonly ast.Expr[],
  span: Span,
): T {
  const fits = ({ params }: T): boolean => {
    const parsed = params.map(parseParam);
    const most = parsed.at(-1)?.repeats ? Infinity : parsed.length;
    if (args.length < parsed.filter((param) => !param.isOptional).length || args.length > most) return false;
    return args.every((arg, i) =>
      ["interval", "lambda"].every((kind) => (kindAt(params, i) === kind) === (arg.kind === kind)),
    );
  };
  const forms = entries.map((entry) => signatureOf(name, entry.params)).join(" or ");
  return entries.find(fits) ?? fail("arguments", `these are not the arguments of ${name}`, span, `write ${forms}`);
}

export function textOf(arg: ast.Expr): string | undefined {
  return arg.kind === "literal" && typeof arg.value === "string" ? arg.value : undefined;
}

const PARTS = new Map([
  ...["dayofyear", "dy", "y", "doy"].map((name) => [name, "dayofyear"] as const),
  ...["weekday", "dw", "w"].map((name) => [name, "weekday"] as const),
]);

/** A unit, bare or in quotes. As in T-SQL, `dayofyear` and `weekday` count days where a part is not wanted. */
export function unitOf(arg: ast.Expr, allowsParts: boolean): string {
  const word = arg.kind === "reference" ? arg.name : (textOf(arg) ?? "");
  const part = arg.kind === "reference" || word.length > 1 ? PARTS.get(word.toLowerCase()) : undefined;
  if (part !== undefined) return allowsParts ? part : "day";
  return (
    unitNamed(word) ?? fail("unknown_unit", "this is not a unit of time", arg.span, suggestion(word, UNITS, "units"))
  );
}

export function zoneOf(arg: ast.Expr): string {
  return checkedZone(
    textOf(arg) ?? fail("arguments", "a time zone is a name in quotes", arg.span, "such as 'Europe/Paris'"),
    arg.span,
  );
}

/** A number, or arithmetic on numbers; NaN for anything else. */
export function constantNumber(expr: ast.Expr): number {
  if (expr.kind === "literal") return typeof expr.value === "number" ? expr.value : NaN;
  if (expr.kind !== "call") return NaN;
  const [a, b] = expr.args.map(constantNumber);
  return (
    new Map(Object.entries({ plus: a + b, minus: a - b, multiply: a * b, divide: a / b, negate: -a })).get(expr.name) ??
    NaN
  );
}

export function numberOf(arg: ast.Expr, what: string): number {
  const value = constantNumber(arg);
  return Number.isNaN(value) ? fail("arguments", `${what} must be a number`, arg.span) : value;
}

export function checkedInterval(interval: Interval, span: Span): Interval {
  if (Number.isInteger(interval.count)) return interval;
  if (isMonthUnit(interval.unit)) fail("arguments", "months, quarters and years come in whole numbers", span);
  return { count: intervalMs(interval), unit: "millisecond" };
}
