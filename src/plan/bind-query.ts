import { fail, type Span } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { closest, matchName } from "../data/suggest.ts";
import { EVENT_TIME } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { locate } from "./bind-expression.ts";
import { bindInput } from "./bind-input.ts";
import { bindSelect, distinct, NO_TAIL, sortedByOutput, type Tail } from "./bind-select.ts";
import { bindStream } from "./bind-stream.ts";
import { bindUnion } from "./bind-union.ts";
import { bindWindowFunction, withWatermark } from "./bind-window.ts";
import { cast, labelOf } from "./coercion.ts";
import type { Context, StepDefinition } from "./context.ts";
import { float } from "./expr.ts";
import type { Relation } from "./relation.ts";
import { RowScope } from "./row-scope.ts";
import { partitioned } from "./schemes.ts";
import { querySettings } from "./settings.ts";

/** The steps in scope after a query's WITH, latest first. */
export function withSteps(visible: readonly StepDefinition[], query: ast.Query): readonly StepDefinition[] {
  const own = new Set<string>();
  let steps = visible;
  for (const { name, query: body } of query.steps) {
    if (own.has(name.text.toLowerCase())) fail("duplicate_step", `there are two steps named "${name.text}"`, name.span);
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
    const from = body.from ? bindSource(context, body.from) : oneRow(context);
    return bindSelect(context, body, from, body.from && qualifierOf(body.from), tail);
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
  if (alias !== undefined || (table.kind !== "named" && table.kind !== "function")) return alias?.text;
  return table.kind === "named" ? table.name.text : qualifierOf({ table: table.table });
}

function bindSource(context: Context, source: ast.Source): Relation {
  const relation = bindTable(context, source);
  return source.shardBy ? partitioned(new RowScope(context, relation, qualifierOf(source)), source.shardBy) : relation;
}

function bindTable(context: Context, source: ast.Source): Relation {
  const { table } = source;
  if (table.kind === "subquery") return retimed(context, bindNested(context, table.query), source);
  if (table.kind === "function") {
    const name = table.name.text.toLowerCase();
    if (name === "session" || name === "dedup" || name === "changelog")
      fail("unsupported", `${name}() is not supported yet`, table.name.span);
    if (!["table", "tumble", "hop"].includes(name))
      fail("unknown_function", `there is no table function "${name}"`, table.name.span, "use tumble, hop or table");
    const inner = bindTable(name === "table" ? { ...context, isTable: true } : context, {
      ...source,
      table: table.table,
    });
    return name === "table" ? inner : bindWindowFunction(context, inner, qualifierOf(source), table);
  }
  if (table.kind !== "named") return fail("unsupported", "this source is not supported yet");
  const { text, span } = table.name;
  const [step] = matchName(text, context.steps, ({ name }) => name);
  if (step !== undefined) return retimed(context, bindNested({ ...context, steps: step.steps }, step.query), source);
  const [input] = matchName(text, context.catalog.inputs, ({ name }) => name);
  if (input !== undefined) return bindInput(context, input, source);
  const stored = context.catalog.stored?.(text);
  if (stored?.kind === "stream") return retimed(context, bindStream(context, stored), source);
  if (stored !== undefined) {
    const { script } = stored;
    return retimed(
      context,
      bindQuery({ ...context, script, steps: [], emit: undefined }, script.statements[0] as ast.Query),
      source,
    );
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

/** TIMESTAMP BY on a step. */
function retimed(context: Context, relation: Relation, source: ast.Source): Relation {
  const { timestampBy } = source;
  if (timestampBy === undefined) return relation;
  const scope = new RowScope(context, relation, qualifierOf(source));
  const label = labelOf(context, timestampBy.span);
  const time = scope.steps.define(cast(context, locate(scope, timestampBy), EVENT_TIME), label);
  scope.steps.require(time, `${label} is missing, so the row has no event time`);
  const { draft, timing } = withWatermark(scope, time, timestampBy.span);
  return { ...relation, draft, time: () => time, timing: () => timing, closed: undefined };
}
