/** The statements other than queries. */

import { fail } from "../data/errors.ts";
import type { ColumnDefinition, CreateFunction, Expr, Insert, Name, Setting, Statement, Ttl } from "./ast.ts";
import type { Cursor } from "./cursor.ts";
import { parseExpression, parseExpressions, parseLambda, parseQuotedSql } from "./expression-parser.ts";
import { parseQuery, parseSetting } from "./query-parser.ts";
import { parseSystemTable } from "./source-parser.ts";
import { parseType } from "./type-parser.ts";

export function parseStatement(cursor: Cursor): Statement {
  if (cursor.accept("create token")) {
    const name = cursor.anyName("the name of the token");
    const access =
      (["read", "ingest"] as const).find((each) => cursor.accept(`for ${each}`)) ??
      cursor.unexpected("FOR READ or FOR INGEST");
    return { kind: "token", name, access };
  }
  if (cursor.accept("drop token"))
    return { kind: "token", name: cursor.anyName("the name of a token"), access: undefined };
  if (cursor.accept("show tokens")) return { kind: "show", what: "tokens" };
  if (cursor.accept("explain view")) return { kind: "explainView", name: cursor.anyName("the name of a view") };
  if (cursor.accept("explain")) return { kind: "explain", query: cursor.nested(() => parseQuery(cursor)) };
  if (cursor.accept("create")) return parseCreate(cursor);
  if (cursor.accept("insert into")) return parseInsert(cursor);
  if (cursor.accept("alter stream")) return parseAlter(cursor);
  if (cursor.accept("rename stream")) return parseRename(cursor, streamName(cursor));
  if (cursor.accept("show functions")) return { kind: "show", what: "functions" };
  if (cursor.accept("drop function") || cursor.accept("drop aggregate function"))
    return { kind: "dropFunction", ifExists: cursor.accept("if exists"), name: cursor.anyName("a name") };
  if (cursor.accept("drop")) {
    cursor.accept("external");
    const what =
      cursor.accept("stream") || cursor.accept("table")
        ? "stream"
        : acceptView(cursor)
          ? "view"
          : cursor.unexpected("STREAM or VIEW");
    return { kind: "drop", what, ifExists: cursor.accept("if exists"), name: cursor.anyName("a name") };
  }
  if (cursor.accept("delete from")) {
    const name = streamName(cursor);
    cursor.expect("where");
    return { kind: "delete", name, where: parseExpression(cursor) };
  }
  if (cursor.accept("truncate")) {
    cursor.accept("stream");
    return { kind: "delete", name: streamName(cursor), where: undefined };
  }
  if (cursor.accept("show streams")) return { kind: "show", what: "streams" };
  if (cursor.accept("show views") || cursor.accept("show materialized views")) return { kind: "show", what: "views" };
  if (cursor.accept("show create")) {
    if (!cursor.accept("stream") && !cursor.accept("table")) acceptView(cursor);
    return { kind: "describe", name: cursor.anyName("a name"), asSql: true };
  }
  if (cursor.accept("describe") || cursor.accept("desc"))
    return { kind: "describe", name: parseSystemTable(cursor) ?? streamName(cursor), asSql: false };
  cursor.accept("system");
  for (const verb of ["pause", "resume", "unpause"]) {
    if (!cursor.accept(verb)) continue;
    acceptView(cursor);
    return { kind: "pause", name: cursor.anyName("the name of a view"), isPaused: verb === "pause" };
  }
  return cursor.nested(() => parseQuery(cursor));
}

const acceptView = (cursor: Cursor): boolean => cursor.accept("view") || cursor.accept("materialized view");

function streamName(cursor: Cursor): Name {
  cursor.accept("default .");
  return cursor.anyName("the name of a stream");
}

function parseRename(cursor: Cursor, name: Name, column?: Name): Statement {
  cursor.expect("to");
  return { kind: "rename", name, column, to: cursor.anyName("the new name") };
}

