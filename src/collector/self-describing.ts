/** An event's own JSON, and its contexts. */

import { parseJson } from "../data/cells.ts";
import { jsonText } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { fieldOf } from "../data/value.ts";
import { isRecord, jsonIfAny, refuse } from "./envelope.ts";
import { columnAt, columnsAt, type EventRow } from "./event-row.ts";
import type { Iglu } from "./iglu.ts";
import type { TrackerParameters } from "./parameters.ts";

const SNOWPLOW = "iglu:com.snowplowanalytics.snowplow";
const EVENT_WRAPPER = `${SNOWPLOW}/unstruct_event/jsonschema/1-0-0`;
const [OLD_CONTEXTS_WRAPPER, CONTEXTS_WRAPPER] = [0, 1].map(
  (addition) => `${SNOWPLOW}/contexts/jsonschema/1-0-${addition}`,
);
export const SCHEMA_URI = /^iglu:([\w.-]+)\/([\w-]+)\/([\w-]+)\/([1-9]\d*-(?:0|[1-9]\d*)-(?:0|[1-9]\d*))$/;
export const DEEPEST = 40;
const HAS_MANY_BRACKETS = new RegExp(`^(?:[^[{]*[[{]){${DEEPEST}}`);

const AT = columnsAt("event", "contexts", "unstruct_event");
const SCHEMA_COLUMNS = ["event_vendor", "event_name", "event_format", "event_version"].map(columnAt);

/** Each has a plain parameter and one in base64. */
export const JSON_PARAMETERS = [
  { plain: "ue_pr", encoded: "ue_px", column: AT.unstruct_event },
  { plain: "co", encoded: "cx", column: AT.contexts },
] as const;

export function jsonTextOf(
  event: TrackerParameters,
  { plain, encoded }: (typeof JSON_PARAMETERS)[number],
): string | undefined {
  return event[encoded] ? Buffer.from(event[encoded], "base64").toString() : event[plain] || undefined;
}

const violation = (reason: string): never => refuse("schema_violations", reason);

export const isDeeperThan = (value: unknown, depth: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (depth === 0 || Object.values(value).some((part) => isDeeperThan(part, depth - 1)));

function wrapperIn(text: string, name: string): Record<string, unknown> {
  const wrapper = jsonIfAny(text) ?? rejectRow(`${name} is not JSON`);
  if (HAS_MANY_BRACKETS.test(text) && isDeeperThan(wrapper, DEEPEST))
    rejectRow(`${name} is nested more than ${DEEPEST} deep`);
  return isRecord(wrapper) ? wrapper : violation(`${name} is not an object`);
}

/** Returns the parts of its schema's URI. */
function checkEntity(entity: unknown, name: string, iglu: Iglu | undefined): readonly string[] {
  const isWhole = isRecord(entity) && "data" in entity && Object.keys(entity).length === 2;
  const { schema, data } = isWhole ? entity : violation(`${name} does not have just the keys schema and data`);
  const [uri, ...parts] =
    (typeof schema === "string" && SCHEMA_URI.exec(schema)) || violation(`the schema of ${name} is not an Iglu URI`);
  const fault = iglu?.faultOf(uri, data);
  return fault === undefined ? parts : violation(`${name} does not fit ${uri}: ${fault}`);
}

/** Compact, under this schema. `JSON.parse` rounds large integers, so what it gave is not written out again. */
function storedText(text: string, given: unknown, schema: string): string {
  const start = `{"schema":"${given}","data":`;
  if (text.startsWith(start) && !/[\n\r\t]/.test(text))
    return `{"schema":"${schema}","data":${text.slice(start.length)}`;
  return `{"schema":"${schema}","data":${jsonText(fieldOf(parseJson(text) ?? null, "data"))}}`;
}

function setContexts(row: EventRow, text: string, iglu: Iglu | undefined): void {
  const { schema, data } = wrapperIn(text, "the contexts");
  const entities =
    (schema === CONTEXTS_WRAPPER || schema === OLD_CONTEXTS_WRAPPER) && Array.isArray(data)
      ? data
      : violation("the contexts are not an array in the contexts wrapper");
  if (entities.length === 0 && schema === OLD_CONTEXTS_WRAPPER)
    violation("the contexts are empty, which only wrapper 1-0-1 allows");
  for (const [i, entity] of entities.entries()) checkEntity(entity, `context ${i + 1}`, iglu);
  if (entities.length > 0) row.set(AT.contexts, storedText(text, schema, CONTEXTS_WRAPPER));
}

function setOwnJson(row: EventRow, text: string, iglu: Iglu | undefined): readonly string[] {
  const { schema, data } = wrapperIn(text, "the self-describing event");
  if (schema !== EVENT_WRAPPER) violation("the self-describing event is not in the unstruct_event wrapper");
  const parts = checkEntity(data, "the self-describing event", iglu);
  row.set(AT.unstruct_event, storedText(text, schema, EVENT_WRAPPER));
  return parts;
}

export function setSelfDescribing(row: EventRow, event: TrackerParameters, iglu: Iglu | undefined): void {
  const [own, contexts] = JSON_PARAMETERS.map((parameter) => jsonTextOf(event, parameter));
  const ownSchema = own === undefined ? [] : setOwnJson(row, own, iglu);
  if (contexts !== undefined) setContexts(row, contexts, iglu);
  const kind = row.values[AT.event] as string;
  const named = kind === "struct" ? ["com.google.analytics", "event"] : ["com.snowplowanalytics.snowplow", kind];
  const parts = kind === "unstruct" ? ownSchema : [...named, "jsonschema", "1-0-0"];
  for (let i = 0; i < parts.length; i++) row.set(SCHEMA_COLUMNS[i], parts[i]);
}
