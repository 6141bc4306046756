import { fail, type Span } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { closest, matchName, suggestion } from "../data/suggest.ts";
import { EVENT_TIME, INT } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { asaAnalyticsOf, withOwnAnalytics } from "./before-join.ts";
import { numberOf } from "./bind-arguments.ts";
import { timeByKey, withWatermark } from "./bind-clock.ts";
import { locate, scalarCall } from "./bind-expression.ts";
import { bindInput } from "./bind-input.ts";
import type { BoundSource } from "./bind-join.ts";
import { bindJoin, sidesOf } from "./bind-join.ts";
import { bindMatch } from "./bind-match.ts";
import { bindSelect, distinct } from "./bind-select.ts";
import type { Tail } from "./bind-sort.ts";
import { NO_TAIL, sortedByOutput } from "./bind-sort.ts";
import { bindStored } from "./bind-stored.ts";
import { noteRead } from "./bind-topic.ts";
import { bindUnion } from "./bind-union.ts";
import { bindApply, unnest } from "./bind-unnest.ts";
import { bindChangelog, bindDedup } from "./bind-updates.ts";
import { bindWindowFunction } from "./bind-window.ts";
import type { InputProfile } from "./catalog.ts";
import { cast, labelOf } from "./coercion.ts";
import type { Context, StepDefinition } from "./context.ts";
import { calculate, float, literal } from "./expr.ts";
import { selectsOfWindows } from "./group-windows.ts";
import { withoutMacros } from "./macros.ts";
import type { Relation } from "./relation.ts";
import { named } from "./relation.ts";
import { RowScope } from "./row-scope.ts";
import { Rows } from "./rows.ts";
import { partition } from "./schemes.ts";
import { querySettings } from "./settings.ts";

/** The steps in scope after a query's WITH, latest first. */
export function withSteps(visible: readonly StepDefinition[], query: ast.Query): readonly StepDefinition[] {
  const own = new Set<string>();
  let steps = visible;
  for (const { name, query: body } of query.steps) {
    if (own.has(name.text.toLowerCase())) fail("duplicate_step", `there are two steps named "${name.text}"`, name.span);
    if (steps.length === LIMITS.planNodes)
      fail("too_large", `the script has more than ${LIMITS.planNodes} steps`, name.span);
    own.add(name.text.toLowerCase());
    steps = [{ name: name.text, query: body, steps }, ...steps];
  }
  return steps;
}

export function firstSelect(body: ast.Query["body"]): ast.Select {
  return body.kind === "select" ? body : firstSelect(body.kind === "union" ? body.sides[0] : body.body);
}

/** A step is bound anew for each mention, so that the plan is a tree. Only the reading of an input is shared. */
export function bindQuery(outer: Context, query: ast.Query): Relation {
  if (outer.depth > LIMITS.sqlDepth)
    fail("too_deep", `steps are nested more than ${LIMITS.sqlDepth} levels deep`, query.span);
  const settings = { ...outer.settings, ...querySettings(query) };
  const isTable = outer.isTable || settings.query_mode === "table";
  const context = {
    ...outer,
    steps: withSteps(outer.steps, query),
    settings,
    emit: query.emit ?? outer.emit,
    isTable,
    depth: outer.depth + 1,
  };
  return bindBody(context, query.body, query);
}

function bindNested(context: Context, query: ast.Query): Relation {
  const { into } = firstSelect(query);
  if (into !== undefined) fail("misplaced_into", "only a statement's first SELECT can have INTO", into.span);
  return bindQuery({ ...context, emit: undefined }, query);
}

