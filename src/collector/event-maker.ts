/** From one event's parameters to its row. */

import { hash, randomUUID } from "node:crypto";
import { rejectRow } from "../data/errors.ts";
import { derivedTime, derivedTimeRule } from "../functions/snowplow.ts";
import type { Anonymizer } from "./anonymizer.ts";
import type { TrackerRequest } from "./envelope.ts";
import { columnsAt, type EventRow } from "./event-row.ts";
import type { Iglu } from "./iglu.ts";
import type { TrackerParameters } from "./parameters.ts";
import { setParameter } from "./parameters.ts";
import { setSelfDescribing } from "./self-describing.ts";
import { setUrlColumns } from "./urls.ts";
import { setAgentColumns } from "./user-agents.ts";

const AT = columnsAt(
  "event",
  "event_id",
  "event_fingerprint",
  "collector_tstamp",
  "etl_tstamp",
  "dvce_created_tstamp",
  "dvce_sent_tstamp",
  "true_tstamp",
  "derived_tstamp",
  "derived_tstamp_rule",
  "dvce_clock_error_ms",
  "v_collector",
  "v_etl",
);

/** These differ between the copies of one event. */
export const UNSTEADY_PARAMETERS = ["eid", "stm", "nuid", "cv"];

export interface Making {
  /** Of the collector. */
  readonly version: string;
  readonly iglu: Iglu | undefined;
  readonly anonymizer: Anonymizer | undefined;
}

/** Most events have the parameters of the one before, which need not be sorted again. */
let last = { names: [] as string[], steady: [] as string[] };

/** Snowplow's own. Where fields are private it starts with a secret, as they could otherwise be guessed from it. */
function fingerprintOf(event: TrackerParameters, secret = ""): string {
  const names = Object.keys(event);
  if (names.length !== last.names.length || names.some((name, i) => name !== last.names[i]))
    last = { names, steady: names.filter((name) => !UNSTEADY_PARAMETERS.includes(name)).sort() };
  const parts: string[] = [];
  for (const name of last.steady) parts.push(name, event[name]);
  return hash("md5", `${secret}${parts.join("\x1f")}\x1f`);
}

function setTimes(row: EventRow, collectedAt: number, now: number): void {
  const created = row.values[AT.dvce_created_tstamp] as number | null;
  const sent = row.values[AT.dvce_sent_tstamp] as number | null;
  const vouched = row.values[AT.true_tstamp] as number | null;
  row.set(AT.collector_tstamp, collectedAt);
  row.set(AT.etl_tstamp, now);
  row.set(AT.derived_tstamp, derivedTime(collectedAt, created, sent, vouched));
  row.set(AT.derived_tstamp_rule, derivedTimeRule(created, sent, vouched));
  row.set(AT.dvce_clock_error_ms, sent === null ? null : sent - collectedAt);
}

/** Throws a `RowFault` if the event fails. */
export function makeEvent(
  row: EventRow,
  event: TrackerParameters,
  request: TrackerRequest,
  { version, iglu, anonymizer }: Making,
  now: number,
): void {
  const { usual } = request;
  row.clear();
  row.set(AT.v_collector, version);
  row.set(AT.v_etl, version);
  for (const name in usual)
    if (usual[name] !== undefined && event[name] === undefined) setParameter(row, name, usual[name]);
  for (const name in event) setParameter(row, name, event[name]);
  if (event.tnuid !== undefined) setParameter(row, "tnuid", event.tnuid);
  if (row.values[AT.event] === null) rejectRow("e, the type of the event, is missing");
  if (row.values[AT.event_id] === null) row.set(AT.event_id, randomUUID());
  setTimes(row, request.collectedAt, now);
  setUrlColumns(row);
  setAgentColumns(row);
  setSelfDescribing(row, event, iglu);
  row.set(AT.event_fingerprint, fingerprintOf(event, anonymizer?.secret));
  anonymizer?.changeRow(row, request.hashed);
}