function parseCreate(cursor: Cursor): Statement {
  const first = cursor.peek(-1);
  const orReplace = cursor.accept("or replace");
  if (cursor.at("function") || cursor.at("aggregate function"))
    return { kind: "createFunction", orReplace, ...parseFunction(cursor), span: cursor.spanFrom(first) };
  const isMaterialized = cursor.at("materialized");
  if (acceptView(cursor)) {
    const ifNotExists = cursor.accept("if not exists");
    const name = cursor.anyName("the name of the view");
    const target = isMaterialized && cursor.accept("into") ? streamName(cursor) : undefined;
    cursor.expect("as");
    return {
      kind: "createView",
      name,
      isMaterialized,
      orReplace,
      ifNotExists,
      target,
      query: cursor.nested(() => parseQuery(cursor)),
    };
  }
  if (orReplace) cursor.unexpected("VIEW, MATERIALIZED VIEW or FUNCTION");
  const isRandom = cursor.accept("random");
  const isExternal = !isRandom && cursor.accept("external");
  const isTable = cursor.accept("table");
  if (!isTable && !cursor.accept("stream"))
    cursor.unsupported("CREATE of anything but a STREAM, a TABLE, a VIEW or a FUNCTION");
  const ifNotExists = cursor.accept("if not exists");
  const name = streamName(cursor);
  if (cursor.accept("as")) return { kind: "copyStream", name, ifNotExists, model: streamName(cursor) };
  const names = () => cursor.list(() => cursor.anyName("a column name"));
  let primaryKey: Name[] = [];
  const acceptKey = (): boolean => {
    if (!cursor.accept("primary key")) return false;
    primaryKey = cursor.at("(") ? cursor.parenthesized(names) : names();
    return true;
  };
  const columns =
    isExternal && !cursor.at("(")
      ? []
      : cursor.parenthesized(() => cursor.list(() => (acceptKey() ? [] : [parseColumn(cursor)]))).flat();
  const seen = new Set<string>();
  for (const { name: column } of columns) {
    if (seen.has(column.text)) fail("duplicate_column", `the column "${column.text}" is declared twice`, column.span);
    seen.add(column.text);
  }
  // In Timeplus the others lay out the storage, and change no result.
  for (;;) {
    if (cursor.accept("order by") || cursor.accept("partition by")) parseExpression(cursor);
    else if (!acceptKey()) break;
  }
  const ttl = cursor.accept("ttl") ? parseTtl(cursor) : undefined;
  if (cursor.accept("comment")) cursor.next();
  const settings: Setting[] = [];
  const expressions: { eventTime?: Expr; sharding?: Expr } = {};
  const quoted = (): Expr => {
    if (cursor.peek().kind !== "string") return parseExpression(cursor);
    return seen.has(cursor.peek().text)
      ? { kind: "reference", name: cursor.peek().text, span: cursor.next() }
      : parseQuotedSql(cursor, parseExpression);
  };
  const settingSpans = !cursor.accept("settings")
    ? []
    : cursor.list(() => {
        const first = cursor.peek();
        if (cursor.accept("event_time_column =")) expressions.eventTime = quoted();
        else if (cursor.accept("sharding_expr =")) expressions.sharding = quoted();
        else settings.push(parseSetting(cursor));
        return cursor.spanFrom(first);
      });
  if (cursor.accept("comment")) cursor.next();
  return {
    kind: "createStream",
    name,
    ifNotExists,
    columns,
    isPartial: isTable && !isExternal,
    isRandom,
    isExternal,
    primaryKey,
    ttl,
    ...expressions,
    settings,
    settingSpans,
  };
}

function parseFunction(cursor: Cursor): Pick<CreateFunction, "name" | "ifNotExists" | "body"> {
  const isAggregate = cursor.accept("aggregate");
  cursor.expect("function");
  const [ifNotExists, name] = [cursor.accept("if not exists"), cursor.anyName("the name of the function")];
  if (!isAggregate && cursor.accept("as"))
    return { name, ifNotExists, body: parseLambda(cursor) ?? cursor.unexpected("a lambda, such as (x) -> x * 2") };
  const param = () => ({ name: cursor.anyName("the name of a parameter").text, type: parseType(cursor) });
  const params = cursor.parenthesized(() => cursor.list(param));
  cursor.expect("returns");
  const returns = parseType(cursor);
  cursor.expect("language javascript as");
  if (cursor.peek().kind !== "string") cursor.unexpected("the code between $$ and $$");
  const code = cursor.next();
  return {
    name,
    ifNotExists,
    body: { kind: "javascript", name: name.text, isAggregate, params, returns, source: code.text, span: code },
  };
}

