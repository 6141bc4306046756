import { fail, failOnFault, type Span } from "../data/errors.ts";
import { BOOL, FLOAT, NULL } from "../data/types.ts";
import type { WindowSpec } from "../data/windows.ts";
import type { AggregateFunction } from "../functions/definition.ts";
import { AGGREGATES, entriesNamed } from "../functions/registry.ts";
import * as ast from "../sql/ast.ts";
import { kindAt, overloadFor, VALUE_TYPES } from "./bind-arguments.ts";
import { bindAs, bindExpression, locate, type Scope } from "./bind-expression.ts";
import { asaWindow, boundType } from "./bind-window.ts";
import { coerce, labelOf } from "./coercion.ts";
import { type Context, readsLiveStream } from "./context.ts";
import type { AggregateDraft, Steps } from "./draft.ts";
import { type Expr, float, type LiteralValue, literal, type Ref, refsOf } from "./expr.ts";
import { type AggregateWindow, type Aggregation, indexOf } from "./nodes.ts";
import { once, type Relation } from "./relation.ts";
import { aggregateName, isSystemTimestamp, type RowScope } from "./row-scope.ts";
import { schemeForGroups } from "./schemes.ts";

const INSTANTS: WindowSpec = {
  size: { count: 1, unit: "millisecond" },
  slide: { count: 1, unit: "millisecond" },
  closed: "end",
  offsetMs: 0,
  zone: "UTC",
};

/** The window among the group keys of ASA's spelling, and the keys that are left. */
export function splitAsaWindow(groupBy: readonly ast.Expr[]): {
  window?: { spec: WindowSpec; span: Span };
  keys: ast.Expr[];
} {
  const windows = groupBy.filter((key) => asaWindow(key) !== undefined);
  if (windows.length > 1) fail("bad_window", "GROUP BY takes one window", windows[1].span);
  const written = windows[0] ?? groupBy.find(isSystemTimestamp);
  return {
    window: written && { spec: asaWindow(written) ?? INSTANTS, span: written.span },
    keys: groupBy.filter((key) => key !== written),
  };
}

/** The groups of a `RowScope`: names mean group keys, and calls may be aggregates. */
export class GroupScope implements Scope {
  readonly context: Context;
  readonly steps: Steps;
  /** The groups, without any columns selected yet. */
  readonly relation: Relation;
  private readonly rows: RowScope;
  private readonly draft: AggregateDraft;
  /** Each aggregate call's result, so that a repeated one is computed once. */
  private readonly outputs = new Map<string, Ref>();
  private readonly bound = new Map<ast.SelectItem, Ref>();

  constructor(rows: RowScope, groupKeys: readonly Ref[], asa?: { spec: WindowSpec; span: Span }, isDistinct = false) {
    const { context, relation } = rows;
    this.context = context;
    this.rows = rows;
    const { windowing } = relation;
    const bounds = windowing ? [windowing.start, windowing.end] : [];
    const keys = groupKeys.filter(
      (key, i) => indexOf(groupKeys, key) === i && (asa !== undefined || indexOf(bounds, key) < 0),
    );
    let window: Omit<AggregateWindow, "start" | "end"> | undefined;
    if (asa !== undefined) window = { spec: asa.spec, ...relation.timing(asa.span), rowStart: undefined };
    else if (windowing !== undefined && groupKeys.some((key) => indexOf(bounds, key) >= 0)) {
      windowing.absorb();
      window = windowing.window;
    }
    const bound = (spec: WindowSpec, name: string) => context.namer.ref(boundType(spec), name);
    const windowed = window && {
      ...window,
      start: bound(window.spec, "window_start"),
      end: bound(window.spec, "window_end"),
    };
    const timers = timersOf(context, relation, window !== undefined, isDistinct);
    const { scheme, isLocal } = schemeForGroups(context, relation.scheme, keys);
    this.draft = {
      kind: "aggregate",
      input: rows.steps,
      keys,
      calls: [],
      window: windowed,
      ...timers,
      routing: scheme,
      isLocal,
    };
    this.steps = context.namer.stepsOver(this.draft);

    const time = (span: Span): Ref =>
      windowed?.end ??
      fail(
        "no_event_time",
        "these rows are totals over all time, so they have no time",
        span,
        "group them by a window",
      );
    this.relation = {
      draft: this.steps,
      entries: [],
      hidden: [],
      time,
      timing: (span) => ({ time: time(span), watermark: undefined }),
      arrival: once(() => [
        windowed?.end ?? float(0),
        this.aggregate(aggregateNamed(context, "min"), [relation.arrival()[1]], [], "first row"),
      ]),
      timeline: undefined,
      inputs: relation.inputs,
      scheme,
      isRunning: timers.emission !== undefined && !isDistinct,
      closed: windowed && { start: windowed.start, end: windowed.end, specs: [windowed.spec] },
    };
  }

