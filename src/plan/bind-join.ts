/** The names of a join: its sides' columns, and those in ON and USING. */

import type { Span } from "../data/errors.ts";
import { fail } from "../data/errors.ts";
import { hasName } from "../data/names.ts";
import { BOOL } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { conjunctsOf } from "../sql/ast.ts";
import { formOf } from "./bind-operators.ts";
import { DELTA_FIELD, EVENT_TIME_FIELD } from "./catalog.ts";
import type { Context } from "./context.ts";
import { isLive, isReference } from "./context.ts";
import type { Expr, Ref } from "./expr.ts";
import { literal } from "./expr.ts";
import type { OnScope, Side } from "./join-conditions.ts";
import { addConjunct } from "./join-conditions.ts";
import { Joining } from "./joining.ts";
import { isWorthCopying } from "./read-order.ts";
import type { Entry, NamedEntry, Qualified, Relation, SpreadEntry } from "./relation.ts";
import { closedEntries, finalTime, findColumn, isNamed, named, once, withoutNames } from "./relation.ts";
import { RowScope } from "./row-scope.ts";

/** A source as the FROM clause has it. */
export interface BoundSource {
  readonly relation: Relation;
  readonly qualifier: string | undefined;
}

export const sidesOf = ({ relation, qualifier }: BoundSource): readonly Qualified[] =>
  relation.joined?.sides ?? [
    { qualifier, entries: relation.entries, hidden: relation.hidden, time: (span) => finalTime(relation, span) },
  ];

/** An inner join of files has its sides exchanged, if only the left is small enough to be looked up. */
function isTurned(context: Context, { type, pick }: ast.Join, left: Relation, right: Relation): boolean {
  const isPlain = (side: Relation) =>
    !(side.closed ?? side.windowing ?? side.updates) &&
    !isLive(context, side.inputs) &&
    !isReference(context, side.inputs);
  return (
    type === "inner" &&
    pick === "all" &&
    isPlain(left) &&
    isPlain(right) &&
    !isWorthCopying(context, right, left) &&
    isWorthCopying(context, left, right)
  );
}

/** A source whose columns have the ids that they get in the join. */
function liftedSource({ relation, qualifier }: BoundSource, joining: Joining): BoundSource {
  const lift = (expr: Expr) => joining.lift(expr);
  const liftNamed = ({ name, value }: NamedEntry): NamedEntry => ({
    kind: "named",
    name,
    value: (span) => lift(value(span)),
  });
  const liftEntry = (entry: Entry): Entry => {
    if (isNamed(entry)) return liftNamed(entry);
    const field: SpreadEntry["field"] = (...args) => {
      const value = entry.field(...args);
      return value && lift(value);
    };
    return { ...entry, record: () => lift(entry.record()), field };
  };
  const liftNames = ({ entries, hidden }: Pick<Relation, "entries" | "hidden">) => ({
    entries: entries.map(liftEntry),
    hidden: hidden.map(liftNamed),
  });
  const sides = sidesOf({ relation, qualifier }).map((side) => ({
    ...side,
    ...liftNames(side),
    time: (span: Span) => lift(side.time?.(span) ?? finalTime(relation, span)),
    presence: () => lift(side.presence?.() ?? literal(true, BOOL)),
  }));
  const star = (span: Span) => (relation.joined?.star(span) ?? relation.entries).map(liftEntry);
  return { qualifier, relation: { ...relation, ...liftNames(relation), joined: { sides, star } } };
}

