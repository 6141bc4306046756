import { jsonText } from "../data/convert.ts";
import { fail, failOnFault, type Span } from "../data/errors.ts";
import { fromHost } from "../data/host-values.ts";
import { isoTime } from "../data/iso-time.ts";
import { NESTED, TIME } from "../data/types.ts";
import { isInstant, isNested } from "../data/value.ts";
import type { Expr } from "./ast.ts";
import type { Cursor } from "./cursor.ts";
import { parseType } from "./type-parser.ts";

/** `?`, `$1`, `$name`, `:name`, `{name}` or `{name:type}`. The value becomes a literal, and is never read as SQL. */
export function parseParameter(cursor: Cursor): Expr | undefined {
  const first = cursor.peek();
  const isBraced = cursor.accept("{");
  if (!isBraced && !cursor.at("?") && !cursor.at("$") && !cursor.at(":")) return undefined;
  let key: string;
  if (!isBraced && cursor.next().text === "?") key = String(cursor.parameterCount++);
  else
    key =
      cursor.peek().kind === "number"
        ? String(Number(cursor.next().text) - 1)
        : cursor.anyName("the name of a parameter").text;
  const type = isBraced && cursor.accept(":") ? parseType(cursor) : undefined;
  if (isBraced) cursor.expect("}");
  const span = cursor.spanFrom(first);
  if (!Object.hasOwn(cursor.parameters, key))
    fail("missing_parameter", "this parameter has no value", span, "pass it in params");
  const input = literalOf((cursor.parameters as Record<string, unknown>)[key], span);
  return type ? { kind: "cast", input, type, lenient: false, span } : input;
}

function literalOf(given: unknown, span: Span): Expr {
  const value = failOnFault(span, () => fromHost(given));
  if (!isInstant(value) && !isNested(value))
    return { kind: "literal", value, isFloat: typeof value === "number" && !Number.isSafeInteger(value), span };
  const text = isInstant(value) ? isoTime(value.ms) : jsonText(value);
  return {
    kind: "cast",
    input: { kind: "literal", value: text, span },
    type: isInstant(value) ? TIME : NESTED,
    lenient: false,
    span,
  };
}