function parseColumn(cursor: Cursor): ColumnDefinition {
  const name = cursor.anyName("a column name");
  const type = cursor.at("default") || cursor.at("alias") ? undefined : parseType(cursor);
  cursor.accept("null");
  const isAlias = cursor.accept("alias");
  const fallback = isAlias || cursor.accept("default") ? parseExpression(cursor) : undefined;
  if (cursor.accept("comment")) cursor.next();
  if (cursor.accept("codec")) cursor.parenthesized(() => parseExpressions(cursor));
  return { name, type, fallback, isAlias, span: cursor.spanFrom(name.span) };
}

/** `30d`, `_tp_time + 30d` or `to_datetime(_tp_time) + interval 30 day`. */
function parseTtl(cursor: Cursor): Ttl {
  const expr = parseExpression(cursor);
  cursor.accept("delete");
  if (cursor.at("where")) cursor.unsupported("a TTL with WHERE", "remove such rows with DELETE");
  const [time, length] = expr.kind === "call" && expr.name === "plus" ? expr.args : [undefined, expr];
  const column = time?.kind === "call" && /^to_datetime(64)?$/i.test(time.name) ? time.args[0] : time;
  if (
    length.kind !== "interval" ||
    length.interval.count <= 0 ||
    (column !== undefined && column.kind !== "reference")
  ) {
    fail("bad_ttl", "a TTL is the event time plus an interval", expr.span, "write TTL _tp_time + 30d");
  }
  return { interval: length.interval, column };
}

function parseAlter(cursor: Cursor): Statement {
  const name = streamName(cursor);
  if (cursor.accept("add column"))
    return { kind: "addColumn", name, ifNotExists: cursor.accept("if not exists"), column: parseColumn(cursor) };
  if (cursor.accept("rename column")) return parseRename(cursor, name, cursor.anyName("a column name"));
  if (cursor.accept("modify ttl")) return { kind: "setTtl", name, ttl: parseTtl(cursor) };
  if (cursor.accept("remove ttl")) return { kind: "setTtl", name, ttl: undefined };
  if (cursor.accept("modify setting")) return { kind: "setSetting", name, setting: parseSetting(cursor) };
  return cursor.unexpected("ADD COLUMN, RENAME COLUMN, MODIFY TTL, REMOVE TTL or MODIFY SETTING");
}

function parseInsert(cursor: Cursor): Insert {
  const name = streamName(cursor);
  const hasColumns = cursor.at("(") && !cursor.at("select", 1) && !cursor.at("with", 1);
  const column = (): Expr => {
    if (cursor.at("*")) return parseExpression(cursor);
    const { text, span } = cursor.anyName("a column name");
    return { kind: "reference", name: text, span };
  };
  const columns = hasColumns ? cursor.parenthesized(() => cursor.list(column)) : undefined;
  const key = cursor.accept("settings idempotent_id =") ? cursor.next().text : undefined;
  if (cursor.accept("format")) {
    const isCsv = cursor.accept("csvwithnames");
    if (!isCsv && !cursor.accept("jsoneachrow")) cursor.unexpected("JSONEachRow or CSVWithNames");
    return { kind: "insert", name, columns, key, source: { kind: "text", text: cursor.next().text, isCsv } };
  }
  if (!cursor.accept("values"))
    return { kind: "insert", name, columns, key, source: cursor.nested(() => parseQuery(cursor)) };
  const rows: Expr[][] = [];
  do rows.push(cursor.parenthesized(() => parseExpressions(cursor)));
  while (cursor.accept(",") || cursor.at("("));
  return { kind: "insert", name, columns, key, source: rows };
}
