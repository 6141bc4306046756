/** What the rows of a stored stream mean: appends, changes of keys, or results that a view corrects. */

import type { Span } from "../data/errors.ts";
import { BOOL, INT } from "../data/types.ts";
import { builtInAggregate } from "./bind-aggregate.ts";
import { scanStream } from "./bind-stream.ts";
import { bindUnion } from "./bind-union.ts";
import { withStreamMode } from "./bind-updates.ts";
import type { StreamProfile } from "./catalog.ts";
import { DELTA_FIELD, EVENT_TIME_FIELD, IDENTITY_FIELD, SIGN_FIELD } from "./catalog.ts";
import type { Context } from "./context.ts";
import { isAddition } from "./corrections.ts";
import type { Expr, Ref } from "./expr.ts";
import { choose, compare, literal, orElse, shifted } from "./expr.ts";
import { Grouping } from "./grouping.ts";
import { Joining } from "./joining.ts";
import type { Relation } from "./relation.ts";
import { isNamed, named, withoutNames } from "./relation.ts";
import { RowScope } from "./row-scope.ts";
import { Rows } from "./rows.ts";

const NOWHERE: Span = { start: 0, end: 0 };
/** Above every stored row's. */
const FIRST_OPEN_POSITION = 2 ** 52;

const columnNamed = (relation: Relation, name: string): Expr | undefined =>
  [...relation.entries.filter(isNamed), ...relation.hidden].find((entry) => entry.name === name)?.value(NOWHERE);

function signOf(rows: Rows, delta: Expr): Ref {
  return rows.steps.define(
    choose(compare(delta, "<", literal(0, INT)), literal(-1, INT), literal(1, INT)),
    DELTA_FIELD,
  );
}

export function bindStored(given: Context, stream: StreamProfile): Relation {
  const context = stream.isTransient ? { ...given, isTable: true } : given;
  const { relation, read } = scanWithOpenWindows(context, stream);
  if (stream.isTransient) return { ...relation, entries: withoutNames(relation.entries, [EVENT_TIME_FIELD]) };
  const [delta, hiddenSign] = [DELTA_FIELD, SIGN_FIELD].map((name) => columnNamed(relation, name));
  const isKeyed = !context.isRaw && stream.mode.endsWith("_kv");
  if (hiddenSign === undefined && !isKeyed && (delta === undefined || context.isRaw)) return relation;
  const rows = new RowScope(context, relation);
  if (hiddenSign === undefined) return withStreamMode(rows, stream, read, delta && signOf(rows, delta));
  const sign = signOf(rows, hiddenSign);
  if (context.isRaw) {
    rows.steps.require(sign);
    return { ...rows.current, entries: [...relation.entries, named(DELTA_FIELD, sign)] };
  }
  if (isKeyed) {
    // A retraction is one more version of its key, which stands for no row.
    withStreamMode(rows, stream, read, undefined);
    rows.steps.filter(isAddition(sign), "the row is no retraction");
    return rows.current;
  }
  if (context.isTable) return currentRows(rows, stream, sign);
  const identity = rows.steps.define(columnNamed(relation, IDENTITY_FIELD) as Expr, IDENTITY_FIELD);
  const correction = {
    identity,
    isOwn: false,
    writeTime: stream.isWriteTimed ? read.time : undefined,
    mayLackRows: stream.hasLostRows,
  };
  return { ...rows.current, updates: { delta: sign, isExplicit: false, correction } };
}

function scanWithOpenWindows(context: Context, stream: StreamProfile): ReturnType<typeof scanStream> {
  const stored = scanStream(context, stream);
  const open = context.isTable && context.settings.include_open_windows && context.catalog.openWindows?.(stream);
  if (!open) return stored;
  const sides = [stored, scanStream(context, open)].map(({ relation, read }, i): Relation => {
    const place = shifted(read.position, i * FIRST_OPEN_POSITION);
    const hidden = relation.hidden.map((entry) =>
      entry.name === read.position.label ? named(entry.name, place) : entry,
    );
    const entries = [...relation.entries, named("_tp_open", literal(i === 1, BOOL))];
    return { ...relation, entries, hidden, arrival: () => [relation.arrival()[0], place] };
  });
  return { ...stored, relation: bindUnion(context, sides, false, NOWHERE) };
}

/** A row is current unless a retraction with its identity follows it. Only the retractions are held in memory. */
function currentRows(rows: Rows, stream: StreamProfile, sign: Ref): Relation {
  const { context, relation } = rows;
  const partsOf = (own: Rows) =>
    [IDENTITY_FIELD, "_tp_sn"].map((name) => own.steps.define(columnNamed(own.relation, name) as Expr, name));
  const retractions = new Rows(context, scanWithOpenWindows(context, stream).relation);
  retractions.steps.filter(
    compare(columnNamed(retractions.relation, SIGN_FIELD) as Expr, "<", literal(0, INT)),
    "the row is a retraction",
  );
  const [[identity, position], [retracted, retractedAt]] = [partsOf(rows), partsOf(retractions)];
  const grouping = new Grouping(retractions, { keys: [retracted], span: NOWHERE });
  const last = grouping.resultOf(builtInAggregate(context, "max", [retractedAt]), NOWHERE);
  rows.steps.filter(isAddition(sign), "the row is no retraction");
  const joining = new Joining(context, rows.current, grouping.relation, { type: "left", pick: "all", span: NOWHERE });
  joining.conditions.add(compare(identity, "=", joining.lift(retracted)), IDENTITY_FIELD);
  const isCurrent = compare(position, ">", orElse(joining.lift(last), literal(-1, INT)));
  const steps = context.namer.stepsOver(joining.relation().draft);
  steps.filter(isCurrent, "the row is current");
  return { ...relation, draft: steps };
}
