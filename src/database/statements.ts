import { fail } from "../data/errors.ts";
import { firstSelect } from "../plan/bind-query.ts";
import { EVENT_TIME_FIELD, isHiddenField } from "../plan/catalog.ts";
import type { Script, Statement } from "../sql/ast.ts";
import type { Parameters } from "../sql/cursor.ts";
import { parseScript } from "../sql/script-parser.ts";
import { withoutSecrets } from "../sql/secrets.ts";
import { quotedName, typeSql } from "../sql/sql-text.ts";
import { intervalText } from "../sql/units.ts";
import type { ViewRecord } from "../storage/catalog-store.ts";
import type { Engine } from "./engine.ts";
import { changeFunction } from "./function-statements.ts";
import { insert } from "./insert-statement.ts";
import { WARNING_COLUMN } from "./query.ts";
import { Results } from "./results.ts";
import { adviceOf, explainView } from "./shard-advice.ts";
import type { Stream } from "./stream.ts";
import { createStreamSql } from "./stream-definition.ts";
import { alterStream, copyStream, createStream, deleteRows, dropStream, rename } from "./stream-statements.ts";
import { systemTableRecord } from "./system-columns.ts";
import { statusOf } from "./system-tables.ts";
import { changeToken } from "./tokens.ts";

export interface StatementOptions {
  readonly params?: Parameters | undefined;
  readonly cursor?: string | undefined;
  readonly isReadOnly?: boolean;
}

const READING: readonly Statement["kind"][] = ["query", "explain", "explainView", "describe", "show"];

/** Runs the statements in turn, and gives the results of the last. */
export async function execute(
  engine: Engine,
  sql: string,
  { params, cursor, isReadOnly }: StatementOptions = {},
): Promise<Results> {
  const script = parseScript(sql, undefined, params);
  const isChange = (statement: Statement) =>
    !READING.includes(statement.kind) || (statement.kind === "show" && statement.what === "tokens");
  if (isReadOnly && script.statements.some(isChange)) fail("forbidden", "this token may only read");
  let results = Results.of([], []);
  const warnings: string[] = [];
  for (const statement of script.statements) {
    await results.drain();
    engine.checkOpen();
    const outcome = await run(engine, { ...script, statements: [statement] }, statement, cursor);
    if (typeof outcome === "string") warnings.push(outcome);
    results = outcome instanceof Results ? outcome : Results.of([], []);
  }
  const isSilent = results.columns.length === 0;
  return isSilent && warnings.length > 0
    ? Results.of(
        [WARNING_COLUMN],
        warnings.map((warning) => [warning]),
      )
    : results;
}

/** Rows, a warning, or nothing. */
type Outcome = Results | string | undefined;

async function run(engine: Engine, script: Script, statement: Statement, cursor: string | undefined): Promise<Outcome> {
  switch (statement.kind) {
    case "query": {
      const { into } = firstSelect(statement);
      if (into !== undefined && into.text.toLowerCase() !== "output") {
        fail(
          "misplaced_into",
          "a query gives its rows to its reader",
          into.span,
          `to fill a stream, write CREATE MATERIALIZED VIEW name INTO ${into.text} AS …`,
        );
      }
      return engine.subscribe(script, cursor);
    }
    case "explain":
      return Results.of(
        ["plan"],
        engine
          .explain(engine.schema.plan({ ...script, statements: [statement.query] }))
          .trimEnd()
          .split("\n")
          .map((line) => [line]),
      );
    case "explainView":
      return Results.of(
        ["plan"],
        explainView(engine, statement.name)
          .split("\n")
          .map((line) => [line]),
      );
    case "show":
      return show(engine, statement.what);
    case "describe":
      return describe(engine, statement);
    case "insert":
      await insert(engine, script, statement);
      return undefined;
    default:
      return engine.change(() => change(engine, script, statement));
  }
}

type Change = Exclude<Statement, { kind: "query" | "explain" | "explainView" | "show" | "describe" | "insert" }>;

