/** Rows that replace or repeat earlier ones: keyed streams, `changelog()` and `dedup()`. */

import { fail } from "../data/errors.ts";
import { INT } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { numberOf } from "./bind-arguments.ts";
import { scalarCall } from "./bind-expression.ts";
import { fixedMs } from "./bind-window.ts";
import type { StreamProfile } from "./catalog.ts";
import { DELTA_FIELD } from "./catalog.ts";
import { isLive, readsOf } from "./context.ts";
import { endCorrections } from "./corrections.ts";
import { Steps } from "./draft.ts";
import type { Ref } from "./expr.ts";
import type { StoredRead } from "./nodes.ts";
import { inArrivalOrder } from "./placement.ts";
import type { Relation, Updates } from "./relation.ts";
import { named, withoutNames } from "./relation.ts";
import type { RowScope } from "./row-scope.ts";
import type { Rows } from "./rows.ts";
import type { Changes } from "./stateful-nodes.ts";

const USUAL_DEDUP_LIMIT = 10_000;

type Upserts = Pick<Changes, "keys" | "version" | "dropsLate" | "hasSnapshot" | "sign">;

/** Puts the operator on that follows each key's current row. `isExplicit` is undefined if nothing is to be retracted. */
function followKeys(rows: Rows, upserts: Upserts, isExplicit: boolean | undefined): void {
  const { context } = rows;
  const [arrival, append] = [rows.arrivalRefs(), rows.appendRef()];
  const delta = isExplicit === undefined ? undefined : context.namer.ref(INT, DELTA_FIELD);
  inArrivalOrder(rows, upserts.keys);
  rows.addStateful(
    { kind: "changes", ...upserts, arrival, append, delta, presence: undefined },
    {
      arrival: () => arrival,
      timingOf: undefined,
      isUntimed: true,
      updates: delta && { delta, isExplicit: isExplicit === true, identity: upserts.keys },
    },
    upserts.hasSnapshot ? undefined : () => {},
  );
}

/** A stream that is not a plain list of appends. `sign` is its column `_tp_delta`, if it has one. */
export function withStreamMode(
  scope: RowScope,
  { mode, primaryKey, versionColumn }: StreamProfile,
  read: StoredRead,
  sign: Ref | undefined,
): Relation {
  const columnOf = (name: string) => scope.define({ kind: "reference", name, span: { start: 0, end: 0 } });
  const keys = primaryKey.map(columnOf);
  const { hasSnapshot, isTable } = read;
  if (mode === "versioned_kv")
    followKeys(
      scope,
      { keys, version: columnOf(versionColumn), dropsLate: false, hasSnapshot, sign: undefined },
      isTable ? undefined : false,
    );
  else if (hasSnapshot) followKeys(scope, { keys, version: undefined, dropsLate: false, hasSnapshot, sign }, undefined);
  if (hasSnapshot && isTable) scope.change({ isInRounds: false });
  if (sign && !isTable)
    scope.change({
      updates: { delta: sign, isExplicit: mode !== "append", identity: keys.length > 0 ? keys : undefined },
    });
  return scope.current;
}

/** `changelog(source [, key, … [, version]] [, drop_late])`. There is a version only beside `drop_late`. */
export function bindChangelog(scope: RowScope, { args: written, span }: ast.TableFunction): Relation {
  const last = written.at(-1);
  const dropsLate = last?.kind === "literal" && typeof last.value === "boolean" ? last.value : undefined;
  const args = written.slice(0, dropsLate === undefined ? undefined : -1).map((arg) => scope.define(arg));
  if (args.length > 0) endCorrections(scope, "changelog() by keys");
  const { updates, draft } = scope.relation;
  const own = draft instanceof Steps && draft.input.kind === "stateful" ? draft.input : undefined;
  if (args.length > 0) {
    if (updates?.isExplicit) fail("arguments", "these rows are a changelog already", span, "leave the keys out");
    const version = !dropsLate ? undefined : args.length > 1 ? args[args.length - 1] : scope.relation.time(span);
    const keys = dropsLate !== undefined && args.length > 1 ? args.slice(0, -1) : args;
    followKeys(scope, { keys, version, dropsLate: dropsLate === true, hasSnapshot: false, sign: undefined }, true);
  } else if (updates === undefined)
    fail("arguments", "this source has no primary key", span, "name the key, as in changelog(source, id)");
  else {
    if (dropsLate && own?.spec.kind === "changes") own.spec = { ...own.spec, dropsLate };
    scope.change({ updates: { ...updates, isExplicit: true } });
  }
  const { current } = scope;
  return {
    ...current,
    entries: [...withoutNames(current.entries, [DELTA_FIELD]), named(DELTA_FIELD, (current.updates as Updates).delta)],
  };
}

/** `dedup(source, key, … [, timeout] [, limit])`. */
export function bindDedup(scope: RowScope, { args: written, span }: ast.TableFunction): Relation {
  const { context } = scope;
  const args = [...written];
  endCorrections(scope, "dedup()");
  const given = args.at(-1)?.kind === "literal" ? numberOf(args.pop() as ast.Expr, "the limit") : undefined;
  const timeout = args.at(-1)?.kind === "interval" ? (args.pop() as ast.IntervalLiteral).interval : undefined;
  if (args.length === 0 || !(Number.isInteger(given ?? 1) && (given ?? 1) > 0))
    fail("arguments", "these are not the arguments of dedup", span, "write dedup(source, key, … [, 10m] [, limit])");
  const keys = args.map((arg) => scope.define(arg));
  const { inputs, timeline } = scope.relation;
  const timeoutMs = timeout?.count ? fixedMs(timeout, span) : Infinity;
  const limit = given ?? (isLive(context, inputs) && timeoutMs === Infinity ? USUAL_DEDUP_LIMIT : Infinity);
  const stamp = readsOf(context, inputs).length > 0 ? timeline?.().arrival : undefined;
  const arrivalTime = () =>
    stamp ?? (isLive(context, inputs) ? scalarCall(context, "now64") : scope.relation.time(span));
  const [arrival, append] = [
    timeoutMs < Infinity ? scope.steps.define(arrivalTime(), "arrival") : undefined,
    scope.appendRef(),
  ];
  // Which keys are the newest must not depend on how they are spread.
  inArrivalOrder(scope, limit < Infinity || (arrival && !isLive(context, inputs)) ? [] : keys);
  scope.addStateful({ kind: "dedup", keys, arrival, append, timeoutMs, limit });
  return scope.current;
}
