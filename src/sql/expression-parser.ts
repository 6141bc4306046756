import { fail, type Span } from "../data/errors.ts";
import { parseNumber } from "../data/number-text.ts";
import { DATE, TIME } from "../data/types.ts";
import type { Call, Expr, Literal, Ordering, Star } from "./ast.ts";
import { Cursor } from "./cursor.ts";
import { tokenize } from "./lexer.ts";
import { parseParameter } from "./parameters.ts";
import { parseType } from "./type-parser.ts";
import { parseInterval, shortInterval, unitNamed } from "./units.ts";

type Operators = Readonly<Record<string, string>>;

const COMPARISONS: Operators = {
  "=": "equals",
  "==": "equals",
  "<>": "not_equals",
  "!=": "not_equals",
  "<": "less",
  ">": "greater",
  "<=": "less_or_equals",
  ">=": "greater_or_equals",
  "!>": "less_or_equals",
  "!<": "greater_or_equals",
  like: "like",
  ilike: "ilike",
  "not like": "not_like",
  "not ilike": "not_ilike",
  "is distinct from": "is_distinct_from",
  "is not distinct from": "is_not_distinct_from",
};

/** From the loosest binding to the tightest. */
const ARITHMETIC: readonly Operators[] = [
  { "||": "concat" },
  { "+": "plus", "-": "minus", "&": "bit_and", "|": "bit_or", "^": "bit_xor" },
  { "*": "multiply", "/": "divide", "%": "modulo" },
];

const CONSTANTS = { null: null, true: true, false: false };

function call(cursor: Cursor, first: Span, name: string, args: readonly Expr[]): Call {
  return { kind: "call", name, args, span: cursor.spanFrom(first) };
}

function acceptOperator(cursor: Cursor, operators: Operators): string | undefined {
  for (const phrase in operators) if (cursor.accept(phrase)) return operators[phrase];
  return undefined;
}

export function parseExpression(cursor: Cursor): Expr {
  const condition = parseChain(cursor, "or", () => parseChain(cursor, "and", () => parseNegation(cursor)));
  if (!cursor.accept("?")) return condition;
  return cursor.nested(() => {
    const whenTrue = parseExpression(cursor);
    cursor.expect(":");
    return call(cursor, condition.span, "if", [condition, whenTrue, parseExpression(cursor)]);
  });
}

/** Parses SQL that the script holds in a string, such as the value of `event_time_column`. */
export function parseQuotedSql<T>(cursor: Cursor, parse: (inner: Cursor) => T): T {
  const { text, start } = cursor.next();
  const inner = new Cursor(tokenize(text, cursor.dialect, start + 1), cursor.dialect);
  const result = parse(inner);
  if (inner.peek().kind !== "end") inner.unexpected("the end of the string");
  return result;
}

function parseChain(cursor: Cursor, keyword: string, operand: () => Expr): Expr {
  const args = [operand()];
  while (cursor.accept(keyword)) args.push(operand());
  return args.length === 1 ? args[0] : call(cursor, args[0].span, keyword, args);
}

function parseNegation(cursor: Cursor): Expr {
  const first = cursor.peek();
  if (!cursor.accept("not")) return parsePredicate(cursor);
  return call(cursor, first, "not", [cursor.nested(() => parseNegation(cursor))]);
}

/** Applies `suffix` for as long as it finds one. Each takes less stack than a parenthesis, so it counts as half a level. */
function withSuffixes(cursor: Cursor, first: Expr, suffix: (left: Expr) => Expr | undefined): Expr {
  return cursor.nested(() => {
    let left = first;
    for (let next = suffix(left); next !== undefined; next = suffix(left)) {
      cursor.deepen(0.5);
      left = next;
    }
    return left;
  });
}

function parsePredicate(cursor: Cursor): Expr {
  return withSuffixes(cursor, parseArithmetic(cursor), (left) => {
    const build = (name: string, ...rest: Expr[]) => call(cursor, left.span, name, [left, ...rest]);
    const comparison = acceptOperator(cursor, COMPARISONS);
    if (comparison !== undefined) return build(comparison, parseArithmetic(cursor));
    if (cursor.accept("is null")) return build("is_null");
    if (cursor.accept("is not null")) return build("is_not_null");
    const truth = acceptOperator(cursor, { "is not": "is_distinct_from", is: "is_not_distinct_from" });
    if (truth !== undefined) {
      return cursor.at("true") || cursor.at("false")
        ? build(truth, parsePrimary(cursor))
        : cursor.unexpected("NULL, TRUE or FALSE");
    }
    const range = acceptOperator(cursor, { between: "between", "not between": "not_between" });
    if (range !== undefined) {
      const low = parseArithmetic(cursor);
      cursor.expect("and");
      return build(range, low, parseArithmetic(cursor));
    }
    const membership = acceptOperator(cursor, { in: "in", "not in": "not_in" });
    if (membership === undefined) return undefined;
    const list = cursor.parenthesized(() => cursor.list(() => parseExpression(cursor)));
    return call(cursor, left.span, membership, [left, ...list]);
  });
}

