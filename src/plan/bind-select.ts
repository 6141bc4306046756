import { fail, type Span } from "../data/errors.ts";
import { byName, hasName } from "../data/names.ts";
import { BOOL, FLOAT } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { defaultColumnName } from "../sql/column-name.ts";
import { timePolicy } from "./bind-clock.ts";
import { bindAs, fieldIn } from "./bind-expression.ts";
import { noteBounds } from "./bind-stream.ts";
import { EVENT_TIME_FIELD } from "./catalog.ts";
import { labelOf } from "./coercion.ts";
import { type Context, isLive, readsLiveStream } from "./context.ts";
import { float, type Ref } from "./expr.ts";
import { GroupScope, splitAsaWindow } from "./group-scope.ts";
import type { Sorting, SortKey } from "./nodes.ts";
import {
  type Entry,
  findColumn,
  isNamed,
  type NamedEntry,
  named,
  type Relation,
  type SpreadEntry,
  visibleName,
  visibleNames,
} from "./relation.ts";
import { RowScope } from "./row-scope.ts";
import { ONE_SHARD, partitioned } from "./schemes.ts";

type SelectScope = RowScope | GroupScope;

/** The clauses after a SELECT or a UNION. */
export type Tail = Pick<ast.Query, "orderBy" | "limit" | "offset">;

export const NO_TAIL: Tail = { orderBy: [], offset: 0 };

export function bindSelect(
  context: Context,
  select: ast.Select,
  from: Relation,
  qualifier: string | undefined,
  tail: Tail,
): Relation {
  const { substreams, items } = select;
  const source = substreams ? partitioned(new RowScope(context, from, qualifier), substreams) : from;
  const rows = new RowScope(context, source, qualifier, items);
  if (select.where) addFilter(rows, select.where);
  const isGrouped =
    select.groupBy !== undefined ||
    items.some((item) => rows.isAggregating(item)) ||
    [select.having, ...tail.orderBy.map(({ expr }) => expr)].some((expr) => expr && rows.hasAggregate(expr));
  const scope = isGrouped ? group(rows, select) : rows;
  if (select.having) addFilter(scope, select.having);
  const entries = selectedEntries(scope, rows, items);
  const time: NamedEntry = {
    kind: "named",
    name: EVENT_TIME_FIELD,
    value: (span) => scope.relation.time(span ?? select.span),
  };
  const hidden = [time, ...(isGrouped ? [] : source.hidden)];
  const selected = { ...scope.relation, draft: scope.steps, entries, hidden };
  if (!select.distinct) return sorted(context, selected, tail, (expr) => sortColumn(scope, rows, entries, expr));
  return sortedByOutput(context, distinct(context, selected, select.span), tail);
}

function addFilter(scope: SelectScope, condition: ast.Expr): void {
  const parts = condition.kind === "call" && condition.name === "and" ? condition.args : [condition];
  for (const part of parts) {
    const test = bindAs(scope, part, BOOL);
    scope.steps.filter(test, labelOf(scope.context, part.span));
    noteBounds(scope.context, scope.relation, test);
  }
}

/** What `GROUP BY 2` or `ORDER BY 2` points at. */
function atPosition<T>(expr: ast.Expr, list: readonly T[]): T | undefined {
  if (expr.kind !== "literal" || typeof expr.value !== "number" || expr.isFloat) return undefined;
  return list[expr.value - 1] ?? fail("bad_position", `there is no column ${expr.value} in the select list`, expr.span);
}

function group(rows: RowScope, select: ast.Select): GroupScope {
  const { context, relation } = rows;
  const { window, keys } = splitAsaWindow(select.groupBy === "all" ? [] : (select.groupBy ?? []));
  const refs = keys.map((key) => {
    const item = atPosition(key, select.items);
    return item ? rows.item(item) : rows.define(key);
  });
  if (select.groupBy === "all")
    refs.push(...select.items.filter((item) => !rows.isAggregating(item)).map((item) => rows.item(item)));
  const substreamKeys = select.substreams ? (relation.scheme?.keys ?? []) : [];
  const scope = new GroupScope(rows, [...refs, ...substreamKeys], window);
  const { closed } = scope.relation;
  if (closed === undefined && select.from?.table.kind === "function" && relation.windowing !== undefined) {
    fail(
      "not_grouped",
      "this aggregate reads windows, and is not grouped by them",
      select.span,
      "add GROUP BY window_start or window_end",
    );
  }
  if (closed && select.substreams && timePolicy(context, relation.inputs, select.span) !== undefined) {
    fail(
      "unsupported",
      "a watermark for each key of PARTITION BY is not supported yet",
      select.substreams.span,
      "move the keys to GROUP BY, to share one",
    );
  }
  if (closed === undefined && context.catalog.isLive)
    context.warnings.add("an aggregate without a window gives its result only when the input ends");
  return scope;
}

