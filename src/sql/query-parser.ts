import { intervalMs } from "../data/calendar.ts";
import { fail } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import {
  type Emit,
  type Expr,
  type Partitioning,
  type Query,
  queryOf,
  type Select,
  type SelectItem,
  type Setting,
  type Source,
  type Step,
  type Table,
  type Union,
} from "./ast.ts";
import type { Cursor } from "./cursor.ts";
import { parseExpression, parseOrderings, parseSigned } from "./expression-parser.ts";
import { intervalText } from "./units.ts";

const JOIN_WORDS = ["join", "inner", "left", "right", "full", "cross", "outer", "asof", "latest"];

export function parseQuery(cursor: Cursor): Query {
  const first = cursor.peek();
  const steps = cursor.accept("with") ? cursor.list(() => parseStep(cursor)) : [];
  const body = parseUnion(cursor);
  const orderBy = cursor.accept("order by") ? parseOrderings(cursor) : [];
  let limit = cursor.accept("limit") ? cursor.wholeNumber("a number of rows") : undefined;
  let offset = 0;
  if (limit !== undefined && cursor.accept(",")) [offset, limit] = [limit, cursor.wholeNumber("a number of rows")];
  else if (cursor.accept("offset")) offset = cursor.wholeNumber("a number of rows");
  if (offset > 0 && !cursor.accept("rows")) cursor.accept("row");
  if (limit === undefined && (cursor.accept("fetch first") || cursor.accept("fetch next"))) {
    limit = cursor.wholeNumber("a number of rows");
    if (!cursor.accept("row only")) cursor.expect("rows only");
  }
  if (cursor.at("by")) cursor.unsupported("LIMIT … BY");
  const settings: Setting[] = [];
  const emit = cursor.accept("emit") ? parseEmit(cursor, settings) : undefined;
  if (cursor.accept("settings")) settings.push(...cursor.list(() => parseSetting(cursor)));
  if (cursor.at("union"))
    fail("syntax", "UNION cannot follow this clause", cursor.peek(), "put the query before it in parentheses");
  return { kind: "query", steps, body, orderBy, limit, offset, settings, emit, span: cursor.spanFrom(first) };
}

function parseStep(cursor: Cursor): Step {
  const name = cursor.anyName("the name of a step");
  cursor.expect("as");
  return { name, query: cursor.parenthesized(() => parseQuery(cursor)) };
}

function parseUnion(cursor: Cursor): Select | Union | Query {
  const first = cursor.peek();
  const side = () => (cursor.at("(") ? cursor.parenthesized(() => parseQuery(cursor)) : parseSelect(cursor));
  let sides: (Select | Query)[] = [side()];
  while (cursor.accept("union")) {
    const distinct = !cursor.accept("all") && cursor.accept("distinct");
    sides.push(cursor.at("select") || cursor.at("(") ? side() : parseBareSide(cursor));
    if (distinct) {
      cursor.deepen();
      const span = cursor.spanFrom(first);
      sides = [queryOf({ kind: "union", sides, distinct, span })];
    }
  }
  if (cursor.at("except") || cursor.at("intersect")) cursor.unsupported(cursor.peek().text.toUpperCase());
  return sides.length === 1 ? sides[0] : { kind: "union", sides, distinct: false, span: cursor.spanFrom(first) };
}

/** ASA writes `UNION b` for `UNION SELECT * FROM b`. */
function parseBareSide(cursor: Cursor): Select {
  const first = cursor.peek();
  const from = parseSource(cursor);
  const span = cursor.spanFrom(first);
  return { kind: "select", distinct: false, items: [{ expr: { kind: "star", except: [], span } }], from, span };
}

function parseSelect(cursor: Cursor): Select {
  const first = cursor.peek();
  cursor.expect("select");
  const distinct = cursor.accept("distinct");
  if (cursor.at("top") && cursor.peek(1).kind === "number")
    cursor.unsupported("TOP", `write LIMIT ${cursor.peek(1).text} at the end of the query`);
  const items = cursor.list(() => parseItem(cursor));
  const into = cursor.accept("into") ? cursor.anyName("the name of an output") : undefined;
  let from = cursor.accept("from") ? parseSource(cursor) : undefined;
  if (cursor.at(",") || JOIN_WORDS.some((word) => cursor.at(word))) cursor.unsupported("JOIN or APPLY");
  if (cursor.at("match_recognize")) cursor.unsupported("MATCH_RECOGNIZE");
  const where = cursor.accept("where") ? parseExpression(cursor) : undefined;
  let substreams = from && cursor.at("partition by") ? parsePartitioning(cursor) : undefined;
  // A shard count is ASA's, even where nothing else in the script is.
  if (from && substreams && (substreams.count !== undefined || cursor.dialect === "asa")) {
    [from, substreams] = [{ ...from, shardBy: substreams }, undefined];
  } else if (from && cursor.at("shuffle by")) from = { ...from, shardBy: parsePartitioning(cursor) };
  const groupBy = cursor.accept("group by all")
    ? "all"
    : cursor.accept("group by")
      ? parseExpressions(cursor)
      : undefined;
  const having = cursor.accept("having") ? parseExpression(cursor) : undefined;
  return {
    kind: "select",
    distinct,
    items,
    into,
    from,
    where,
    substreams,
    groupBy,
    having,
    span: cursor.spanFrom(first),
  };
}

