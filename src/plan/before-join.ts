/** ASA's analytic functions see the rows of their own source, and not the results of a join. */

import * as ast from "../sql/ast.ts";
import type { BoundSource } from "./bind-join.ts";
import { aggregateName, isAsaAnalytic } from "./call-kinds.ts";
import type { Context } from "./context.ts";
import { isReference } from "./context.ts";
import { nameBeforeJoin, named, visibleName } from "./relation.ts";
import { RowScope } from "./row-scope.ts";

const conditionsOf = (source: ast.Source | undefined): (ast.Expr | undefined)[] =>
  source?.table.kind === "join" ? [source.table.on, ...conditionsOf(source.table.left)] : [];

/** Those of a SELECT, for as long as no side of its join has taken them. */
export const asaAnalyticsOf = ({ items, from, where, having, groupBy }: ast.Select): ast.Expr[] =>
  [
    ...items.map(({ expr }) => expr),
    ...conditionsOf(from),
    where,
    having,
    ...(groupBy === "all" ? [] : (groupBy ?? [])),
  ]
    .flatMap((expr) => (expr ? ast.exprsIn(expr) : []))
    .filter(isAsaAnalytic);

function readsOnly(scope: RowScope, expr: ast.Expr): boolean {
  if (scope.sourceNamed(expr.kind === "member" ? expr.target : expr)) return true;
  if (expr.kind === "reference") return visibleName(scope.relation.entries, expr.name) !== undefined;
  if (expr.kind === "star") return scope.sourceNamed(expr.target) !== undefined;
  // A unit is written as a name.
  const hasUnit = expr.kind === "call" && /^(isfirst|date(add|diff|part|name))$/i.test(expr.name);
  const parts = ast.childrenOf(expr).slice(Number(hasUnit));
  return aggregateName(scope.context, expr) === undefined && parts.every((part) => readsOnly(scope, part));
}

/** Computes the calls that read this side alone, and takes them off the list. */
export function withOwnAnalytics(context: Context, side: BoundSource, waiting: Set<ast.Expr>): BoundSource {
  if (waiting.size === 0 || side.relation.joined || isReference(context, side.relation.inputs)) return side;
  const scope = new RowScope(context, side.relation, side.qualifier);
  const own = [...waiting].filter((call) => readsOnly(scope, call) && waiting.delete(call));
  const values = own.map((call) => named(nameBeforeJoin(call), scope.define(call)));
  return own.length === 0
    ? side
    : { ...side, relation: { ...scope.current, hidden: [...side.relation.hidden, ...values] } };
}