  define(expr: ast.Expr): Ref {
    return this.steps.define(bindExpression(this, expr), labelOf(this.context, expr.span));
  }

  item(item: ast.SelectItem): Ref {
    const ref = this.bound.get(item) ?? this.rows.within(item, () => this.define(item.expr));
    this.bound.set(item, ref);
    return ref;
  }

  /** The column of the groups that a column of the rows stands for, if it is the same throughout a group. */
  fromRows(ref: Ref | undefined): Ref | undefined {
    const { keys, window } = this.draft;
    const { windowing } = this.rows.relation;
    if (ref === undefined || indexOf(keys, ref) >= 0) return ref;
    if (window?.rowStart === undefined) return undefined;
    return ref.id === windowing?.start.id ? window.start : ref.id === windowing?.end.id ? window.end : undefined;
  }

  resolve(expr: ast.Expr): Expr | undefined {
    const { rows, context } = this;
    if (isSystemTimestamp(expr) && this.draft.window !== undefined) return this.draft.window.end;
    const name = aggregateName(context, expr);
    if (name !== undefined) return this.bindAggregate(name, expr as ast.Call);
    const item = expr.kind === "reference" ? rows.itemNamed(expr.name) : undefined;
    if (rows.hasAggregate(expr)) return item && this.item(item);
    if (expr.kind === "literal" || expr.kind === "interval" || expr.kind === "star") return undefined;
    if (expr.kind !== "reference" && mentionsSystemTimestamp(expr))
      return isSystemTimestamp(expr) ? this.keyOrFail(expr) : undefined;
    const value = bindExpression(rows, expr);
    const key = this.fromRows(rows.steps.existing(value));
    if (key !== undefined || refsOf(value).length === 0) return key ?? value;
    if (item !== undefined) return this.item(item);
    return expr.kind === "reference" || (expr.kind === "member" && rows.isQualifier(expr.target))
      ? this.keyOrFail(expr)
      : undefined;
  }

  private keyOrFail(expr: ast.Expr): Ref {
    const label = labelOf(this.context, expr.span);
    const key = this.fromRows(this.rows.steps.existing(bindExpression(this.rows, expr)));
    return (
      key ??
      fail(
        "not_grouped",
        `${label} is neither a group key nor inside an aggregate`,
        expr.span,
        `add it to GROUP BY, or write an aggregate such as latest(${label})`,
      )
    );
  }

