/** The statements that make, change and fill streams. */

import { fail } from "../data/errors.ts";
import { byName, hasName } from "../data/names.ts";
import type { Value } from "../data/value.ts";
import { DELTA_FIELD, EVENT_TIME_FIELD } from "../plan/catalog.ts";
import type { Table } from "../sql/ast.ts";
import {
  type CreateStream,
  called,
  type Expr,
  type Insert,
  type Name,
  queryOf,
  type Script,
  type Statement,
  type Ttl,
} from "../sql/ast.ts";
import type { StreamRecord } from "../storage/catalog-store.ts";
import type { Engine } from "./engine.ts";
import type { IncomingRows } from "./incoming-rows.ts";
import { evaluate } from "./single-step.ts";
import type { InsertResult, Stream } from "./stream.ts";
import { defineStream, optionsOf, type StreamDefinition } from "./stream-definition.ts";

type Of<Kind extends Statement["kind"]> = Extract<Statement, { kind: Kind }>;

const textOf = (script: Script, { start, end }: Name["span"]): string => script.text.slice(start, end);

const DELTA_COLUMN = { name: DELTA_FIELD, sql: `${DELTA_FIELD} int8 default 1` };

function checkTtl(ttl: Ttl | undefined, { timeColumn }: StreamDefinition): void {
  if (ttl?.column && !hasName([EVENT_TIME_FIELD, timeColumn ?? ""], ttl.column.name)) {
    fail(
      "bad_ttl",
      "a TTL goes by the event time",
      ttl.column.span,
      `use ${EVENT_TIME_FIELD}, or make this column the event_time_column`,
    );
  }
}

export async function createStream({ schema }: Engine, script: Script, statement: CreateStream): Promise<void> {
  const { name, ifNotExists, columns, ttl, settingSpans, primaryKey, isRandom } = statement;
  const { view, stream } = schema.find(name.text);
  if (view ?? stream) return ifNotExists ? undefined : fail("exists", `${name.text} exists already`, name.span);
  if (/^_tp_/i.test(name.text))
    fail("reserved_name", "names that start with _tp_ are the system's", name.span, "choose another");
  const needsDelta =
    optionsOf(statement.settings).mode?.startsWith("changelog") &&
    !columns.some((column) => column.name.text === DELTA_FIELD);
  const record = schema.newStreamRecord(
    {
      name: name.text,
      dialect: script.dialect,
      ttl: ttl?.interval,
      settings: settingSpans.map((span) => textOf(script, span)),
      primaryKey: primaryKey.length > 0 ? primaryKey.map(({ text }) => text) : undefined,
      isRandom: isRandom || undefined,
    },
    [
      ...columns.map((column) => ({ name: column.name.text, sql: textOf(script, column.span) })),
      ...(needsDelta ? [DELTA_COLUMN] : []),
    ],
  );
  checkTtl(ttl, defineStream(record, { ...script, statements: [{ ...statement, isPartial: false }] }));
  const created = await schema.openStream(record);
  try {
    // Its sharding expression is checked by using it.
    const shard: Expr = { kind: "reference", name: "_tp_shard", span: name.span };
    if (statement.sharding) schema.plan({ ...script, statements: [selectFrom(name, shard)] }, Infinity, created);
    await schema.commit({ streams: [...schema.record.streams, record] });
  } catch (error) {
    await schema.removeStream(created);
    throw error;
  }
}

function selectFrom(name: Name, expr: Expr, where?: Expr, isRaw = true) {
  const within = (text: string, table: Table): Table => ({
    kind: "function",
    name: { ...name, text },
    table,
    args: [],
    span: name.span,
  });
  const table = within("table", isRaw ? within("history", { kind: "named", name }) : { kind: "named", name });
  return queryOf({ kind: "select", distinct: false, items: [{ expr }], from: { table }, where, span: name.span });
}

