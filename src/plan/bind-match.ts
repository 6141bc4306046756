/** MATCH_RECOGNIZE: the pattern as a program, and the names in DEFINE and MEASURES. */

import type { Span } from "../data/errors.ts";
import { fail } from "../data/errors.ts";
import { suggestion } from "../data/suggest.ts";
import { BOOL } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { called, exprsIn } from "../sql/ast.ts";
import { defaultColumnName } from "../sql/column-name.ts";
import { aggregateCall, aggregateValue, bindAggregate } from "./bind-aggregate.ts";
import { eventTiming } from "./bind-clock.ts";
import { bindAs, bindExpression } from "./bind-expression.ts";
import { fixedMs } from "./bind-window.ts";
import { aggregateNameOf, isSystemTimestamp } from "./call-kinds.ts";
import { labelOf } from "./coercion.ts";
import { endCorrections } from "./corrections.ts";
import type { Expr, Ref } from "./expr.ts";
import { uniqueRefs } from "./expr.ts";
import { indexOf } from "./nodes.ts";
import { dropLate, inTimeOrder, pinReads } from "./placement.ts";
import type { Relation, Scheme } from "./relation.ts";
import { named } from "./relation.ts";
import type { RowScope } from "./row-scope.ts";
import type { Instruction, Match } from "./stateful-nodes.ts";

const MOST_INSTRUCTIONS = 2000;

function compilePattern(pattern: ast.Pattern, variableOf: (name: ast.Name) => number, span: Span): Instruction[] {
  const program: Instruction[] = [];
  const split = (): number[] => {
    const targets: number[] = [];
    program.push({ kind: "split", targets });
    return targets;
  };
  const add = (part: ast.Pattern): void => {
    if (part.kind === "row") program.push({ kind: "row", variable: part.variable ? variableOf(part.variable) : -1 });
    else if (part.kind === "repeat") addRepeat(part);
    else if (part.kind === "sequence" || part.parts.length === 1) part.parts.forEach(add);
    else {
      const targets = split();
      const exits = part.parts.map((choice) => {
        targets.push(program.length);
        add(choice);
        return split();
      });
      for (const exit of exits) exit.push(program.length);
    }
    if (program.length > MOST_INSTRUCTIONS)
      fail("too_large", `this pattern expands to more than ${MOST_INSTRUCTIONS} steps`, span);
  };
  const addRepeat = ({ part, least, most, isGreedy }: ast.Pattern & { kind: "repeat" }): void => {
    const start = program.length;
    // A part without steps, such as A{0}, would never reach the limit.
    for (let i = 0; i < least && (i === 0 || program.length > start); i++) add(part);
    const choices: number[][] = [];
    for (let i = least; i < (most === Infinity ? least + 1 : most); i++) {
      const at = program.length;
      choices.push(split());
      choices[choices.length - 1].push(program.length);
      add(part);
      if (most === Infinity) split().push(at);
    }
    for (const targets of choices) targets.splice(Number(isGreedy), 0, program.length);
  };
  add(pattern);
  return [...program, { kind: "accept" }];
}

