/** What a PostgreSQL table and a Kafka topic need of a query's rows: keys, shards and times. */

import { fail, TidemarkError } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { byName } from "../data/names.ts";
import { suggestion } from "../data/suggest.ts";
import { STRING } from "../data/types.ts";
import { scalarCall } from "./bind-expression.ts";
import { DELTA_FIELD, EVENT_TIME_FIELD, MESSAGE_KEY_FIELD } from "./catalog.ts";
import { cast } from "./coercion.ts";
import type { Ref } from "./expr.ts";
import { indexOf } from "./nodes.ts";
import type { OutputDraft, OutputNeeds, Selected } from "./plan-output.ts";
import type { Relation, Scheme } from "./relation.ts";
import { findColumn, isNamed, visibleNames } from "./relation.ts";
import { describeRouting } from "./schemes.ts";

/** The key of a table whose results do not show what tells them apart. */
const OWN_KEY_FIELD = "_tp_key";
/** More writers than this seldom help a database. */
const USUAL_WRITERS = 8;

const declaredScheme = ({ scheme }: Relation): Scheme | undefined => (scheme?.isDeclared ? scheme : undefined);

const followsPartitions = (scheme: Scheme | undefined): boolean =>
  scheme?.byPartitionId === true && scheme.shards === LIMITS.shards;

function noteReshuffle(
  { context, name, relation }: OutputDraft,
  keys: readonly Ref[],
  shards: number | undefined,
  what: string,
): void {
  const scheme = declaredScheme(relation);
  const hasSameKeys = scheme?.keys.length === keys.length && keys.every((key) => indexOf(scheme.keys, key) >= 0);
  if (
    scheme === undefined ||
    (hasSameKeys && (followsPartitions(scheme) || (shards ?? scheme.shards) === scheme.shards))
  )
    return;
  const by = keys.length > 0 ? ` by ${keys.map(({ label }) => label).join(", ")}` : "";
  context.notes.add(
    `added one more reshuffle: the rows are in ${describeRouting(scheme)}, and ${name} has ${shards ?? "its"} ${what}${by}`,
  );
}

function missingKey({ name, span }: OutputDraft, column: string, known: readonly string[]): never {
  return fail(
    "unknown_column",
    `the key of ${name} is "${column}", which the query does not give`,
    span,
    suggestion(column, known, "columns"),
  );
}

/** The selected columns that tell the results apart; undefined if some are missing. */
function naturalKey({ uniqueBy, updates, mayRepeat }: Relation, selected: readonly Selected[]): Selected[] | undefined {
  const lists = updates?.identity?.map((ref) => [ref]) ?? (mayRepeat ? undefined : uniqueBy);
  const key = lists?.flatMap((refs) => selected.find(({ ref }) => indexOf(refs, ref) >= 0) ?? []);
  return key?.length === lists?.length && key?.length ? [...new Set(key)] : undefined;
}

function madeUpKey({ context, name, relation, steps, span }: OutputDraft, selected: readonly Selected[]): Selected {
  const { updates, uniqueBy, mayRepeat } = relation;
  const identity = updates?.correction && [
    updates.correction.identity,
    ...(mayRepeat ? selected.map(({ ref }) => ref) : []),
  ];
  const parts = identity ?? updates?.identity ?? (mayRepeat ? undefined : uniqueBy?.map(([ref]) => ref));
  if (parts === undefined)
    fail(
      "needs_key",
      `these results change, and nothing says which row of ${name} each replaces`,
      span,
      "name the columns of its key, as in key=id",
    );
  const text = scalarCall(
    context,
    "to_json_string",
    scalarCall(context, "array", ...parts.map((expr) => cast(context, { expr, span }, STRING))),
  );
  return {
    name: OWN_KEY_FIELD,
    ref: steps.define(scalarCall(context, "hex", scalarCall(context, "md5", text)), OWN_KEY_FIELD),
  };
}

