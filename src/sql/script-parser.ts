import { fail, TidemarkError } from "../data/errors.ts";
import type { ColumnDefinition, CreateStream, Dialect, Expr, Script, Setting, Statement } from "./ast.ts";
import { Cursor } from "./cursor.ts";
import { parseExpression, parseQuotedSql } from "./expression-parser.ts";
import { type Token, tokenize } from "./lexer.ts";
import { parseQuery, parseSetting } from "./query-parser.ts";
import { parseType } from "./type-parser.ts";

export function parseScript(text: string, dialect = detectDialect(text)): Script {
  const cursor = new Cursor(tokenize(text, dialect), dialect);
  const statements: Statement[] = [];
  while (cursor.peek().kind !== "end") {
    if (cursor.accept(";")) continue;
    statements.push(cursor.at("create") ? parseCreate(cursor) : cursor.nested(() => parseQuery(cursor)));
    const isFollowed = [";", "select", "with", "create"].some((word) => cursor.at(word));
    if (!isFollowed && cursor.peek().kind !== "end") cursor.unexpected("the end of the statement");
  }
  return { text, dialect, statements };
}

const ASA_WINDOW = /^(?:(?:tumbling|hopping|sliding)(?:window)?|sessionwindow)$/;

function detectDialect(text: string): Dialect {
  // Text that only one dialect can split into tokens is judged by that one's tokens.
  const cursor = new Cursor(tokensIfAny(text, "timeplus") ?? tokensIfAny(text, "asa") ?? tokenize("", "asa"), "asa");
  let detected: Dialect = "timeplus";
  while (cursor.peek().kind !== "end") {
    if (
      cursor.at("dialect =") &&
      cursor.peek(2).kind === "string" &&
      (cursor.at("settings", -1) || cursor.at(",", -1))
    ) {
      const named = cursor.peek(2).text.toLowerCase();
      if (named === "asa" || named === "timeplus") return named;
    }
    const isSink = cursor.at("into") && cursor.peek(1).kind !== "number";
    const isWindow = cursor.at("(", 1) && ASA_WINDOW.test(cursor.peek().text.toLowerCase());
    if (isSink || isWindow || cursor.at("timestamp by")) detected = "asa";
    if (!cursor.accept("insert into")) cursor.next();
  }
  return detected;
}

function tokensIfAny(text: string, dialect: Dialect): Token[] | undefined {
  try {
    return tokenize(text, dialect);
  } catch (error) {
    if (error instanceof TidemarkError) return undefined;
    throw error;
  }
}

function parseCreate(cursor: Cursor): CreateStream {
  cursor.expect("create");
  const isPartial = cursor.accept("table");
  if (!isPartial && !cursor.accept("stream")) cursor.unsupported("CREATE of anything but a STREAM or a TABLE");
  cursor.accept("if not exists");
  const name = cursor.anyName("the name of the stream");
  const columns = cursor.parenthesized(() => cursor.list(() => parseColumn(cursor)));
  const seen = new Set<string>();
  for (const { name } of columns) {
    if (seen.has(name.text)) fail("duplicate_column", `the column "${name.text}" is declared twice`, name.span);
    seen.add(name.text);
  }
  const settings: Setting[] = [];
  let eventTime: Expr | undefined;
  if (cursor.accept("settings")) {
    cursor.list(() => {
      if (!cursor.accept("event_time_column =")) settings.push(parseSetting(cursor));
      else if (cursor.peek().kind !== "string") eventTime = parseExpression(cursor);
      else if (seen.has(cursor.peek().text))
        eventTime = { kind: "reference", name: cursor.peek().text, span: cursor.next() };
      else eventTime = parseQuotedSql(cursor, parseExpression);
    });
  }
  return { kind: "createStream", name, columns, isPartial, eventTime, settings };
}

function parseColumn(cursor: Cursor): ColumnDefinition {
  const name = cursor.anyName("a column name");
  const type = cursor.at("default") || cursor.at("alias") ? undefined : parseType(cursor);
  cursor.accept("null");
  const isAlias = cursor.accept("alias");
  const fallback = isAlias || cursor.accept("default") ? parseExpression(cursor) : undefined;
  if (cursor.accept("comment")) cursor.next();
  return { name, type, fallback, isAlias };
}