function bindBody(context: Context, body: ast.Query["body"], tail: Tail): Relation {
  if (body.kind === "select") {
    const windows = selectsOfWindows(body)?.map(({ id, select }) =>
      bindBody({ ...context, windowId: id }, select, NO_TAIL),
    );
    if (windows !== undefined) return sortedByOutput(context, bindUnion(context, windows, false, body.span), tail);
    const { relation, qualifier } = body.from
      ? bindSource(context, body.from, new Set(asaAnalyticsOf(body)))
      : { relation: oneRow(context), qualifier: undefined };
    return bindSelect(context, body, relation, qualifier, tail);
  }
  if (body.kind === "query") return sortedByOutput(context, bindQuery(context, body), tail);
  const sides = body.sides.map((side, i) => {
    const { into } = firstSelect(side);
    if (i > 0 && into !== undefined) fail("misplaced_into", "in a UNION, only the first SELECT has INTO", into.span);
    return bindBody(context, side, NO_TAIL);
  });
  const byName = body.sides.every((side) => firstSelect(side).items.some((item) => item.expr.kind === "star"));
  const union = bindUnion(context, sides, byName, body.span);
  return sortedByOutput(context, body.distinct ? distinct(context, union, body.span) : union, tail);
}

function oneRow(context: Context): Relation {
  const untimed = (span: Span): never => fail("no_event_time", "a SELECT without FROM has no event time", span);
  const draft = context.namer.stepsOver({ kind: "scan", input: undefined });
  return {
    draft,
    entries: [],
    hidden: [],
    time: untimed,
    timing: untimed,
    arrival: () => [float(0), float(0)],
    timeline: undefined,
    inputs: [],
  };
}

function qualifierOf({ alias, table }: Pick<ast.Source, "alias" | "table">): string | undefined {
  if (alias !== undefined) return alias.text;
  return table.kind === "named"
    ? table.name.text
    : table.kind === "function"
      ? qualifierOf({ table: table.table })
      : undefined;
}

const scopeOver = (context: Context, { relation, qualifier }: BoundSource): RowScope =>
  new RowScope(context, relation, qualifier);

/** `analytics` are those that a side of a join is to compute. */
function bindSource(context: Context, source: ast.Source, analytics = new Set<ast.Expr>()): BoundSource {
  const { timelineKeys, timestampBy, shardBy } = source;
  const bound = { relation: bindTable(context, source, analytics), qualifier: qualifierOf(source) };
  if (timelineKeys === undefined && shardBy === undefined) return bound;
  const scope = scopeOver(context, bound);
  if (timelineKeys && timestampBy) {
    const timing = timeByKey(
      scope,
      timelineKeys.map((key) => scope.define(key)),
      scope.relation.timing(timestampBy.span),
    );
    scope.change({ timing: () => timing });
  }
  if (shardBy) partition(scope, shardBy);
  return { ...bound, relation: scope.current };
}

const TABLE_FUNCTIONS = ["tumble", "hop", "session", "table", "history", "dedup", "changelog", "rowify", "numbers"];

function bindTableFunction(context: Context, source: ast.Source, table: ast.TableFunction): Relation {
  const name = table.name.text.toLowerCase();
  if (!TABLE_FUNCTIONS.includes(name))
    fail(
      "unknown_function",
      `there is no table function "${name}"`,
      table.name.span,
      suggestion(name, TABLE_FUNCTIONS, "table functions"),
    );
  const own = { ...context, isTable: context.isTable || name === "table", isRaw: context.isRaw || name === "history" };
  const scope = new RowScope(context, bindTable(own, { ...source, table: table.table }), qualifierOf(source));
  if (name === "tumble" || name === "hop" || name === "session") return bindWindowFunction(scope, name, table);
  if (name === "dedup") return bindDedup(scope, table);
  if (name === "changelog") return bindChangelog(scope, table);
  if (table.args.length > 0) fail("arguments", `${name} takes only a source`, table.span);
  if (name !== "rowify") return scope.relation;
  const { timeline } = scope.relation;
  return { ...scope.relation, isRowified: true, timeline: timeline && (() => ({ ...timeline(), append: undefined })) };
}

