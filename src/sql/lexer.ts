import { fail, type Span } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import type { Dialect } from "./ast.ts";

export interface Token extends Span {
  /** A `word` is a keyword or a bare name, or a short interval such as `5m`. */
  readonly kind: "word" | "quoted" | "string" | "number" | "symbol" | "end";
  /** Without quotes and escapes. */
  readonly text: string;
}

const SPACE = /\s+|--[^\n]*|\/\*[\s\S]*?\*\//y;
const NUMBER = /(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?(?![\p{L}\p{N}_.])/iuy;
const WORD = /(?:\d+\.(?=\d))?[\p{L}\p{N}_][\p{L}\p{N}\p{M}_$]*/uy;
const SYMBOL = /<=|>=|<>|!=|==|!<|!>|\|\||::|->|[-+*/%=<>(),;.?:[\]{}&|^~$]/y;
const POSITION = /\d+(?![\p{L}\p{N}_])/uy;
const ESCAPES = new Map(["n\n", "t\t", "r\r", "0\0", "\\\\", "''", '""'].map(([letter, meaning]) => [letter, meaning]));

const isOperand = ({ kind, text }: Token): boolean => kind !== "symbol" || text === ")" || text === "]";

/** After `INSERT … FORMAT JSONEachRow`, the rest of the script is data. */
const startsInlineRows = (tokens: readonly Token[]): boolean =>
  tokens.at(-2)?.kind === "word" &&
  /^format (jsoneachrow|csvwithnames)$/i.test(`${tokens.at(-2)?.text} ${tokens.at(-1)?.text}`) &&
  tokens[tokens.findLastIndex(({ text, kind }) => kind === "symbol" && text === ";") + 1].text.toLowerCase() ===
    "insert";

/** `base` is where the text lies in the script, for SQL that is written inside a string. */
export function tokenize(sql: string, dialect: Dialect, base = 0): Token[] {
  if (sql.length > LIMITS.sqlCharacters) fail("too_large", `the SQL is longer than ${LIMITS.sqlCharacters} characters`);
  const tokens: Token[] = [];
  let at = 0;
  const match = (pattern: RegExp): string | undefined => {
    pattern.lastIndex = at;
    return pattern.exec(sql)?.[0];
  };
  const add = (kind: Token["kind"], text: string, end = at + text.length): void => {
    tokens.push({ kind, text, start: base + at, end: base + end });
    at = end;
  };
  const refuse = (message: string, hint?: string): never =>
    fail("syntax", message, { start: base + at, end: base + at + 1 }, hint);
  const addQuoted = (kind: Token["kind"], close: string, backslashes: boolean): void => {
    let text = "";
    for (let p = at + 1; p < sql.length; p++) {
      if (backslashes && sql[p] === "\\") text += ESCAPES.get(sql[++p]) ?? `\\${sql[p]}`;
      else if (sql[p] !== close) text += sql[p];
      else if (sql[p + 1] === close) text += sql[++p];
      else {
        add(kind, text, p + 1);
        return;
      }
    }
    refuse(`this ${kind === "string" ? "string" : "name"} is never closed`, `end it with ${close}`);
  };

  while (at < sql.length) {
    const first = sql[at];
    const space = match(SPACE);
    if (space !== undefined) at += space.length;
    else if (startsInlineRows(tokens)) add("string", sql.slice(at).trimEnd().replace(/;$/, ""), sql.length);
    else if (first === "N" && sql[at + 1] === "'") at++;
    else if (first === "'") addQuoted("string", first, dialect === "timeplus");
    else if (first === '"' || first === "`") addQuoted("quoted", first, false);
    else if (first === "[" && dialect === "asa") addQuoted("quoted", "]", false);
    else if (sql.startsWith("/*", at)) refuse("this comment is never closed", "end it with */");
    else if (sql.startsWith("$$", at)) {
      const close = sql.indexOf("$$", at + 2);
      if (close < 0) refuse("this string is never closed", "end it with $$");
      add("string", sql.slice(at + 2, close), close + 2);
    } else if (first === "." && tokens.at(-1)?.end === base + at && isOperand(tokens[tokens.length - 1])) {
      // In `t.1.2` the digits are positions.
      add("symbol", first);
      const digits = match(POSITION);
      if (digits !== undefined) add("number", digits);
    } else {
      const number = match(NUMBER);
      const word = number ?? match(WORD);
      if (word !== undefined) add(number === undefined ? "word" : "number", word);
      else
        add(
          "symbol",
          match(SYMBOL) ?? refuse(`unexpected character "${first}"`, "strings take ', and names take \" or `"),
        );
    }
  }
  add("end", "");
  return tokens;
}
