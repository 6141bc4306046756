/** ORDER BY, LIMIT and LIMIT BY. */

import { fail } from "../data/errors.ts";
import { FLOAT, INT } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { addNumbering, sortKeyOf, windowEndAmong } from "./arranging.ts";
import type { Context } from "./context.ts";
import { isLive, readsLiveStream } from "./context.ts";
import { endCorrections } from "./corrections.ts";
import type { Ref } from "./expr.ts";
import { compare, float, literal } from "./expr.ts";
import type { GroupScope } from "./group-scope.ts";
import type { Sorting, SortKey } from "./nodes.ts";
import { rising } from "./nodes.ts";
import { flowOf, inArrivalOrder, pinReads } from "./placement.ts";
import type { Entry, NamedEntry, Relation } from "./relation.ts";
import { isNamed } from "./relation.ts";
import { RowScope } from "./row-scope.ts";
import { Rows } from "./rows.ts";
import { ONE_SHARD } from "./schemes.ts";

/** The clauses after a SELECT or a UNION. */
export type Tail = Pick<ast.Query, "orderBy" | "limit" | "offset" | "limitBy">;

export const NO_TAIL: Tail = { orderBy: [], offset: 0 };

/** What `GROUP BY 2` or `ORDER BY 2` points at. */
export function atPosition<T>(expr: ast.Expr, list: readonly T[]): T | undefined {
  if (expr.kind !== "literal" || typeof expr.value !== "number" || expr.isFloat) return undefined;
  return list[expr.value - 1] ?? fail("bad_position", `there is no column ${expr.value} in the select list`, expr.span);
}

/** A bare name or a position means the selected column, as in standard SQL. */
export function sortColumn(
  scope: RowScope | GroupScope,
  rows: RowScope,
  entries: readonly Entry[],
  expr: ast.Expr,
): Ref {
  const item = expr.kind === "reference" ? rows.itemNamed(expr.name) : undefined;
  if (item !== undefined) return scope.item(item);
  const entry = atPosition(expr, entries);
  if (entry === undefined) return scope.define(expr);
  if (!entries.slice(0, entries.indexOf(entry) + 1).every(isNamed))
    fail("bad_position", "the columns of * have no positions here", expr.span, "use the name");
  return scope.steps.define((entry as NamedEntry).value(expr.span), (entry as NamedEntry).name);
}

export const sortColumns = (rows: Rows, { orderBy, limitBy }: Tail, columnOf: (expr: ast.Expr) => Ref) => ({
  order: orderBy.map(({ expr, ...direction }) => sortKeyOf(rows, columnOf(expr), direction)),
  limitKeys: limitBy?.keys.map(columnOf) ?? [],
});

/** Sorts by the relation's own columns, as after a UNION. */
export function sortedByOutput(context: Context, relation: Relation, tail: Tail): Relation {
  const scope = new RowScope(context, relation);
  const columns = sortColumns(scope, tail, (expr) => sortColumn(scope, scope, relation.entries, expr));
  return sorted(context, scope.current, tail, columns);
}

export function sorted(
  context: Context,
  relation: Relation,
  tail: Tail,
  { order, limitKeys }: ReturnType<typeof sortColumns>,
): Relation {
  const { orderBy, limitBy } = tail;
  if (orderBy.length > 0 && isLive(context, relation.inputs) && !relation.isGrouped) {
    fail(
      "never_ends",
      "ORDER BY cannot sort rows that are still coming",
      orderBy[0].expr.span,
      context.catalog.stored
        ? "sort a window's results, or read table(stream)"
        : "sort a window's results, or leave out --follow",
    );
  }
  // The rows of a corrected view are in no order anyway.
  if (relation.updates?.correction?.isOwn && (limitBy ?? tail.limit) === undefined && tail.offset === 0)
    return relation;
  if (limitBy === undefined) return gathered(context, relation, order, tail);
  const rows = new Rows(context, gathered(context, relation, order, NO_TAIL));
  endCorrections(rows, "LIMIT");
  const end = windowEndAmong(rows, limitKeys);
  inArrivalOrder(rows, limitKeys);
  const number = addNumbering(rows, "row_number", {
    keys: limitKeys,
    time: undefined,
    peers: undefined,
    expiry: end && { time: end, ms: 1 },
  });
  rows.steps.filter(compare(number, "<=", literal(limitBy.count, INT)), `LIMIT ${limitBy.count} BY`);
  return gathered(context, rows.current, [], tail);
}

function gathered(context: Context, given: Relation, order: readonly SortKey[], { limit, offset }: Tail): Relation {
  if (order.length === 0 && limit === undefined && offset === 0) return given;
  const rows = new Rows(context, given);
  endCorrections(rows, "LIMIT");
  const { relation } = rows;
  const { closed, inputs, timeline } = relation;
  const isEndless = isLive(context, inputs);
  const flow = flowOf(context, relation);
  const comesInOrder = order.length === 0 && timeline !== undefined && (isEndless || flow === "round");
  // The position alone orders the rows of one stream.
  const arrival = rows.arrivalKeys().slice(timeline && inputs.length === 1 ? -1 : 0);
  // Groups whose first rows are the same row, on two sides of a UNION, are told apart by their keys.
  const groupKeys = inputs.length > 1 && relation.scheme?.isPlaced ? relation.scheme.keys : [];
  const byWindow = closed !== undefined && flow === "watermark" && (isEndless || order.length === 0);
  const sorting: Sorting = {
    keys: [...(byWindow ? [rising(closed.end)] : []), ...order, ...arrival, ...groupKeys.map(rising)],
    limit: limit ?? Infinity,
    offset,
    release: byWindow
      ? "watermark"
      : comesInOrder || readsLiveStream(context, inputs) || (isEndless && !relation.isGrouped)
        ? "arrival"
        : "end",
    stopsEarly: isEndless || comesInOrder,
  };
  if (relation.scheme?.isDeclared && !relation.scheme.isPlaced)
    context.notes.add("dropped the exchange of PARTITION BY: ORDER BY and LIMIT gather the rows into one shard");
  pinReads(context, relation, true);
  const rank = context.namer.ref(FLOAT, "rank");
  return {
    ...relation,
    draft: { kind: "sort", input: rows.steps, sorting, rank },
    arrival: () => [float(0), rank],
    timeline: undefined,
    scheme: { ...ONE_SHARD, isDeclared: false, isPlaced: true },
    closed: byWindow ? closed : undefined,
    windowing: undefined,
    timingOf: undefined,
    keyTimes: undefined,
    sortedBy: undefined,
    isInOrder: true,
    isInRounds: true,
    isRowified: true,
    updates: relation.updates?.isExplicit ? relation.updates : undefined,
  };
}