export function tableNeeds(draft: OutputDraft, given: readonly Selected[]): OutputNeeds {
  const { profile, relation } = draft;
  const { updates, isRunning, isPerEvent } = relation;
  const shown = given.filter(({ name }) => !updates || name !== DELTA_FIELD);
  const key =
    profile.key?.map(
      (column) =>
        byName(shown).find(column) ??
        missingKey(
          draft,
          column,
          shown.map(({ name }) => name),
        ),
    ) ?? (updates || isRunning || isPerEvent ? (naturalKey(relation, shown) ?? [madeUpKey(draft, shown)]) : undefined);
  const scheme = declaredScheme(relation);
  const keyRefs = key?.map(({ ref }) => ref);
  // The versions of one row must go through one writer.
  const keepsScheme = scheme?.keys.every((ref) => keyRefs === undefined || indexOf(keyRefs, ref) >= 0) === true;
  const keys = keepsScheme ? scheme.keys : (keyRefs ?? []);
  const shards = profile.shards ?? (followsPartitions(scheme) ? USUAL_WRITERS : (scheme?.shards ?? 1));
  if (shards > LIMITS.writers)
    fail(
      "too_many_writers",
      `${draft.name} would get ${shards} connections, and the most is ${LIMITS.writers}`,
      draft.span,
      "set writers=8",
    );
  if (shards > 1) noteReshuffle(draft, keys, shards, "writers");
  return {
    selected: [...new Set([...shown, ...(key ?? [])])],
    others: [updates?.delta],
    routing: { keys, shards, byPartitionId: keepsScheme && scheme.byPartitionId },
    finish: (at) => ({ upserts: key && { key: key.map(({ name }) => name), delta: at(updates?.delta) } }),
  };
}

/** The rows' event time if they have one, and as much as is known of its watermark. */
function timesOf({
  relation,
  steps,
  span,
}: OutputDraft): Partial<Record<"time" | "arrival" | "verdict", Ref | undefined>> & { delayMs?: number | undefined } {
  const { closed, timeline, isUntimed, isRunning, entries } = relation;
  const selected = entries
    .filter(isNamed)
    .find(({ name }) => name === EVENT_TIME_FIELD)
    ?.value(span);
  let own: Ref | undefined;
  try {
    own = relation.time(span);
  } catch (error) {
    if (!(error instanceof TidemarkError && error.code === "no_event_time")) throw error;
  }
  const time = selected?.type.kind === "time" ? steps.define(selected, EVENT_TIME_FIELD) : own;
  if (time === undefined || time.id !== own?.id) return { time };
  if (closed !== undefined) return { time, delayMs: closed.isEarly || isRunning || relation.updates ? undefined : 0 };
  if (timeline === undefined || isUntimed) return { time };
  const { time: judged, watermark: verdict, clock } = relation.timing(span);
  const delayMs = clock && !clock.isFloor ? (clock.policy.kind === "delay" ? clock.policy.delayMs : 0) : undefined;
  return { time: judged, arrival: clock?.arrival, verdict, delayMs };
}

export function topicNeeds(draft: OutputDraft, given: readonly Selected[]): OutputNeeds {
  const { profile, relation, steps, span } = draft;
  const scheme = declaredScheme(relation);
  if ((profile.key?.length ?? 1) > 1)
    fail("bad_setting", `the key of ${draft.name} is one column`, span, "join several with concat()");
  const columnOf = (name: string) =>
    findColumn(relation, name, span, true) ?? missingKey(draft, name, visibleNames(relation.entries));
  const written = profile.key
    ? steps.define(columnOf(profile.key[0]), profile.key[0])
    : byName(given).exactly(MESSAGE_KEY_FIELD)?.ref;
  const key = written ?? (scheme?.keys.length === 1 && !scheme.byPartitionId ? scheme.keys[0] : undefined);
  const partition = key === undefined && scheme?.byPartitionId ? scheme.keys[0] : undefined;
  const several = key === undefined && partition === undefined ? scheme?.keys : undefined;
  const joined = several && steps.define(scalarCall(draft.context, "tuple_cast", ...several), MESSAGE_KEY_FIELD);
  noteReshuffle(draft, key ? [key] : (scheme?.keys ?? []), profile.shards, "partitions");
  const { time, arrival, verdict, delayMs } = timesOf(draft);
  return {
    selected: given.filter(({ name }) => name !== MESSAGE_KEY_FIELD),
    others: [key, joined, partition, time, arrival, verdict],
    finish: (at) => ({
      message: {
        key: at(key ?? joined),
        partition: at(partition),
        time: at(time),
        arrival: at(arrival),
        verdict: at(verdict),
        delayMs,
      },
    }),
  };
}
