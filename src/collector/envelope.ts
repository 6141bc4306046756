/** From a tracker's request to the parameters of each of its events. */

import { shown } from "../data/convert.ts";
import { RowFault } from "../data/errors.ts";
import type { TrackerParameters } from "./parameters.ts";
import { TARGETS, UUID } from "./parameters.ts";

export const POST_PATH = "/com.snowplowanalytics.snowplow/tp2";
export const PIXEL_PATHS = ["/i", "/ice.png"];

/** All that is kept of a request. A failed event stores it, so that it can be replayed. */
export interface TrackerRequest {
  readonly version: 1;
  readonly collectedAt: number;
  readonly path: string;
  readonly query?: string | undefined;
  /** Only a POST has these two. */
  readonly contentType?: string | undefined;
  readonly body?: string | undefined;
  /** In place of the query and the body, where one event of a request has failed. */
  readonly event?: TrackerParameters | undefined;
  /** What an event has for `ip`, `ua`, `url` and `nuid` if it gives none itself. */
  readonly usual: Readonly<Partial<TrackerParameters>>;
  /** Set once its private fields have been changed: those that are hashes now, with spaces between. */
  readonly hashed?: string | undefined;
}

/** A reason to fail an event or a request, with the name that Snowplow has for its kind. */
export class Failure extends RowFault {
  readonly kind: string;

  constructor(kind: string, reason: string) {
    super(reason);
    this.kind = kind;
  }
}

export function refuse(kind: string, reason: string): never {
  throw new Failure(kind, reason);
}

const violation = (reason: string): never => refuse("tracker_protocol_violations", reason);

/** The last repeat of a key wins, and a key without `=` is absent. */
export function queryParameters(query: string | undefined, decode = decodeURIComponent): TrackerParameters {
  const pairs = query ? [...query.replaceAll("+", " ").matchAll(/(?:^|&)([^&=]*)=([^&]*)/g)] : [];
  try {
    return Object.fromEntries(pairs.map(([, name, value]) => [decode(name), decode(value)]));
  } catch {
    return refuse("collector_payload_format_violation", "the query has a % that starts no escape of UTF-8");
  }
}

const SCHEMA = /^iglu:com\.snowplowanalytics\.snowplow\/payload_data\/jsonschema\/1-0-([0-4])$/;
const ADDED_IN: Record<string, number> = { ua: 1, tnuid: 2, stm: 3, sid: 3, ttm: 4 };
const UNMAPPED = "ue_pr ue_px co cx ctype mac ad_ba ad_ca ad_ad ad_uid sa sn st sp ue_na".split(" ");

/** By key, the first version of the envelope that has it. */
const KEYS = new Map(
  [...TARGETS.keys(), ...UNMAPPED].filter((key) => !/^(cv$|ev_)/.test(key)).map((key) => [key, ADDED_IN[key] ?? 0]),
);

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** An object or an array has none. `String` would throw on one that has a key named toString. */
export const textOf = (json: unknown): string => (typeof json === "object" && json !== null ? "" : String(json));

export function jsonIfAny(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function eventsOfBody(body: string, contentType = ""): TrackerParameters[] {
  if (!/^application\/json(\s*;\s*charset="?utf-8"?)?$/i.test(contentType.trim()))
    violation("the content type is not application/json in UTF-8");
  const envelope = jsonIfAny(body) ?? violation("the body is not JSON");
  const { schema, data } = isRecord(envelope) ? envelope : violation("the body is not an object");
  const version = Number(
    SCHEMA.exec(textOf(schema))?.[1] ?? violation("the body's schema is not payload_data 1-0-0 to 1-0-4"),
  );
  const events = Array.isArray(data) && data.length > 0 ? data : violation("the body's data is not an array of events");
  for (const [i, event] of events.entries()) {
    if (!isRecord(event)) violation(`event ${i + 1} is not an object`);
    for (const key in event) {
      if (!((KEYS.get(key) ?? Infinity) <= version))
        violation(`event ${i + 1} has the key ${shown(key)}, which its schema does not`);
      if (typeof event[key] !== "string") violation(`${key} of event ${i + 1} is not a string`);
    }
    if ((event.e && event.p && event.tv) === undefined) violation(`event ${i + 1} lacks one of e, p and tv`);
  }
  return events;
}

/** `paths` are those that take the tracker protocol. */
export function eventsOf(
  { path, query, body, contentType, event, usual, hashed }: TrackerRequest,
  paths: readonly string[],
): TrackerParameters[] {
  if (event !== undefined) return [event];
  if (!paths.includes(path)) refuse("adapter_failures", "this path is not the collector's; --collector-path adds one");
  const shared = queryParameters(query);
  if (usual.nuid !== undefined && hashed === undefined && !UUID.test(usual.nuid))
    refuse("collector_payload_format_violation", "the cookie or the query's nuid is not a UUID");
  if (body === undefined) return query ? [shared] : refuse("adapter_failures", "the request has no query");
  const events = eventsOfBody(body, contentType);
  return query ? events.map((each) => ({ ...each, ...shared })) : events;
}
