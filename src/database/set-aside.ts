/** The streams in which views keep the rows that they rejected, and those that were late. */

import type { Refusal } from "../connectors/outbox.ts";
import { LATEST } from "../data/calendar.ts";
import type { Value } from "../data/value.ts";
import { instant } from "../data/value.ts";
import type { Incident } from "../runtime/interfaces.ts";
import { columnsSql } from "../storage/catalog-store.ts";
import type { ViewSetup } from "./materializer.ts";
import type { Schema } from "./schema.ts";
import type { Stream, WriteOptions } from "./stream.ts";

const PLACE = { view: "string", stream: "string", position: "int64", reason: "string", row: "string" };

export const SET_ASIDE = {
  rejected: { name: "_tp_rejected", columns: PLACE },
  late: { name: "_tp_late", columns: { ...PLACE, time: "datetime64(3)", watermark: "datetime64(3)" } },
} as const;

export type SetAsideKind = keyof typeof SET_ASIDE;

export async function ensureSetAside(schema: Schema): Promise<void> {
  for (const { name, columns } of Object.values(SET_ASIDE))
    if (schema.find(name).stream === undefined)
      await schema.addStream({ name, dialect: "timeplus", settings: [] }, columnsSql(columns));
}

export const timeOrNull = (ms: number | null | undefined): Value =>
  Math.abs(ms ?? Infinity) <= LATEST ? instant(ms as number) : null;

/** In the order of the columns of `_tp_late`. */
export const valuesOfIncident = (
  owner: string,
  streams: readonly Stream[],
  { part, line, partition, reason, text, time, watermark }: Incident,
): Value[] => [
  owner,
  part === undefined ? null : streams[part].name + (partition === undefined ? "" : `, partition ${partition}`),
  line ?? null,
  reason,
  text,
  timeOrNull(time),
  timeOrNull(watermark),
];

/** `positions` is how far the view has read. Rows before its last mark are in the stream already. */
export async function setAsideOnce(
  kind: SetAsideKind,
  setup: ViewSetup,
  incidents: readonly Incident[],
  positions: readonly number[],
): Promise<void> {
  const done = (setup.asides[kind].log.marks.get(String(setup.id)) ?? []) as readonly number[];
  const fresh = incidents.filter(({ part, position }) => part === undefined || position >= (done[part] ?? 0));
  await setAside(kind, setup, fresh, {
    marks: { [setup.id]: positions.map((position, i) => Math.max(position, done[i] ?? 0)) },
  });
}

export async function setAside(
  kind: SetAsideKind,
  { name, planned, asides }: ViewSetup,
  incidents: readonly Incident[],
  options?: WriteOptions,
): Promise<void> {
  const rows = incidents.map((incident) => valuesOfIncident(name, planned.streams, incident));
  await asides[kind].write((incoming) => incoming.addValues(Object.keys(SET_ASIDE[kind].columns), rows), options);
}

/** For a result, which has no place in an input. */
export const incidentOf = ({ reason, text }: Refusal): Incident => ({
  part: undefined,
  line: undefined,
  position: -1,
  reason,
  text,
});