export async function alterStream(
  engine: Engine,
  script: Script,
  statement: Of<"addColumn" | "setTtl" | "setSetting">,
): Promise<void> {
  const { schema } = engine;
  const stream =
    statement.kind === "addColumn" ? schema.plainStream(statement.name) : schema.keptStream(statement.name);
  let { record } = stream;
  if (statement.kind === "setTtl") {
    checkTtl(statement.ttl, stream.definition);
    // Rows that have expired must not come back under a longer TTL.
    if (record.ttl !== undefined) await removeRows(engine, stream, new Float64Array(0));
    record = { ...record, ttl: statement.ttl?.interval };
  } else if (statement.kind === "setSetting") {
    const { name, valueSpan } = statement.setting;
    if (/^(event_time_column|shards|sharding_expr|mode|version_column)$/i.test(name.text))
      fail("bad_setting", `${name.text} cannot be changed`, name.span);
    const others = record.settings.filter(
      (setting) => setting.split("=")[0].trim().toLowerCase() !== name.text.toLowerCase(),
    );
    record = { ...record, settings: [...others, textOf(script, { start: name.span.start, end: valueSpan.end })] };
  } else {
    const { name, span } = statement.column;
    if (byName(record.columns).find(name.text) ?? name.text === EVENT_TIME_FIELD) {
      return statement.ifNotExists
        ? undefined
        : fail("exists", `${record.name} has a column "${name.text}" already`, name.span);
    }
    await checkDefault(engine, script, statement);
    // Each row must be before the column, or have it.
    return stream.whileStill(() => {
      const column = { id: schema.newId(), name: name.text, sql: textOf(script, span), since: stream.log.end };
      return commitStream(schema, { ...record, columns: [...record.columns, column] });
    });
  }
  await commitStream(schema, record);
}

/** The rows that are stored will work out the default whenever they are read, so it must hold for each. */
async function checkDefault(engine: Engine, script: Script, { name, column }: Of<"addColumn">): Promise<void> {
  const { fallback, type, span } = column;
  if (fallback === undefined || fallback.kind === "literal") return;
  const value: Expr = type ? { kind: "cast", input: fallback, type, lenient: false, span } : fallback;
  await engine.subscribe({ ...script, statements: [selectFrom(name, value)] }).drain();
}

async function commitStream(schema: Engine["schema"], record: StreamRecord): Promise<void> {
  withoutPlace(() => defineStream(record));
  await schema.commit({ streams: schema.record.streams.map((each) => (each.id === record.id ? record : each)) });
}

/** For errors whose place is in a stored statement, and not in the user's. */
function withoutPlace(check: () => unknown): void {
  try {
    check();
  } catch (error) {
    throw Object.assign(error as Error, { span: undefined });
  }
}

export async function dropStream(engine: Engine, name: Name, stream: Stream): Promise<void> {
  const { schema, views } = engine;
  if (/^_tp_/.test(stream.name))
    fail("in_use", `${stream.name} is the system's`, name.span, "empty it with TRUNCATE, or give it a TTL");
  views.refuseIfUsed(name, stream.name, "dropped", stream);
  await schema.commit({ streams: schema.record.streams.filter(({ id }) => id !== stream.record.id) });
  await engine.retire(stream, "was dropped");
}

/** The rows are off the disk when it resolves. Returns how many there were. */
export async function deleteRows(engine: Engine, script: Script, { name, where }: Of<"delete">): Promise<number> {
  const stream = engine.schema.keptStream(name);
  const { span } = name;
  const column = (text: string): Expr => ({ kind: "reference", name: text, span });
  const { primaryKey } = stream.definition.profile;
  const key = called("tuple_cast", primaryKey.map(column), span);
  // A key whose current row matches loses all its rows, or an older one would take that place.
  const test =
    where && primaryKey.length > 0
      ? called("in", [key, { kind: "subquery", query: selectFrom(name, key, where, false), span }], span)
      : where;
  const results = engine.subscribe({ ...script, statements: [selectFrom(name, column("_tp_sn"), test)] });
  const batches = await results.all();
  const positions = new Float64Array(batches.reduce((total, { length }) => total + length, 0));
  let filled = 0;
  for (const { columns, length } of batches) {
    positions.set(columns[results.columns[0].index].numbers.subarray(0, length), filled);
    filled += length;
  }
  await removeRows(engine, stream, positions.sort());
  return positions.length;
}

