/** Puts the bodies of users' SQL functions in the place of their calls, before any name is looked up. */

import type { Span } from "../data/errors.ts";
import { fail, failOnFault } from "../data/errors.ts";
import { aggregateOf, scalarOf } from "../functions/lookup.ts";
import { functionNames } from "../functions/registry.ts";
import type * as ast from "../sql/ast.ts";
import { exprsIn } from "../sql/ast.ts";
import { defaultColumnName } from "../sql/column-name.ts";
import { FORMS } from "./bind-operators.ts";
import type { Context } from "./context.ts";
import { userFunction } from "./context.ts";

const MOST_NODES = 1_000_000;

type Node = Record<string, unknown>;

export function withoutMacros(context: Pick<Context, "script" | "catalog">, query: ast.Query): ast.Query {
  let budget = MOST_NODES;
  let lambdaCount = 0;
  const mapped = (node: unknown, change: (node: Node) => unknown): unknown => {
    if (typeof node !== "object" || node === null) return node;
    if (Array.isArray(node)) return node.map((part) => mapped(part, change));
    return change(node as Node);
  };
  const within = (node: Node, change: (node: Node) => unknown): Node =>
    Object.fromEntries(Object.entries(node).map(([key, part]) => [key, key === "type" ? part : mapped(part, change)]));

  /** The body lies in another script, so all of it takes the place of the call. */
  const instance = (body: ast.Expr, args: ReadonlyMap<string, ast.Expr>, span: Span): ast.Expr => {
    const change = (node: Node): unknown => {
      const expr = node as unknown as ast.Expr;
      if (--budget < 0) fail("too_large", "the functions in this query expand too far", span);
      if (expr.kind === "reference" && args.has(expr.name)) {
        const arg = args.get(expr.name) as ast.Expr;
        budget -= exprsIn(arg).length;
        return arg;
      }
      if (expr.kind !== "lambda") return { ...within(node, change), ...("span" in node && { span }) };
      // Its parameters get names that no argument can have.
      const params = expr.params.map((name) => `${name} ${lambdaCount++}`);
      const renamed = params.map((name, i) => [expr.params[i], { kind: "reference", name, span }] as const);
      return { ...expr, params, span, body: instance(expr.body, new Map([...args, ...renamed]), span) };
    };
    return mapped(body, change) as ast.Expr;
  };

  let callCount = 0;
  const expand =
    (depth: number) =>
    (node: Node): unknown => {
      const before = callCount;
      const result = within(node, expand(depth));
      const call = result as unknown as ast.Expr;
      if ("expr" in node && "alias" in node && node.kind === undefined && callCount > before) {
        const { expr, alias } = node as unknown as ast.SelectItem;
        return { ...result, alias: alias ?? { text: defaultColumnName(context.script, expr), span: expr.span } };
      }
      const macro = call.kind === "call" && call.args ? userFunction(context, call.name) : undefined;
      if (macro?.kind !== "lambda" || call.kind !== "call") return result;
      if (call.args.length !== macro.params.length)
        fail(
          "arguments",
          `these are not the arguments of ${call.name}`,
          call.span,
          `write ${call.name}(${macro.params.join(", ")})`,
        );
      if (depth > 30) fail("too_deep", `${call.name} calls itself`, call.span);
      callCount++;
      return mapped(
        instance(macro.body, new Map(macro.params.map((name, i) => [name, call.args[i]])), call.span),
        expand(depth + 1),
      );
    };
  const hasAny =
    context.catalog.storedFunction !== undefined ||
    context.script.statements.some(({ kind }) => kind === "createFunction");
  return hasAny ? (mapped(query, expand(0)) as ast.Query) : query;
}

export function checkFunction({ name, body }: ast.CreateFunction): void {
  const lower = name.text.toLowerCase();
  if (functionNames().includes(lower) || FORMS.has(lower))
    fail("exists", `${name.text} is a built-in function`, name.span, "choose another name");
  if (body.kind === "javascript") failOnFault(body.span, () => (body.isAggregate ? aggregateOf(body) : scalarOf(body)));
  else if (exprsIn(body).some((expr) => expr.kind === "call" && expr.name.toLowerCase() === lower))
    fail("too_deep", `${name.text} calls itself`, name.span);
}