function parseArithmetic(cursor: Cursor, level = 0): Expr {
  if (level === ARITHMETIC.length) return parseSigned(cursor);
  return withSuffixes(cursor, parseArithmetic(cursor, level + 1), (left) => {
    const name = acceptOperator(cursor, ARITHMETIC[level]);
    return name === undefined ? undefined : call(cursor, left.span, name, [left, parseArithmetic(cursor, level + 1)]);
  });
}

export function parseSigned(cursor: Cursor): Expr {
  const first = cursor.peek();
  const sign = acceptOperator(cursor, { "-": "negate", "~": "bit_not", "+": "" });
  if (sign === undefined) return parsePostfix(cursor, parsePrimary(cursor));
  if (sign === "negate" && cursor.peek().kind === "number")
    return parsePostfix(cursor, parseNumberLiteral(cursor, first, "-"));
  const operand = cursor.nested(() => parseSigned(cursor));
  if (sign === "negate" && operand.kind === "interval") {
    return {
      ...operand,
      interval: { ...operand.interval, count: -operand.interval.count },
      span: cursor.spanFrom(first),
    };
  }
  return sign === "" ? operand : call(cursor, first, sign, [operand]);
}

function parseNumberLiteral(cursor: Cursor, first: Span, sign: string): Literal {
  const { text } = cursor.next();
  const span = cursor.spanFrom(first);
  const value =
    parseNumber(sign + text) ??
    fail("precision", `${sign}${text} does not fit in 64 bits`, span, `write ${text}.0 for a float`);
  return { kind: "literal", value, isFloat: /\D/.test(text), span };
}

function parsePostfix(cursor: Cursor, first: Expr): Expr {
  return withSuffixes(cursor, first, (target) => {
    if (target.kind === "star") return undefined;
    if (cursor.accept(". *")) return parseStar(cursor, target.span, target);
    if (cursor.accept(".")) {
      const name = cursor.anyName("a field name");
      return { kind: "member", target, name, span: cursor.spanFrom(target.span) };
    }
    if (cursor.accept("::")) {
      const type = parseType(cursor);
      return { kind: "cast", input: target, type, lenient: false, span: cursor.spanFrom(target.span) };
    }
    if (!cursor.accept("[")) return undefined;
    const index = parseExpression(cursor);
    cursor.expect("]");
    return call(cursor, target.span, "array_element", [target, index]);
  });
}

function parseStar(cursor: Cursor, first: Span, target?: Expr): Star {
  const column = () => cursor.name("a column name");
  const except = !(cursor.accept("except") || cursor.accept("exclude"))
    ? []
    : cursor.at("(")
      ? cursor.parenthesized(() => cursor.list(column))
      : [column()];
  return { kind: "star", target, except, span: cursor.spanFrom(first) };
}

function parsePrimary(cursor: Cursor): Expr {
  const first = cursor.peek();
  if (first.kind === "number") return parseNumberLiteral(cursor, first, "");
  if (first.kind === "string") return { kind: "literal", value: cursor.next().text, span: first };
  for (const [word, value] of Object.entries(CONSTANTS))
    if (cursor.accept(word)) return { kind: "literal", value, span: first };
  if (cursor.accept("*")) return parseStar(cursor, first);
  if (cursor.at("select") || cursor.at("( select"))
    cursor.unsupported("a subquery in an expression", "select from it, or name it in WITH");
  if (cursor.at("(")) return { ...cursor.parenthesized(() => parseExpression(cursor)), span: cursor.spanFrom(first) };
  if (
    cursor.at("[") &&
    [1, 2].every((ahead) => cursor.peek(ahead).kind === "word") &&
    cursor.at("]", 3) &&
    !cursor.at("not", 1)
  ) {
    // Two bare words are no expression, so this is a name in either dialect.
    const { text, span } = cursor.anyName("a name");
    return { kind: "reference", name: text, span };
  }
  if (cursor.accept("[")) return cursor.nested(() => parseArray(cursor, first));
  if (cursor.accept("case")) return cursor.nested(() => parseCase(cursor, first));
  if (cursor.accept("system . timestamp")) {
    cursor.accept("( )");
    return call(cursor, first, "System.Timestamp", []);
  }
  const literal = first.kind === "word" ? parseTimeLiteral(cursor) : parseParameter(cursor);
  if (literal !== undefined) return literal;
  const { text } = cursor.name("an expression");
  return cursor.at("(") ? parseCall(cursor, first, text) : { kind: "reference", name: text, span: first };
}

