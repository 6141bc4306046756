import { TidemarkError } from "../data/errors.ts";
import type { Dialect, Script, Statement } from "./ast.ts";
import { Cursor, type Parameters } from "./cursor.ts";
import { type Token, tokenize } from "./lexer.ts";
import { parseQuery } from "./query-parser.ts";
import { parseStatement } from "./statement-parser.ts";

export function parseScript(text: string, dialect = detectDialect(text), parameters?: Parameters): Script {
  const cursor = new Cursor(tokenize(text, dialect), dialect, parameters);
  cursor.parseQuery = () => parseQuery(cursor);
  const statements: Statement[] = [];
  while (cursor.peek().kind !== "end") {
    if (cursor.accept(";")) continue;
    statements.push(parseStatement(cursor));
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
    const isSink = cursor.at("into") && cursor.peek(1).kind !== "number" && !cursor.at("as", 2);
    const isWindow = cursor.at("(", 1) && ASA_WINDOW.test(cursor.peek().text.toLowerCase());
    if (
      isSink ||
      isWindow ||
      ["timestamp by", "limit duration", "cross apply", "outer apply"].some((phrase) => cursor.at(phrase))
    )
      detected = "asa";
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