async function change(engine: Engine, script: Script, statement: Change): Promise<Outcome> {
  const { schema, views } = engine;
  if (statement.kind === "token") return changeToken(schema, statement);
  if (statement.kind === "delete") return Results.of(["deleted"], [[await deleteRows(engine, script, statement)]]);
  if (statement.kind === "createStream") await createStream(engine, script, statement);
  else if (statement.kind === "createFunction" || statement.kind === "dropFunction")
    await changeFunction(engine, script, statement);
  else if (statement.kind === "copyStream") await copyStream(engine, statement);
  else if (statement.kind === "rename") await rename(engine, statement);
  else if (statement.kind === "createView") return views.create(script, statement);
  else if (statement.kind === "pause") await views.setPaused(statement.name, statement.isPaused);
  else if (statement.kind !== "drop") await alterStream(engine, script, statement);
  else {
    const { name, what, ifExists } = statement;
    const { view, stream } = schema.find(name.text);
    if ((view ?? stream) === undefined) return ifExists ? undefined : schema.unknown(what, name);
    if (view !== undefined && (what === "view" || view.materialized)) await views.drop(name, view);
    else
      await dropStream(
        engine,
        name,
        what === "stream"
          ? schema.plainStream(name)
          : fail("not_a_view", `${name.text} is a stream`, name.span, "use DROP STREAM"),
      );
  }
  return undefined;
}

function show({ schema, views }: Engine, what: (Statement & { kind: "show" })["what"]): Results {
  if (what === "tokens")
    return Results.of(
      ["name", "access"],
      schema.record.tokens.map(({ name, access }) => [name, access]),
    );
  if (what === "functions")
    return Results.of(
      ["name", "statement"],
      (schema.record.functions ?? []).map(({ name, sql }) => [name, sql]),
    );
  if (what === "streams") {
    const streams = schema.record.streams
      .filter(({ name }) => !name.startsWith("_tp_"))
      .flatMap(({ name }) => (schema.find(name).view ? [] : schema.plainStream({ text: name })));
    return Results.of(
      ["name", "rows", "bytes", "ttl"],
      streams.map(({ name, log, ttl, sendAway }) => [
        name,
        sendAway ? null : log.rowCount,
        sendAway ? null : log.byteSize,
        ttl ? intervalText(ttl) : null,
      ]),
    );
  }
  const rows = schema.record.views.map((view) => {
    const running = views.of(view);
    if (running === undefined) return [view.name, "view", ...Array(8).fill(null)];
    const {
      failure,
      backlog,
      activity: { counts },
      stateBytes,
    } = running;
    return [
      view.name,
      statusOf(view, running),
      backlog,
      counts.late,
      counts.rejected,
      stateBytes,
      failure?.message ?? running.trouble ?? null,
      counts.corrected,
      view.materialized?.warning ?? null,
      adviceOf(running.loads) ?? null,
    ];
  });
  return Results.of(
    ["name", "status", "backlog", "late", "rejected", "state_bytes", "error", "corrected", "warning", "advice"],
    rows,
  );
}

function describe({ schema }: Engine, { name, asSql }: Statement & { kind: "describe" }): Results {
  const { view, stream } = schema.find(name.text);
  const viewSql = ({ name: own, sql, materialized }: ViewRecord) =>
    `create ${materialized ? "materialized " : ""}view ${quotedName(own)}${materialized?.ownsTarget === false ? ` into ${quotedName(stream?.name ?? "")}` : ""} as ${sql}`;
  const streamSql = ({ record }: Stream) =>
    createStreamSql({
      ...record,
      columns: record.columns.filter((column) => !isHiddenField(column.name)),
      settings: record.isExternal ? record.settings.map((setting) => withoutSecrets(setting)) : record.settings,
    });
  if (asSql)
    return Results.of(
      ["statement"],
      [[view ? viewSql(view) : streamSql(stream ?? schema.unknown("stream or view", name))]],
    );
  if (stream === undefined) {
    const table = systemTableRecord(name.text);
    const { sql, dialect } =
      view ?? (table ? { ...table, sql: `select * from ${table.name}` } : schema.unknown("stream or view", name));
    return Results.of(
      ["name", "type", "default"],
      schema
        .plan(parseScript(sql, dialect))
        .plan.outputs[0].columns.map((column) => [column.name, typeSql(column.type), null]),
    );
  }
  const { columns, script, timeType } = stream.definition.profile;
  const rows = columns
    .filter(({ definition }) => !isHiddenField(definition.name.text))
    .map(({ type, definition: { name: column, fallback } }) => [
      column.text,
      typeSql(type),
      fallback ? script.text.slice(fallback.span.start, fallback.span.end) : null,
    ]);
  return Results.of(
    ["name", "type", "default"],
    [...rows, [EVENT_TIME_FIELD, typeSql(timeType), stream.definition.timeColumn ?? null]],
  );
}
