import { intervalMs, SECOND } from "../data/calendar.ts";
import { fail, failOnFault, type Span } from "../data/errors.ts";
import { hasName } from "../data/names.ts";
import { closest } from "../data/suggest.ts";
import { ANY, BOOL, type DataType, EVENT_TIME, FLOAT, INT, NULL, STRING, TIME, typeName } from "../data/types.ts";
import type { ScalarFunction } from "../functions/definition.ts";
import { entriesNamed, functionNames, SCALARS } from "../functions/registry.ts";
import type * as ast from "../sql/ast.ts";
import { exprsIn } from "../sql/ast.ts";
import { checkedPrecision, typeNamed } from "../sql/type-parser.ts";
import { checkedInterval, kindAt, numberOf, overloadFor, unitOf, VALUE_TYPES, zoneOf } from "./bind-arguments.ts";
import { FORMS } from "./bind-operators.ts";
import { cast, coerce, type Located, labelOf } from "./coercion.ts";
import { type Context, originOf, sessionZone } from "./context.ts";
import type { Lambda } from "./expr.ts";
import { type Constant, type Expr, literal, logic } from "./expr.ts";

/** What the names in an expression refer to. */
export interface Scope {
  readonly context: Context;
  /** Binds references and whatever else the scope gives a meaning; undefined leaves the rest to the general rules. */
  resolve(expr: ast.Expr): Expr | undefined;
}

export const locate = (scope: Scope, expr: ast.Expr): Located => ({
  expr: bindExpression(scope, expr),
  span: expr.span,
});

export const bindAs = (scope: Scope, expr: ast.Expr, type: DataType): Expr =>
  coerce(scope.context, locate(scope, expr), type);

export function bindExpression(scope: Scope, expr: ast.Expr): Expr {
  const resolved = scope.resolve(expr);
  if (resolved !== undefined) return resolved;
  switch (expr.kind) {
    case "literal":
      return literal(expr.value, literalType(expr));
    case "reference":
      return fail("unknown_column", `there is no column "${expr.name}" here`, expr.span);
    case "interval":
      return fail("type", "an interval is not a value", expr.span, "add it to a time, or subtract it from one");
    case "star":
      return fail("syntax", "* stands only in the select list and in count(*)", expr.span);
    case "lambda":
      return fail("syntax", "a lambda stands only as the argument of a function such as array_map", expr.span);
    case "subquery":
      return fail("syntax", "a subquery cannot stand here", expr.span);
    case "member":
      return fieldIn(scope.context, locate(scope, expr.target), expr.name.text);
    case "cast":
      return cast(scope.context, locate(scope, expr.input), expr.type, expr.lenient);
    case "call":
      return bindCall(scope, expr);
  }
}

function literalType({ value, isFloat }: ast.Literal): DataType {
  if (value === null) return NULL;
  return typeof value === "string" ? STRING : typeof value === "boolean" ? BOOL : isFloat ? FLOAT : INT;
}

export function fieldIn(context: Context, { expr, span }: Located, name: string): Expr {
  if (!["any", "nested", "string"].includes(expr.type.kind)) {
    fail("type", `${labelOf(context, span)} is a ${typeName(expr.type)}, which has no fields`, span);
  }
  const keys = originOf(context, expr.type).field?.keys ?? [];
  const near = hasName(keys, name) ? undefined : closest(name, keys);
  if (near !== undefined)
    context.warnings.add(
      `the first rows have no field "${name}" in ${labelOf(context, span)}; did you mean "${near}"?`,
    );
  return { kind: "field", args: [expr], name, type: ANY };
}

function bindCall(scope: Scope, call: ast.Call): Expr {
  const { context } = scope;
  const { args, span } = call;
  const name = call.name.toLowerCase();
  if (call.distinct || call.filter || call.over) {
    if (!functionNames().includes(name)) unknownFunction(call);
    fail("arguments", `${call.name} is not an aggregate, so it takes no DISTINCT, FILTER or OVER`, span);
  }
  if ((name === "plus" || name === "minus") && args.length === 2) {
    const [time, interval] = name === "plus" && args[0].kind === "interval" ? [args[1], args[0]] : args;
    if (interval.kind === "interval")
      return bindScalar(scope, name === "plus" ? "date_add" : "date_sub", [time, interval], span);
  }
  if (name === "not_like" || name === "not_ilike") return logic("not", bindScalar(scope, name.slice(4), args, span));
  const form = FORMS.get(name);
  if (form !== undefined) {
    if (args.length < form.least || args.length > form.most) {
      fail("arguments", `${call.name} takes ${form.most > form.least ? "at least " : ""}${form.least} arguments`, span);
    }
    const isElapsed =
      args.length === 2 &&
      args[0].kind === "call" &&
      args[0].name === "minus" &&
      /^(less|greater|equals|not_equals)/.test(name);
    if (isElapsed && args[1].kind === "interval" && intervalMs(args[1].interval) >= 0) {
      // The difference of two times is in seconds.
      return form.lower(
        context,
        [locate(scope, args[0]), { expr: literal(intervalMs(args[1].interval) / SECOND, FLOAT), span }],
        span,
      );
    }
    return form.lower(
      context,
      args.map((arg) => locate(scope, arg)),
      span,
    );
  }
  const conversion = bindConversion(scope, name, call);
  if (conversion !== undefined) return conversion;
  return entriesNamed(SCALARS, name, context.script.dialect).length > 0
    ? bindScalar(scope, name, args, span)
    : unknownFunction(call);
}