/** `5m`, `interval 5 minute`, `interval '5 minutes'`, `timestamp '…'` or `date '…'`. */
function parseTimeLiteral(cursor: Cursor): Expr | undefined {
  const first = cursor.peek();
  const following = cursor.peek(1);
  if (following.kind === "string" && (cursor.accept("timestamp") || cursor.accept("date"))) {
    const type = first.text.toLowerCase() === "date" ? DATE : TIME;
    return { kind: "cast", input: parsePrimary(cursor), type, lenient: false, span: cursor.spanFrom(first) };
  }
  let interval = shortInterval(first.text);
  if (interval !== undefined) cursor.next();
  else if (/^\d+ns$/.test(first.text))
    fail("precision", "nanoseconds are finer than any time here", first, "use us or ms");
  else if (cursor.at("interval") && (following.kind === "string" || /^\d/.test(following.text))) {
    cursor.next();
    const amount = cursor.next().text;
    interval = parseInterval(amount);
    if (interval === undefined) {
      if (!/^-?\d+(\.\d+)?$/.test(amount))
        fail("syntax", `"${amount}" is not an interval`, following, "write it as interval 5 minute");
      const unit = unitNamed(cursor.peek().text) ?? cursor.unexpected("a unit, such as second or day");
      cursor.next();
      interval = { count: Number(amount), unit };
    }
  }
  return interval && { kind: "interval", interval, span: cursor.spanFrom(first) };
}

function parseArray(cursor: Cursor, first: Span): Expr {
  const elements = cursor.at("]") ? [] : cursor.list(() => parseExpression(cursor));
  if (!cursor.accept("]")) {
    fail(
      "syntax",
      'expected "]"',
      cursor.peek(),
      'here [ ] makes an array; for a name, write "two words" or --set dialect=asa',
    );
  }
  return call(cursor, first, "array_cast", elements);
}

function parseCase(cursor: Cursor, first: Span): Expr {
  const subject = cursor.at("when") ? undefined : parseExpression(cursor);
  const args: Expr[] = [];
  do {
    cursor.expect("when");
    args.push(parseExpression(cursor));
    cursor.expect("then");
    args.push(parseExpression(cursor));
  } while (cursor.at("when"));
  args.push(cursor.accept("else") ? parseExpression(cursor) : { kind: "literal", value: null, span: first });
  cursor.expect("end");
  return subject
    ? call(cursor, first, "case_with_expression", [subject, ...args])
    : call(cursor, first, "multi_if", args);
}

function parseCall(cursor: Cursor, first: Span, name: string): Expr {
  const lower = name.toLowerCase();
  if (lower === "cast" || lower === "try_cast") {
    const operands = cursor.parenthesized(() => {
      const input = parseExpression(cursor);
      if (!cursor.accept(",")) cursor.expect("as");
      return { input, type: cursor.peek().kind === "string" ? parseQuotedSql(cursor, parseType) : parseType(cursor) };
    });
    return { kind: "cast", ...operands, lenient: lower === "try_cast", span: cursor.spanFrom(first) };
  }
  const isDatePart = lower === "extract" && cursor.at("from", 2);
  const { distinct, args } = cursor.parenthesized(() => {
    const distinct = cursor.accept("distinct");
    if (!distinct) cursor.accept("all");
    const args = cursor.at(")") ? [] : cursor.list(() => parseExpression(cursor));
    for (const keyword of ["from", "for"])
      if (args.length > 0 && cursor.accept(keyword)) args.push(parseExpression(cursor));
    if (cursor.at("->")) cursor.unsupported("a lambda");
    return { distinct, args };
  });
  const clause = <T>(keywords: string, parse: () => T): T =>
    cursor.parenthesized(() => {
      cursor.expect(keywords);
      return parse();
    });
  const filter =
    cursor.at("filter (") && cursor.accept("filter") ? clause("where", () => parseExpression(cursor)) : undefined;
  const isOrdered = (cursor.at("over ( order by") && cursor.accept("over")) || cursor.accept("within group");
  const orderBy = isOrdered ? clause("order by", () => parseOrderings(cursor)) : undefined;
  if (cursor.at("over (")) cursor.unsupported("a function OVER a partition or a duration");
  return { ...call(cursor, first, isDatePart ? "datepart" : name, args), distinct, filter, orderBy };
}

export function parseOrderings(cursor: Cursor): Ordering[] {
  return cursor.list(() => {
    const expr = parseExpression(cursor);
    const descending = !cursor.accept("asc") && cursor.accept("desc");
    return { expr, descending, nullsFirst: !cursor.accept("nulls last") && cursor.accept("nulls first") };
  });
}
