import { fail } from "../data/errors.ts";
import type { Match, Pattern, Source } from "./ast.ts";
import type { Cursor } from "./cursor.ts";
import { parseExpression, parseExpressions, parseLimitDuration } from "./expression-parser.ts";

export function parseMatch(cursor: Cursor, left: Source): Match {
  const span = cursor.next();
  return cursor.parenthesized(() => {
    const duration = parseLimitDuration(cursor);
    const partitionBy = cursor.accept("partition by") ? parseExpressions(cursor) : [];
    cursor.expect("measures");
    const measures = cursor.list(() => ({
      expr: parseExpression(cursor),
      alias: cursor.at("as") ? cursor.alias() : undefined,
    }));
    cursor.accept("one row per match");
    if (cursor.accept("after match skip") && !cursor.accept("to next row"))
      cursor.unsupported("any skip but TO NEXT ROW");
    cursor.expect("pattern");
    const pattern = cursor.parenthesized(() => parseChoice(cursor));
    cursor.expect("define");
    const definitions = cursor.list(() => {
      const name = cursor.name("a variable");
      cursor.expect("as");
      return { name, condition: parseExpression(cursor) };
    });
    return { kind: "match", left, duration, partitionBy, measures, pattern, definitions, span };
  });
}

function parseChoice(cursor: Cursor): Pattern {
  const choices: Pattern[] = [];
  do {
    const parts = [parseRepeat(cursor)];
    while (!cursor.at(")") && !cursor.at("|")) parts.push(parseRepeat(cursor));
    choices.push({ kind: "sequence", parts });
  } while (cursor.accept("|"));
  return { kind: "choice", parts: choices };
}

const QUANTIFIERS = [
  ["*", 0, Infinity],
  ["+", 1, Infinity],
  ["?", 0, 1],
] as const;

function parseRepeat(cursor: Cursor): Pattern {
  const part: Pattern = cursor.at("(")
    ? cursor.parenthesized(() => parseChoice(cursor))
    : { kind: "row", variable: cursor.accept(".") ? undefined : cursor.name("a variable") };
  let [least, most]: readonly number[] =
    QUANTIFIERS.find(([symbol]) => cursor.accept(symbol))
      ?.slice(1)
      .map(Number) ?? [];
  if (least === undefined) {
    if (!cursor.accept("{")) return part;
    least = cursor.at(",") ? 0 : cursor.wholeNumber("a count");
    most = !cursor.accept(",") ? least : cursor.at("}") ? Infinity : cursor.wholeNumber("a count");
    if (most < least) fail("syntax", "the second count is below the first", cursor.peek(-1));
    cursor.expect("}");
  }
  return { kind: "repeat", part, least, most, isGreedy: !cursor.accept("?") };
}