const parseExpressions = (cursor: Cursor): Expr[] => cursor.list(() => parseExpression(cursor));

function parseItem(cursor: Cursor): SelectItem {
  if (cursor.dialect === "asa" && cursor.atName() && cursor.at("=", 1)) {
    const alias = cursor.name("a name");
    cursor.expect("=");
    const expr = parseExpression(cursor);
    const later = cursor.alias();
    if (later === undefined) return { expr, alias };
    // With a name of its own, the item was a comparison after all.
    const left: Expr = { kind: "reference", name: alias.text, span: alias.span };
    if (expr.kind === "call" && ["and", "or"].includes(expr.name)) {
      fail(
        "syntax",
        `"${alias.text} =" names this column, and so does AS`,
        later.span,
        "put the comparison in parentheses",
      );
    }
    return {
      expr: { kind: "call", name: "equals", args: [left, expr], span: { start: alias.span.start, end: expr.span.end } },
      alias: later,
    };
  }
  const expr = parseExpression(cursor);
  return { expr, alias: expr.kind === "star" ? undefined : cursor.alias() };
}

function parseSource(cursor: Cursor): Source {
  let source: Source = { table: parseTable(cursor), alias: cursor.alias() };
  for (;;) {
    if (source.timestampBy === undefined && cursor.accept("timestamp by")) {
      source = { ...source, timestampBy: parseExpression(cursor) };
      if (cursor.at("over")) cursor.unsupported("TIMESTAMP BY … OVER");
    } else if (source.shardBy === undefined && cursor.dialect === "asa" && cursor.at("partition by")) {
      source = { ...source, shardBy: parsePartitioning(cursor) };
    } else return source;
  }
}

function parseTable(cursor: Cursor): Table {
  if (cursor.at("(")) return { kind: "subquery", query: cursor.parenthesized(() => parseQuery(cursor)) };
  if (cursor.peek().kind === "string") {
    fail(
      "syntax",
      "FROM takes the name of an input",
      cursor.peek(),
      `write FROM data, and pass -i data=${cursor.peek().text}`,
    );
  }
  const name = cursor.at("[") ? cursor.anyName("an input") : cursor.name("an input");
  if (!cursor.at("(")) return { kind: "named", name };
  const operands = cursor.parenthesized(() => ({
    table: parseTable(cursor),
    args: cursor.accept(",") ? parseExpressions(cursor) : [],
  }));
  return { kind: "function", name, ...operands, span: cursor.spanFrom(name.span) };
}

function parsePartitioning(cursor: Cursor): Partitioning {
  const first = cursor.next();
  cursor.expect("by");
  const keys = parseExpressions(cursor);
  const count = cursor.accept("into") ? cursor.wholeNumber("a number of shards") : undefined;
  const span = cursor.spanFrom(first);
  if (count !== undefined && (count < 1 || count > LIMITS.shards))
    fail("bad_shard_count", `INTO takes 1 to ${LIMITS.shards} shards`, span);
  return { keys, count, span };
}

/** A delay is added to the settings. */
function parseEmit(cursor: Cursor, settings: Setting[]): Emit {
  const first = cursor.peek(-1);
  let emit: Omit<Emit, "span"> = {};
  const duration = (least: number): { ms: number; expr: Expr & { kind: "interval" } } => {
    const expr = parseSigned(cursor);
    const ms = expr.kind === "interval" ? intervalMs(expr.interval) : NaN;
    return expr.kind === "interval" && ms >= least
      ? { ms, expr }
      : fail("syntax", "this takes a length of time", expr.span, "such as 500ms or 5s");
  };
  for (;;) {
    if (cursor.accept("periodic") || cursor.accept("with batch")) emit = { ...emit, periodMs: duration(1).ms };
    else if (cursor.accept("on update")) emit = { ...emit, onUpdate: true };
    else if (cursor.accept("timeout") || cursor.accept("with timeout")) emit = { ...emit, timeoutMs: duration(1).ms };
    else if (cursor.accept("with delay") || cursor.accept("delay")) {
      const { expr } = duration(0);
      settings.push({
        name: { text: "delay", span: expr.span },
        value: intervalText(expr.interval),
        valueSpan: expr.span,
      });
    } else if (!["stream", "after window close", "after watermark", "and"].some((phrase) => cursor.accept(phrase)))
      break;
  }
  if (["changelog", "per", "last", "after", "repeat"].some((word) => cursor.at(word))) {
    cursor.unsupported("this form of EMIT", "there are PERIODIC, ON UPDATE, WITH DELAY and TIMEOUT");
  }
  return { ...emit, span: cursor.spanFrom(first) };
}

export function parseSetting(cursor: Cursor): Setting {
  const name = cursor.name("the name of a setting");
  cursor.expect("=");
  const value = cursor.peek();
  if (value.kind === "symbol" || value.kind === "end") cursor.unexpected("a value");
  return { name, value: cursor.next().text, valueSpan: value };
}
