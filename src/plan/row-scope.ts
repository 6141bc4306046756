import { fail, type Span } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { Names } from "../data/names.ts";
import { closest, suggestion } from "../data/suggest.ts";
import { NESTED } from "../data/types.ts";
import { AGGREGATES, entriesNamed } from "../functions/registry.ts";
import * as ast from "../sql/ast.ts";
import { sourceText } from "../sql/column-name.ts";
import { bindExpression, type Scope } from "./bind-expression.ts";
import { labelOf } from "./coercion.ts";
import type { Context } from "./context.ts";
import type { Steps } from "./draft.ts";
import type { Expr, Ref } from "./expr.ts";
import { findColumn, isSpread, type Relation, visibleName, visibleNames } from "./relation.ts";

export const isSystemTimestamp = (expr: ast.Expr): boolean => expr.kind === "call" && expr.name === "System.Timestamp";

/** The name of the aggregate that a call is, without the suffixes `_if` and `_distinct`. */
export function aggregateName(context: Context, expr: ast.Expr): string | undefined {
  if (expr.kind !== "call") return undefined;
  const written = expr.name.toLowerCase();
  const plain = written.replace(/_if$/, "");
  return [written, plain, plain.replace(/_distinct$/, "")].find(
    (name) => entriesNamed(AGGREGATES, name, context.script.dialect).length > 0,
  );
}

/** The columns of one source, and the aliases of the select list over it. */
export class RowScope implements Scope {
  readonly context: Context;
  readonly relation: Relation;
  readonly steps: Steps;
  private readonly qualifier: string | undefined;
  private readonly aliases = new Names<ast.SelectItem>();
  /** The items being bound, whose aliases do not refer to themselves. */
  private readonly open = new Set<ast.SelectItem>();
  private readonly bound = new Map<ast.SelectItem, Ref>();
  private readonly aggregating = new Map<ast.SelectItem, boolean>();

  constructor(context: Context, relation: Relation, qualifier?: string, items: readonly ast.SelectItem[] = []) {
    this.context = context;
    this.relation = relation;
    this.steps = context.namer.stepsOver(relation.draft);
    this.qualifier = qualifier;
    for (const item of items) if (item.alias) this.aliases.add(item.alias.text, item);
  }

  define(expr: ast.Expr): Ref {
    return this.steps.define(bindExpression(this, expr), labelOf(this.context, expr.span));
  }

  item(item: ast.SelectItem): Ref {
    const ref = this.bound.get(item) ?? this.within(item, () => this.define(item.expr));
    this.bound.set(item, ref);
    return ref;
  }

  within<T>(item: ast.SelectItem, bind: () => T): T {
    if (this.open.size > LIMITS.sqlDepth)
      fail("too_deep", `aliases refer to each other more than ${LIMITS.sqlDepth} deep`, item.expr.span);
    this.open.add(item);
    const result = bind();
    this.open.delete(item);
    return result;
  }

  itemNamed(name: string): ast.SelectItem | undefined {
    const item = this.aliases.find(name);
    return item === undefined || this.open.has(item) ? undefined : item;
  }

  /** The item that a bare name means. In Timeplus an alias hides a column; in ASA it is the other way round. */
  aliased(name: string): ast.SelectItem | undefined {
    const item = this.itemNamed(name);
    const column = item && visibleName(this.relation.entries, name);
    const isColumn =
      this.context.script.dialect === "asa" ? column !== undefined : column === name && item?.alias?.text !== name;
    return isColumn ? undefined : item;
  }

  hasAggregate(expr: ast.Expr): boolean {
    if (aggregateName(this.context, expr) !== undefined) return true;
    const item = expr.kind === "reference" ? this.aliased(expr.name) : undefined;
    return item ? this.isAggregating(item) : ast.childrenOf(expr).some((child) => this.hasAggregate(child));
  }

  isAggregating(item: ast.SelectItem): boolean {
    const result = this.aggregating.get(item) ?? this.within(item, () => this.hasAggregate(item.expr));
    this.aggregating.set(item, result);
    return result;
  }

  isQualifier(expr: ast.Expr | undefined): boolean {
    return expr?.kind === "reference" && expr.name.toLowerCase() === this.qualifier?.toLowerCase();
  }

  resolve(expr: ast.Expr): Expr | undefined {
    if (isSystemTimestamp(expr)) return this.relation.timing(expr.span).time;
    if (aggregateName(this.context, expr) !== undefined) {
      const text = sourceText(this.context.script, expr);
      fail(
        "misplaced_aggregate",
        `${text} is an aggregate, and here each row stands alone`,
        expr.span,
        "filter groups in HAVING, or aggregate in a subquery first",
      );
    }
    if (expr.kind === "member" && expr.target.kind === "reference" && this.isQualifier(expr.target)) {
      const { text, span } = expr.name;
      const isAlsoRecord = visibleName(this.relation.entries, expr.target.name) !== undefined;
      return (
        findColumn(this.relation, text, span, !isAlsoRecord) ?? (isAlsoRecord ? undefined : this.unknown(text, span))
      );
    }
    if (expr.kind !== "reference") return undefined;
    const { name, span } = expr;
    const item = this.aliased(name);
    if (item !== undefined && !this.isAggregating(item)) return this.item(item);
    return (
      findColumn(this.relation, name, span, false) ??
      (this.isQualifier(expr) ? this.wholeRow() : undefined) ??
      findColumn(this.relation, name, span, true) ??
      (item ? this.item(item) : this.unknown(name, span))
    );
  }

  private wholeRow(): Expr | undefined {
    const [only, ...others] = this.relation.entries;
    return only && isSpread(only) && others.length === 0 ? { ...only.record(), type: NESTED } : undefined;
  }

  unknown(name: string, span: Span): never {
    const columns = visibleNames(this.relation.entries);
    const aliases = this.aliases.items.filter((item) => !this.open.has(item)).map((item) => item.alias?.text ?? "");
    const near = closest(name, [...columns, ...this.relation.hidden.map((entry) => entry.name), ...aliases]);
    let hint = near === undefined ? suggestion(name, columns, "columns") : `did you mean "${near}"?`;
    if (/^window_(start|end)$/i.test(name))
      hint = "it comes from a window: FROM tumble(source, 1m) … GROUP BY window_start";
    else if (near === undefined && this.context.script.text[span.start] === '"')
      hint = `text takes single quotes, as in '${name}'; ${hint}`;
    return fail(
      "unknown_column",
      `there is no column "${name}"${this.qualifier ? ` in ${this.qualifier}` : ""}`,
      span,
      columns.length > 0 ? hint : undefined,
    );
  }
}