function unknownFunction({ name, span }: ast.Call): never {
  const near = closest(name, functionNames());
  const hint = near === undefined ? "docs/functions.md lists them all" : `did you mean ${near}?`;
  return fail(
    "unknown_function",
    `there is no function "${name}"`,
    { start: span.start, end: span.start + name.length },
    hint,
  );
}

const TIME_CONVERSIONS = new Map([
  ["time", EVENT_TIME],
  ["timezone", TIME],
]);

/** `to_int32(x)`, `to_datetime64(x, 3, 'UTC')`, `to_float64_or_null(x)` and the like. */
function bindConversion(scope: Scope, name: string, { args, span }: ast.Call): Expr | undefined {
  const [, target = "", fallback] = /^to_(\w+?)(?:_or_(null|zero))?$/.exec(name === "date" ? "to_date" : name) ?? [];
  let type = TIME_CONVERSIONS.get(target) ?? typeNamed(target, "timeplus");
  if (type === undefined || type.kind === "any") return undefined;
  const [value, ...rest] = args;
  const digits = target === "datetime64" ? rest.shift() : undefined;
  const zone = type.kind === "time" || type.kind === "date" ? rest.shift() : undefined;
  if (value === undefined || rest.length > 0)
    fail("arguments", `these are not the arguments of ${name}`, span, `write ${name}(value)`);
  if (digits) type = { ...type, precision: checkedPrecision(numberOf(digits, "the number of digits"), digits.span) };
  if (zone) type = { ...type, zone: zoneOf(zone) };
  const converted = cast(scope.context, locate(scope, value), type, fallback !== undefined);
  return fallback === "zero"
    ? { kind: "coalesce", args: [converted, cast(scope.context, { expr: literal(0, INT), span }, type)], type }
    : converted;
}

function bindLambda(scope: Scope, { params, body }: ast.Lambda): Lambda {
  const { context } = scope;
  const refs = params.map((name) => context.namer.ref(ANY, name));
  const paramOf = (expr: ast.Expr) => (expr.kind === "reference" ? refs[params.indexOf(expr.name)] : undefined);
  const resolve = (expr: ast.Expr) => paramOf(expr) ?? (exprsIn(expr).some(paramOf) ? undefined : scope.resolve(expr));
  return { kind: "lambda", params: refs, args: [bindAs({ context, resolve }, body, ANY)], type: ANY };
}

const constant = (value: Constant["value"]): Constant => ({ kind: "constant", value, type: ANY });

function bindScalar(scope: Scope, name: string, written: readonly ast.Expr[], span: Span): Expr {
  const { context } = scope;
  const scalar = overloadFor(entriesNamed(SCALARS, name, context.script.dialect), name, written, span);
  const args = written.map((arg, i): Expr => {
    const kind = kindAt(scalar.params, i);
    const type = VALUE_TYPES[kind];
    if (kind === "count")
      return callOf(entriesNamed(SCALARS, "trunc", context.script.dialect)[0], [bindAs(scope, arg, FLOAT)]);
    if (type !== undefined) return bindAs(scope, arg, type);
    if (arg.kind === "lambda") return bindLambda(scope, arg);
    if (arg.kind === "interval") return constant(checkedInterval(arg.interval, arg.span));
    return constant(kind === "zone" ? { zone: zoneOf(arg) } : unitOf(arg, kind === "part"));
  });
  const zoneIndex = scalar.params.indexOf("zone:zone?");
  const zone =
    zoneIndex < 0
      ? undefined
      : written[zoneIndex]
        ? zoneOf(written[zoneIndex])
        : args.find((arg) => arg.type.zone)?.type.zone;
  if (zoneIndex === args.length) args.push(constant({ zone: zone ?? sessionZone(context) }));
  failOnFault(span, () =>
    scalar.check?.(args.map((arg) => (arg.kind === "literal" || arg.kind === "constant" ? arg.value : undefined))),
  );
  return callOf(scalar, args, zone);
}

export function callOf(scalar: ScalarFunction, args: readonly Expr[], zone?: string): Expr {
  const type = scalar.returns === "first" ? { kind: args[0].type.kind } : scalar.returns;
  return {
    kind: "call",
    scalar: SCALARS.indexOf(scalar),
    args,
    type: type.kind === "time" && zone ? { ...type, zone } : type,
  };
}