function bindNumbers(context: Context, { args, span }: ast.Table & { kind: "numbers" }): Relation {
  const [from, count] =
    args.length === 1 ? [0, numberOf(args[0], "the count")] : args.map((arg) => numberOf(arg, "this"));
  if (
    args.length > 2 ||
    !Number.isInteger(from) ||
    !(Number.isInteger(count) && count >= 0 && count <= LIMITS.arrayElements)
  )
    fail("arguments", `numbers takes [from,] a count of at most ${LIMITS.arrayElements}`, span);
  const rows = new Rows(context, oneRow(context));
  const { key } = unnest(rows, { expr: scalarCall(context, "range", float(count)), span });
  return {
    ...rows.current,
    entries: [named("number", calculate(key, "+", literal(from, INT)))],
    arrival: () => [float(0), key],
  };
}

function bindTable(context: Context, source: ast.Source, analytics = new Set<ast.Expr>()): Relation {
  const { table } = source;
  switch (table.kind) {
    case "subquery":
      return retimed(context, bindNested(context, table.query), source);
    case "function":
      return bindTableFunction(context, source, table);
    case "numbers":
      return bindNumbers(context, table);
    case "join": {
      const [left, right] = [table.left, table.right].map((side) =>
        withOwnAnalytics(context, bindSource(context, side, analytics), analytics),
      );
      return bindJoin(context, table, left, right);
    }
    case "apply": {
      const left = bindSource(context, table.left);
      return bindApply(scopeOver(context, left), sidesOf(left), table);
    }
    case "match":
      return bindMatch(scopeOver(context, bindSource(context, table.left)), table);
    case "named":
      return bindNamed(context, source, table);
  }
}

function bindNamed(context: Context, source: ast.Source, table: ast.Table & { kind: "named" }): Relation {
  const { text, span } = table.name;
  const [step] = matchName(text, context.steps, ({ name }) => name);
  if (step !== undefined) return retimed(context, bindNested({ ...context, steps: step.steps }, step.query), source);
  const [input] = matchName(text, context.catalog.inputs, ({ name }) => name);
  if (input !== undefined) return bindProfile(context, input, source);
  const stored = context.catalog.stored?.(text);
  if (stored?.kind === "external") return bindProfile(context, stored.input, source);
  if (stored?.kind === "stream") return retimed(context, bindStored(context, stored), source);
  if (stored !== undefined) {
    const own = { ...context, script: stored.script, steps: [], emit: undefined };
    return retimed(context, bindQuery(own, withoutMacros(own, own.script.statements[0] as ast.Query)), source);
  }
  const near = closest(text, [...context.steps.map(({ name }) => name), ...context.catalog.inputNames]);
  if (context.catalog.stored)
    fail(
      "unknown_stream",
      `there is no stream or view "${text}"`,
      span,
      near ? `did you mean "${near}"?` : "SHOW STREAMS lists them",
    );
  return fail(
    "unknown_input",
    `there is no input "${text}"`,
    span,
    near ? `did you mean "${near}"?` : `give it a file with -i ${text}=PATH`,
  );
}

function bindProfile(context: Context, given: InputProfile, source: ast.Source): Relation {
  const [profile, script] = [noteRead(context, given), given.declared];
  if (script === undefined) return bindInput(context, profile, source);
  const own = { ...context, script, declarations: script.statements as ast.CreateStream[] };
  return retimed(context, bindInput(own, profile, { alias: source.alias }), source);
}

/** TIMESTAMP BY on a step. */
function retimed(context: Context, relation: Relation, source: ast.Source): Relation {
  const { timestampBy } = source;
  if (timestampBy === undefined) return relation;
  const scope = new RowScope(context, relation, qualifierOf(source));
  const label = labelOf(context, timestampBy.span);
  const value = cast(context, locate(scope, timestampBy), EVENT_TIME);
  const time = scope.steps.define(value, label);
  context.eventTimes.add(time.id);
  scope.steps.require(time, `${label} is missing, so the row has no event time`);
  const timing = withWatermark(scope, time, timestampBy.span);
  return { ...scope.current, time: () => time, timing: () => timing, isUntimed: false, closed: undefined };
}