/** Those at these rising positions, and those that have expired. */
async function removeRows(engine: Engine, stream: Stream, positions: Float64Array): Promise<void> {
  // A view must never have to replay rows that are gone, so each saves its state first.
  for (const materializer of engine.views.readersOf(stream)) await materializer.saveNow();
  const { expiry } = stream;
  let next = 0;
  const isKept = (position: number, time: number): boolean => {
    while (positions[next] < position) next++;
    return positions[next] !== position && time >= expiry;
  };
  for (const segment of [...stream.log.segments]) {
    while (positions[next] < segment.first) next++;
    // Rows that have expired cannot be matched, but may be ones that were meant, so they go too.
    const hasAny = segment.extents.some(({ end, minTime }) => positions[next] < end || minTime < expiry);
    if (hasAny) await stream.log.removeFrom(segment, isKept);
  }
}

function insertedNames({ definition }: Stream, { name: target, columns }: Insert, count: number): string[] {
  const all = [
    ...definition.profile.columns
      .filter(({ definition: { isAlias } }) => !isAlias)
      .map(({ definition: { name } }) => name.text),
    EVENT_TIME_FIELD,
  ].sort((a, b) => Number(a === DELTA_FIELD) - Number(b === DELTA_FIELD));
  if (columns === undefined) return all.slice(0, Math.max(count, all.indexOf(EVENT_TIME_FIELD)));
  const names = columns.flatMap((column) => {
    if (column.kind !== "star") return column.kind === "reference" ? column.name : [];
    const except = column.except.map(({ text }) => text);
    return all.filter((name) => !hasName(except, name));
  });
  return new Set(names).size < names.length ? fail("bad_row", "a column is listed twice", target.span) : names;
}

export async function insert(engine: Engine, script: Script, statement: Insert): Promise<InsertResult> {
  const { name, source, key } = statement;
  const stream = engine.writable(name);
  const checkWidth = (names: readonly string[], count: number, span: Name["span"]) => {
    if (count !== names.length)
      fail(
        "bad_row",
        `this gives ${count} values for ${names.length} columns`,
        span,
        `the columns are ${names.join(", ")}`,
      );
  };
  if (Array.isArray(source)) {
    const names = insertedNames(stream, statement, source[0].length);
    for (const row of source) checkWidth(names, row.length, row[0].span);
    const computed = evaluate(
      script,
      engine.schema.catalog(),
      source.flat().filter(({ kind }) => kind !== "literal"),
      engine.surroundings.clock.now(),
    ).reverse();
    const rows = source.map((row) =>
      row.map((expr) => (expr.kind === "literal" ? expr.value : (computed.pop() as Value))),
    );
    return stream.write((incoming) => incoming.addValues(names, rows), { key });
  }
  const results = engine.subscribe({ ...script, statements: [source] });
  try {
    if (results.isLive)
      fail(
        "never_ends",
        "this query never ends",
        source.span,
        "read table(stream), or create a materialized view INTO the stream",
      );
    const names = insertedNames(stream, statement, results.columns.length);
    checkWidth(names, results.columns.length, source.span);
    const columns = results.columns.map(({ index }, i) => ({ name: names[i], index }));
    const batches = await results.all();
    const fill = (incoming: IncomingRows) => {
      incoming.addValues(names, []);
      for (const batch of batches) incoming.addBatch(columns, batch);
    };
    return await engine.writable(name).write(fill, { key });
  } finally {
    results.end();
  }
}