  private bindAggregate(name: string, call: ast.Call): Ref {
    const { context, rows } = this;
    const suffixes = call.name.toLowerCase().slice(name.length);
    let written = call.args.filter((arg) => !(arg.kind === "star" && name === "count"));
    const conditions = [call.filter, suffixes.endsWith("_if") ? written.pop() : undefined].flatMap(
      (each) => each ?? [],
    );
    let aggregate = aggregateNamed(context, name);
    const orderBy = call.over?.orderBy ?? [];
    if (!aggregate.order) written = [...orderBy.map(({ expr }) => expr), ...written];
    if (call.distinct || suffixes.startsWith("_distinct")) {
      aggregate = aggregateNamed(
        context,
        aggregate.distinct ?? fail("arguments", `${name} takes no DISTINCT`, call.span),
      );
    }
    if (aggregate.names.includes("unique_exact") && written.length > 1) {
      const called = (callee: string, args: readonly ast.Expr[]): ast.Call => ({
        kind: "call",
        name: callee,
        args,
        span: call.span,
      });
      conditions.push(...written.map((arg) => called("is_not_null", [arg])));
      written = [called("array_cast", written)];
    }
    overloadFor([aggregate], name, written, call.span);
    const located = written.map((arg) => locate(rows, arg));
    const rowCount = aggregate.rowArguments ?? located.length;
    const args = located.slice(0, rowCount).map((arg, i) => {
      const kind = kindAt(aggregate.params, i);
      return kind === "any" ? arg.expr : coerce(context, arg, VALUE_TYPES[kind] ?? FLOAT);
    });
    const constants = located
      .slice(rowCount)
      .map(({ expr, span }) =>
        expr.kind === "literal" ? expr.value : fail("arguments", "this argument must be a literal", span),
      );
    if (aggregate.order) {
      args.push(
        bindExpression(
          rows,
          ast.called(
            "array_cast",
            orderBy.map(({ expr }) => expr),
            call.span,
          ),
        ),
      );
      constants.push(orderBy.map(({ descending }) => (descending ? "d" : "a")).join(""));
    }
    for (const condition of conditions) {
      const value = args[0] ?? literal(true, BOOL);
      args[0] = { kind: "case", args: [bindAs(rows, condition, BOOL), value, literal(null, NULL)], type: value.type };
    }
    failOnFault(call.span, () =>
      aggregate.accumulator(
        constants,
        args.map((arg) => arg.type),
      ),
    );
    return this.aggregate(aggregate, args, constants, labelOf(this.context, call.span));
  }

  private aggregate(
    definition: AggregateFunction,
    values: readonly Expr[],
    constants: readonly LiteralValue[],
    label: string,
  ): Ref {
    const { rows, draft } = this;
    const args = [...values, ...(definition.byArrival ? rows.relation.arrival() : [])].map((value) =>
      rows.steps.define(value, label),
    );
    const aggregate = AGGREGATES.indexOf(definition);
    const identity = [aggregate, ...args.map((arg) => arg.id), ...constants].join();
    const existing = this.outputs.get(identity);
    if (existing !== undefined) return existing;
    const first = args[0]?.type;
    const type =
      definition.returns !== "first"
        ? definition.returns
        : definition.params[0] === "x:any"
          ? first
          : { kind: first.kind };
    const output = this.context.namer.ref(type, label);
    this.outputs.set(identity, output);
    draft.calls.push({ aggregate, args, constants, output });
    return output;
  }
}

const USUAL_PERIOD_MS = 2000;

/** What EMIT asks of an aggregate. An input that ends gives each result once, whatever it asks. */
function timersOf(
  context: Context,
  rows: Relation,
  hasWindow: boolean,
  isDistinct: boolean,
): Pick<Aggregation, "emission" | "timeoutMs"> {
  const { periodMs, onUpdate, timeoutMs, span } = context.emit ?? {};
  if (rows.isRunning) {
    fail(
      "unsupported",
      "an aggregate over a running aggregate is not supported yet, as it would count a group once for each of its results",
      span,
      "group the inner one by a window",
    );
  }
  if (!readsLiveStream(context, rows.inputs)) {
    if (context.catalog.isLive && (periodMs ?? onUpdate ?? timeoutMs) !== undefined)
      fail("unsupported", "with --follow, EMIT takes only a delay", span);
    return { emission: undefined, timeoutMs: undefined };
  }
  let emission: Aggregation["emission"];
  if (isDistinct && !hasWindow) emission = { what: "new", periodMs: undefined };
  else if (onUpdate) emission = { what: "changed", periodMs };
  else if (periodMs !== undefined || !hasWindow) emission = { what: "all", periodMs: periodMs ?? USUAL_PERIOD_MS };
  return { emission, timeoutMs: hasWindow ? timeoutMs : undefined };
}

const aggregateNamed = (context: Context, name: string): AggregateFunction =>
  entriesNamed(AGGREGATES, name, context.script.dialect)[0];

const mentionsSystemTimestamp = (expr: ast.Expr): boolean =>
  isSystemTimestamp(expr) || ast.childrenOf(expr).some(mentionsSystemTimestamp);