export function bindMatch(rows: RowScope, match: ast.Match): Relation {
  const { context } = rows;
  const { span } = match;
  endCorrections(rows, "MATCH_RECOGNIZE");
  const names: string[] = [];
  const find = (name: string) => names.findIndex((each) => each.toLowerCase() === name.toLowerCase());
  const program = compilePattern(
    match.pattern,
    ({ text }) => (find(text) < 0 ? names.push(text) - 1 : find(text)),
    span,
  );
  const variableIn = (expr: ast.Expr) =>
    expr.kind === "member" && expr.target.kind === "reference" ? find(expr.target.name) : -1;
  /** The column that `A.x` or a bare `x` reads. */
  const columnIn = (expr: ast.Expr): Ref | undefined => {
    if (expr.kind === "member" && variableIn(expr) >= 0)
      return rows.define({ kind: "reference", name: expr.name.text, span: expr.name.span });
    return expr.kind === "reference" || isSystemTimestamp(expr) ? rows.define(expr) : undefined;
  };

  const fields: Match["fields"][number][] = [];
  const conditions = new Map<number, Expr>();
  for (const { name, condition } of match.definitions) {
    const own = find(name.text);
    if (own < 0)
      fail(
        "unknown_column",
        `the pattern has no variable "${name.text}"`,
        name.span,
        suggestion(name.text, names, "variables"),
      );
    const resolve = (expr: ast.Expr): Expr | undefined => {
      if (expr.kind === "call" && aggregateNameOf(context, expr) !== undefined)
        return /^last$/i.test(expr.name) && expr.args.length === 1
          ? resolve(expr.args[0])
          : fail("unsupported", "DEFINE reads only the last row of each variable", expr.span);
      const source = columnIn(expr);
      if (source === undefined) return undefined;
      const ref = context.namer.ref(source.type, source.label);
      fields.push({ ref, source, variable: variableIn(expr) < 0 ? own : variableIn(expr) });
      return ref;
    };
    conditions.set(own, bindAs({ context, resolve }, condition, BOOL));
  }

  const timing = eventTiming(rows, span);
  const { time } = timing;
  const [, position] = rows.arrivalRefs();
  const keys = uniqueRefs(match.partitionBy.map((key) => rows.define(key)));
  const measures: Match["measures"][number][] = [];
  const classifier = context.namer.ref({ kind: "nested", shape: "array" }, "classifier");
  const resolve = (expr: ast.Expr): Expr | undefined => {
    if (expr.kind === "call" && /^classifier$/i.test(expr.name)) return classifier;
    if (isSystemTimestamp(expr)) return time;
    const column = columnIn(expr);
    if (column !== undefined && variableIn(expr) < 0 && indexOf(keys, column) >= 0) return column;
    const call = column ? called("last", [expr], expr.span) : expr;
    if (call.kind !== "call" || aggregateNameOf(context, call) === undefined) return undefined;
    const [star] = call.args.filter((arg) => arg.kind === "star");
    const starred = star?.target?.kind === "reference" ? [find(star.target.name)] : [];
    const [variable = -1, ...others] = new Set(
      [...exprsIn(call).map(variableIn), ...starred].filter((each) => each >= 0),
    );
    if (others.length > 0) fail("arguments", "an aggregate of a match reads one variable", expr.span);
    return aggregateValue(context, bindAggregate({ context, resolve: columnIn }, call), expr.span, (bound) => {
      measures.push({
        variable,
        call: aggregateCall(rows, bound, labelOf(context, expr.span), bound.byArrival ? [time, position] : []),
      });
      return measures[measures.length - 1].call.output;
    });
  };
  const entries = match.measures.map(({ expr, alias }) =>
    named(alias?.text ?? defaultColumnName(context.script, expr), bindExpression({ context, resolve }, expr)),
  );

  dropLate(rows, timing, "the rows after it in time had been matched");
  inTimeOrder(rows, keys, time);
  pinReads(context, rows.relation, true);
  const variables = names.map((name, i) => ({ name, condition: conditions.get(i) }));
  const spec: Match = {
    kind: "match",
    keys,
    time,
    position,
    durationMs: fixedMs(match.duration, span),
    program,
    variables,
    fields,
    measures,
    classifier,
  };
  const { scheme, inputs } = rows.relation;
  return {
    draft: { kind: "stateful", input: rows.steps, routing: scheme as Scheme, spec },
    entries,
    hidden: match.partitionBy.map((key) => named(defaultColumnName(context.script, key), rows.define(key))),
    time: () => time,
    timing: () => ({ time, watermark: undefined }),
    timingOf: (asked) => (asked.id === time.id ? { time, watermark: undefined, behindMs: 0 } : undefined),
    arrival: () => [time, position],
    timeline: undefined,
    inputs,
    scheme,
  };
}