export function bindJoin(
  context: Context,
  join: ast.Join,
  writtenLeft: BoundSource,
  writtenRight: BoundSource,
): Relation {
  const turns = isTurned(context, join, writtenLeft.relation, writtenRight.relation);
  const [probe, build] = turns ? [writtenRight, writtenLeft] : [writtenLeft, writtenRight];
  const joining = new Joining(context, probe.relation, build.relation, join);
  const [left, right] = turns ? [liftedSource(build, joining), probe] : [probe, liftedSource(build, joining)];
  const own = right.relation;
  const leftPresence = () => joining.sides[0].steps.define(literal(true, BOOL), "presence");
  const leftSides = sidesOf(left).map((side) => (joining.isOuter[1] ? { presence: leftPresence, ...side } : side));
  const sides = [...leftSides, ...sidesOf(right)];
  const columnOf = (source: Pick<Relation, "entries" | "hidden">, { text, span }: ast.Name): Expr =>
    findColumn(source, text, span, true) ??
    fail("unknown_column", `USING names "${text}", which one side does not have`, span);
  const shared = join.using.map((name) => ({ name, values: [columnOf(left.relation, name), columnOf(own, name)] }));
  const merged = shared
    .filter(() => join.type === "right" || join.type === "full")
    .map(({ name, values }) => named(name.text, formOf(context, "coalesce", name.span, ...values)));
  const usedNames = join.using.map(({ text }) => text);
  const leftOf = (entries: readonly Entry[]) => [
    ...merged,
    ...withoutNames(entries, [...merged.map(({ name }) => name), DELTA_FIELD]),
  ];
  const names = {
    entries: [...leftOf(left.relation.entries), ...withoutNames(own.entries, usedNames)],
    hidden: [...left.relation.hidden, ...own.hidden],
  };

  const scope = new RowScope(context, { ...left.relation, ...names, joined: { sides, star: () => [] } });
  scope.isSealed = true;
  const onScope = onScopeOf(scope, joining);
  for (const { name, values } of shared)
    joining.conditions.add(formOf(context, "equals", name.span, ...values), name.text);
  for (const conjunct of conjunctsOf(join.on)) addConjunct(joining.conditions, onScope, conjunct);
  const { pushFilter, ...relation } = joining.relation();

  const star = (span: Span): Entry[] => {
    const first = closedEntries({ entries: leftOf(left.relation.joined?.star(span) ?? left.relation.entries) }, span);
    const taken = first.map(({ name }) => name);
    const second = closedEntries({ entries: withoutNames(own.entries, [...usedNames, DELTA_FIELD]) }, span).map(
      (entry) =>
        hasName(taken, entry.name) ? { ...entry, name: `${right.qualifier ?? "right"}.${entry.name}` } : entry,
    );
    return [...first, ...second, ...(relation.updates?.isExplicit ? [named(DELTA_FIELD, relation.updates.delta)] : [])];
  };
  // Time and order are still those of the side that was written first.
  const asWritten: Partial<Relation> = {
    time: (span) => joining.lift(build.relation.time(span)),
    arrival: once(() => [joining.lift(build.relation.arrival()[1]), probe.relation.arrival()[1]]),
    timeline: undefined,
    timingOf: undefined,
    isUntimed: true,
    isInOrder: false,
    isInRounds: false,
  };
  return {
    ...relation,
    ...(turns && !joining.conditions.range && asWritten),
    ...names,
    joined: { sides, star, pushFilter },
  };
}

function onScopeOf(scope: RowScope, joining: Joining): OnScope {
  const timeOf = (side: Side, span: Span): Expr => {
    const { relation } = joining.sides[side];
    const selected = relation.entries.filter(isNamed).find(({ name }) => name === EVENT_TIME_FIELD);
    const time = selected?.value(span) ?? relation.time(span);
    return side === 0 ? time : joining.lift(time);
  };
  return {
    context: scope.context,
    resolve: (expr) => scope.resolve(expr),
    eventTimes: (span) => [timeOf(0, span), timeOf(1, span)],
    timeOfSource(expr) {
      const source = scope.sourceNamed(expr);
      if (source === undefined) return undefined;
      return source.time?.(expr.span) ?? timeOf(0, expr.span);
    },
    fromEnd(time) {
      for (const [
        side,
        {
          relation: { closed },
        },
      ] of joining.sides.entries()) {
        const own = (ref: Ref) => (side === 0 ? ref : joining.lift(ref));
        if (closed?.isFixed && time.kind === "ref" && time.id === own(closed.start).id)
          return { time: own(closed.end), ms: -closed.longestMs };
      }
      return undefined;
    },
  };
}
