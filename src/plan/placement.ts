/** Brings rows with equal keys to one thread, in the order that an operator needs. */

import type { Context } from "./context.ts";
import { isLive, profileOf, readsLiveStream, readsOf } from "./context.ts";
import type { Ref } from "./expr.ts";
import type { SortKey } from "./nodes.ts";
import { indexOf, rising } from "./nodes.ts";
import type { Relation, Timing } from "./relation.ts";
import type { Rows } from "./rows.ts";
import { schemeByKeys } from "./schemes.ts";
import type { Order } from "./stateful-nodes.ts";

/** When it is certain that no row is still to come that is earlier in arrival order. */
export function flowOf(context: Context, relation: Relation): Exclude<Order["release"], "clock"> {
  const { inputs, closed, timeline } = relation;
  const isEndless = isLive(context, inputs);
  if (closed !== undefined && !relation.isRunning && !(closed.isEarly && isEndless)) return "watermark";
  if (isEndless) return inputs.length > 1 && readsLiveStream(context, inputs) ? "step" : "round";
  if (timeline === undefined) return relation.isInRounds ? "round" : "end";
  return inputs.length === 1 && (profileOf(context, inputs[0])?.partCount ?? 1) === 1 ? "round" : "end";
}

/** A WHERE further up must not keep a table's rows from being read. With `andLive`, nor may it rewind a live read. */
export function pinReads(context: Context, { inputs }: Relation, andLive = false): void {
  for (const read of readsOf(context, inputs)) read.isPinned ||= andLive || read.isTable;
}

/** What still holds of rows once they have left the thread that read them. */
export function awayFromSource(context: Context, relation: Relation): Partial<Relation> {
  const { windowing, timeline, isUntimed } = relation;
  const timingOf: Relation["timingOf"] = (time, span) =>
    context.eventTimes.has(time.id) && relation.time(span).id === time.id
      ? { ...relation.timing(span), behindMs: 0 }
      : undefined;
  return {
    timeline: undefined,
    timingOf: relation.timingOf ?? (timeline && !isUntimed ? timingOf : undefined),
    isInRounds: flowOf(context, relation) === "round",
    windowing: windowing && { ...windowing, absorb: undefined },
  };
}

/** Each thread's rows stay in arrival order if they come from one timeline, or need not move. */
export function place(rows: Rows, keys: readonly Ref[]): void {
  const { context, relation } = rows;
  const { scheme: before, timeline, inputs } = relation;
  const fits = before?.keys.every((key) => indexOf(keys, key) >= 0);
  if (fits && before?.isPlaced) return;
  const scheme = fits && before ? { ...before, isPlaced: true } : schemeByKeys(before, keys);
  rows.rebase(
    { kind: "exchange", input: rows.steps, routing: scheme },
    {
      ...awayFromSource(context, relation),
      scheme,
      isInOrder: timeline !== undefined && inputs.length === 1 && flowOf(context, relation) === "round",
      sortedBy: undefined,
      keyTimes: undefined,
    },
  );
}

export function inArrivalOrder(rows: Rows, keys: readonly Ref[]): void {
  const { context, relation } = rows;
  const release = flowOf(context, relation);
  const sortKeys = [
    ...(release === "watermark" && relation.closed ? [rising(relation.closed.end)] : []),
    ...rows.arrivalKeys(),
  ];
  pinReads(context, relation);
  place(rows, keys);
  if (!rows.relation.isInOrder)
    rows.addStateful({ kind: "order", keys: sortKeys, release, waitMs: 0 }, { isInOrder: true, sortedBy: undefined });
}

/** Sorts each thread's rows by `order`, with ties in arrival order. With `watermark`, the first key is a time. */
export function inSortedOrder(rows: Rows, keys: readonly Ref[], order: Omit<Order, "kind" | "keyTimes">): void {
  const ties = rows.arrivalKeys();
  pinReads(rows.context, rows.relation);
  place(rows, keys);
  const { isInOrder, keyTimes } = rows.relation;
  const sortedBy = JSON.stringify(order, (_, value) => (value?.kind === "ref" ? value.id : value));
  if (rows.relation.sortedBy === sortedBy) return;
  const spec: Order = { kind: "order", ...order, keys: [...order.keys, ...(isInOrder ? [] : ties)], keyTimes };
  rows.addStateful(spec, { isInOrder: false, isInRounds: false, sortedBy });
}

/** Leaves out the rows that are behind their watermark, while they still know their lines. */
export function dropLate(rows: Rows, { time, watermark }: Timing, reason: string, leadMs = 0): void {
  if (watermark === undefined) return;
  rows.steps.steps.push({ kind: "onTime", time, watermark, leadMs, reason });
  if (rows.context.uncorrectable.size === 0)
    rows.context.uncorrectable.add("a function or a pattern that goes by time");
}

/** From here on, that is their arrival order. `then` and `peerKeys` are for an ORDER BY with more to it. */
export function inTimeOrder(
  rows: Rows,
  keys: readonly Ref[],
  time: Ref,
  then: readonly SortKey[] = [],
  peerKeys?: number,
): void {
  const { context, relation } = rows;
  const flow = flowOf(context, relation);
  // A row at the watermark need not wait for its equals, if those would come after it anyway.
  const isTieKnown = then.length === 0 && peerKeys === undefined && flow === "round" && relation.inputs.length === 1;
  const [major, minor] = relation.arrival();
  const isSorted =
    relation.isInOrder && major.kind === "ref" && major.id === time.id && then.length === 0 && peerKeys === undefined;
  place(rows, keys);
  if (isSorted && rows.relation.isInOrder) return;
  const waitMs = isTieKnown || flow === "watermark" ? 0 : 1;
  inSortedOrder(rows, keys, { keys: [rising(time), ...then], release: "watermark", waitMs, peerKeys });
  if (then.length === 0) rows.change({ arrival: () => [time, minor], isInOrder: true });
}