function selectedEntries(scope: SelectScope, rows: RowScope, items: readonly ast.SelectItem[]): Entry[] {
  const { script } = scope.context;
  const nameOf = (item: ast.SelectItem) => item.alias?.text ?? defaultColumnName(script, item.expr);
  const explicit = items.filter((item) => item.expr.kind !== "star").map(nameOf);
  const entries: Entry[] = [];
  const taken = new Set<string>();
  let starred: Entry[] = [];
  for (const item of items) {
    if (item.expr.kind === "star") {
      // A name that is selected by itself wins over `*`, except that in ASA the leftmost does.
      const own = starEntries(scope, rows, item.expr);
      const leftmost = script.dialect === "asa" ? visibleNames(own) : [];
      const except = [
        ...item.expr.except.map((name) => name.text),
        ...taken,
        ...explicit.filter((name) => !hasName(leftmost, name)),
      ];
      const kept = own.flatMap((entry): Entry[] =>
        !isNamed(entry)
          ? [{ ...entry, except: [...entry.except, ...except] }]
          : hasName(except, entry.name)
            ? []
            : [entry],
      );
      entries.push(...kept);
      starred = [...starred, ...kept];
      for (const { name } of kept.filter(isNamed)) taken.add(name);
    } else if (visibleName(starred, nameOf(item)) === undefined) {
      let name = nameOf(item);
      for (let copy = 2; taken.has(name); copy++) name = `${nameOf(item)}_${copy}`;
      taken.add(name);
      entries.push(named(name, scope.item(item)));
    }
  }
  return entries;
}

function starEntries(scope: SelectScope, rows: RowScope, { target, except, span }: ast.Star): readonly Entry[] {
  if (target !== undefined && !rows.isQualifier(target)) return [recordSpread(scope, target)];
  for (const { text, span: at } of except)
    if (findColumn(rows.relation, text, at, true) === undefined) rows.unknown(text, at);
  if (rows.relation.inputs.length === 0 && rows.relation.entries.length === 0) fail("syntax", "* needs a FROM", span);
  if (scope instanceof RowScope) return rows.relation.entries;
  return closedEntries(rows.relation, span).map(({ name, value }) => {
    const key = scope.fromRows(rows.steps.existing(value(span)));
    return named(
      name,
      key ?? fail("not_grouped", `* includes "${name}", which is not a group key`, span, "list the columns"),
    );
  });
}

function recordSpread(scope: SelectScope, target: ast.Expr): SpreadEntry {
  const record = scope.define(target);
  const field = (name: string) => fieldIn(scope.context, { expr: record, span: target.span }, name);
  field("*");
  return {
    kind: "spread",
    except: [],
    record: () => record,
    names: () => [],
    field,
    allNames: (span) =>
      fail(
        "open_columns",
        `the fields of ${record.label} are not known beforehand`,
        span,
        "list the ones that you need",
      ),
  };
}

/** Every column by name, for uses that cannot take a record whose fields vary. */
export function closedEntries(relation: Relation, span: Span): NamedEntry[] {
  const entries = relation.entries.flatMap((entry): NamedEntry[] => {
    if (isNamed(entry)) return [entry];
    const names = entry.allNames(span).names.filter((name) => !hasName(entry.except, name));
    return names.flatMap((name) => {
      const value = entry.field(name, span, false);
      return value ? named(name, value) : [];
    });
  });
  return entries.filter((entry) => byName(entries).exactly(entry.name) === entry);
}

export function distinct(context: Context, relation: Relation, span: Span): Relation {
  if (context.catalog.isLive && relation.windowing === undefined)
    context.warnings.add("DISTINCT without a window gives its result only when the input ends");
  const rows = new RowScope(context, relation);
  const columns = closedEntries(relation, span).map(({ name, value }) => ({
    name,
    ref: rows.steps.define(value(span), name),
  }));
  const groups = new GroupScope(
    rows,
    columns.map(({ ref }) => ref),
    undefined,
    true,
  );
  return { ...groups.relation, entries: columns.map(({ name, ref }) => named(name, groups.fromRows(ref) as Ref)) };
}

/** A bare name or a position means the selected column, as in standard SQL. */
function sortColumn(scope: SelectScope, rows: RowScope, entries: readonly Entry[], expr: ast.Expr): Ref {
  const item = expr.kind === "reference" ? rows.itemNamed(expr.name) : undefined;
  if (item !== undefined) return scope.item(item);
  const entry = atPosition(expr, entries);
  if (entry === undefined) return scope.define(expr);
  if (!entries.slice(0, entries.indexOf(entry) + 1).every(isNamed))
    fail("bad_position", "the columns of * have no positions here", expr.span, "use the name");
  return scope.steps.define((entry as NamedEntry).value(expr.span), (entry as NamedEntry).name);
}

/** Sorts by the relation's own columns, as after a UNION. */
export function sortedByOutput(context: Context, relation: Relation, tail: Tail): Relation {
  const scope = new RowScope(context, relation);
  return sorted(context, { ...relation, draft: scope.steps }, tail, (expr) =>
    sortColumn(scope, scope, relation.entries, expr),
  );
}

function sorted(
  context: Context,
  relation: Relation,
  { orderBy, limit, offset }: Tail,
  columnOf: (expr: ast.Expr) => Ref,
): Relation {
  if (orderBy.length === 0 && limit === undefined && offset === 0) return relation;
  const { inputs } = context.catalog;
  const isEndless = isLive(context, relation.inputs);
  const { closed } = relation;
  if (isEndless && orderBy.length > 0 && relation.timeline !== undefined) {
    fail(
      "never_ends",
      "ORDER BY cannot sort rows that are still coming",
      orderBy[0].expr.span,
      context.catalog.stored
        ? "sort a window's results, or read table(stream)"
        : "sort a window's results, or leave out --follow",
    );
  }
  const rising = (ref: Ref): SortKey => ({ ref, descending: false, nullsFirst: false });
  const written = orderBy.map(({ expr, ...direction }) => ({ ref: columnOf(expr), ...direction }));
  const steps = context.namer.stepsOver(relation.draft);
  const arrival = relation
    .arrival()
    .flatMap((expr) => (expr.kind === "literal" ? [] : rising(steps.define(expr, "arrival order"))));
  // Groups whose first rows are the same row, on two sides of a UNION, are told apart by their keys.
  const groupKeys = relation.inputs.length > 1 && relation.scheme?.isPlaced ? relation.scheme.keys : [];
  const byWindow = closed !== undefined && !relation.isRunning && (isEndless || orderBy.length === 0);
  const [input, ...otherInputs] = relation.inputs;
  const isOneTimeline =
    otherInputs.length === 0 &&
    (context.streamReads.has(input) || inputs.find(({ name }) => name === input)?.partCount === 1);
  const comesInOrder = orderBy.length === 0 && relation.timeline !== undefined && (isEndless || isOneTimeline);
  const sorting: Sorting = {
    keys: [...(byWindow ? [rising(closed.end)] : []), ...written, ...arrival, ...groupKeys.map(rising)],
    limit: limit ?? Infinity,
    offset,
    release: byWindow ? "watermark" : comesInOrder || readsLiveStream(context, relation.inputs) ? "arrival" : "end",
    stopsEarly: isEndless || comesInOrder,
  };
  if (relation.scheme?.isDeclared && !relation.scheme.isPlaced)
    context.notes.add("dropped the exchange of PARTITION BY: ORDER BY and LIMIT gather the rows into one shard");
  const rank = context.namer.ref(FLOAT, "rank");
  return {
    ...relation,
    draft: { kind: "sort", input: steps, sorting, rank },
    arrival: () => [float(0), rank],
    timeline: undefined,
    scheme: { ...ONE_SHARD, isDeclared: false, isPlaced: true },
    closed: byWindow ? closed : undefined,
    windowing: undefined,
  };
}
