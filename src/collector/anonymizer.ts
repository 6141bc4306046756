/** Truncates, hashes and drops private fields, in events and in what is kept of failed ones. */

import { createHmac } from "node:crypto";
import { isIPv4, isIPv6 } from "node:net";
import { unescape as decodeLoosely } from "node:querystring";
import { parseJson } from "../data/cells.ts";
import { jsonText } from "../data/convert.ts";
import { fail } from "../data/errors.ts";
import { suggestion } from "../data/suggest.ts";
import type { Value } from "../data/value.ts";
import { entitiesIn } from "../functions/snowplow.ts";
import type { TrackerRequest } from "./envelope.ts";
import { isRecord, jsonIfAny, queryParameters } from "./envelope.ts";
import { columnAt, EVENT_COLUMNS, type EventRow } from "./event-row.ts";
import type { TrackerParameters } from "./parameters.ts";
import { TARGETS } from "./parameters.ts";
import { DEEPEST, isDeeperThan, JSON_PARAMETERS, jsonTextOf, SCHEMA_URI } from "./self-describing.ts";

const WAYS = ["truncate", "hash", "drop"] as const;
type Way = (typeof WAYS)[number];

const NEEDED = /^(event|event_id|event_fingerprint|.*_tstamp.*)$/;
/** What would give a column's value away, and is dropped with it. */
const TELLTALES: Record<string, RegExp> = {
  page_url: /^(page_url(path|query|fragment)|mkt_(term|content|clickid)|refr_domain_userid)$/,
  page_referrer: /^refr_url(path|query|fragment)$/,
};
const SESSION = columnAt("domain_sessionid");

/** Keeps 24 bits of an IPv4 address, and 48 of an IPv6 one. */
function truncated(address: string): string | null {
  if (isIPv4(address.replace(/^::ffff:/i, ""))) return address.replace(/\d+$/, "0");
  if (!isIPv6(address)) return address === "unknown" ? address : null;
  const [head, tail = []] = address.split("::").map((part) => part.split(":").filter(Boolean));
  return `${[...head, ...Array(Math.max(0, 8 - head.length - tail.length)).fill("0"), ...tail].slice(0, 3).join(":")}::`;
}

export class Anonymizer {
  readonly secret: string;
  private readonly columns = new Map<number, Way>();
  private readonly fields: { readonly schema: string; readonly path: readonly string[]; readonly way: Way }[] = [];
  /** The columns that a parameter fills. In a failed event, that parameter has been seen to. */
  private readonly given = new Set([...TARGETS.values(), JSON_PARAMETERS].flat().map(({ column }) => column));

  /** A rule is `column=way`, or `schema:path=way` for a field of a context or a self-describing event. */
  constructor(rules: readonly string[], secret: string) {
    this.secret = secret;
    for (const rule of rules) {
      const [, schema, name, written] = /^(?:(.+):)?([^:=]+)=(\w+)$/.exec(rule) ?? [];
      const way =
        WAYS.find((each) => each === written) ??
        fail("usage", `--anonymize ${rule} is not FIELD=truncate, FIELD=hash or FIELD=drop`);
      if (schema !== undefined) this.fields.push({ schema, path: name.split("."), way });
      else this.addColumn(name, way);
    }
  }

  private addColumn(name: string, way: Way): void {
    const names = EVENT_COLUMNS.map((column) => column.name);
    const column = columnAt(name);
    if (column < 0)
      fail(
        "usage",
        `--anonymize names "${name}", which is no column of events`,
        undefined,
        suggestion(name, names, "columns"),
      );
    const isText = EVENT_COLUMNS[column].type === "string" && !JSON_PARAMETERS.some((json) => json.column === column);
    if (NEEDED.test(name) || (way === "hash" && !isText) || (way === "truncate" && name !== "user_ipaddress"))
      fail(
        "usage",
        `--anonymize cannot ${way} ${name}`,
        undefined,
        "only an address is truncated, and only text is hashed",
      );
    this.columns.set(column, way);
    for (const [i, other] of names.entries())
      if (TELLTALES[name]?.test(other) && !this.columns.has(i)) this.columns.set(i, "drop");
  }

  private changed(text: string, way: Way, column = -1): string | null {
    if (way !== "hash") return way === "drop" ? null : truncated(text.split(/[, |]/, 1)[0]);
    const hash = createHmac("sha256", this.secret)
      .update(column === SESSION ? text.toLowerCase() : text)
      .digest("hex")
      .slice(0, 32);
    return column === SESSION ? hash.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-") : hash;
  }

  private changeField(value: Value, [name, ...rest]: readonly string[], way: Way): void {
    if (Array.isArray(value)) for (const element of value) this.changeField(element, [name, ...rest], way);
    const own = value instanceof Map ? (value.get(name) ?? null) : null;
    if (own === null || !(value instanceof Map)) return;
    if (rest.length > 0) this.changeField(own, rest, way);
    else if (way === "drop") value.delete(name);
    else value.set(name, this.changed(typeof own === "string" ? own : jsonText(own), way));
  }

  private changedJson(text: string): string {
    const wrapper = parseJson(text) ?? null;
    for (const { schema, path, way } of this.fields)
      for (const data of entitiesIn(wrapper, schema)) this.changeField(data, path, way);
    return jsonText(wrapper);
  }

  changeRow(row: EventRow, isReplayed: boolean): void {
    const { values } = row;
    for (const [column, way] of this.columns)
      if (values[column] !== null && !(isReplayed && way === "hash" && this.given.has(column)))
        values[column] = this.changed(String(values[column]), way, column);
    if (this.fields.length === 0 || isReplayed) return;
    for (const { column } of JSON_PARAMETERS)
      if (values[column] !== null) values[column] = this.changedJson(values[column] as string);
  }

  /** JSON that is not in its usual form cannot be searched for private fields, and is left out. */
  private keptJson(text: string, column: number): string | undefined {
    if (this.columns.has(column) || this.fields.length === 0) return this.columns.has(column) ? undefined : text;
    const wrapper = jsonIfAny(text);
    const isEntity = (entity: unknown) =>
      isRecord(entity) &&
      Object.keys(entity).length === 2 &&
      "data" in entity &&
      SCHEMA_URI.test(String(entity.schema));
    const isUsual = isRecord(wrapper) && Object.keys(wrapper).length === 2 && [wrapper.data].flat().every(isEntity);
    return isUsual && !isDeeperThan(wrapper, DEEPEST) ? this.changedJson(text) : undefined;
  }

  private changedParameters(given: Readonly<Record<string, unknown>>): TrackerParameters {
    const event: Record<string, unknown> = { ...given };
    for (const name in event) {
      const { column = -1 } = TARGETS.get(name)?.find((target) => this.columns.has(target.column)) ?? {};
      const way = this.columns.get(column);
      if (way !== undefined) event[name] = this.changed(String(event[name]), way, column) ?? undefined;
    }
    for (const parameter of JSON_PARAMETERS) {
      const { plain, encoded, column } = parameter;
      const text = [event[plain], event[encoded]].every((each) => typeof (each ?? "") === "string")
        ? jsonTextOf(event as TrackerParameters, parameter)
        : undefined;
      [event[plain], event[encoded]] = [text && this.keptJson(text, column), undefined];
    }
    return JSON.parse(JSON.stringify(event));
  }

  /** A query or a body that cannot be taken apart is left out, as any of it may be private. */
  changedRequest(request: TrackerRequest): TrackerRequest {
    if (request.isAnonymized) return request;
    const { query, body, event, usual } = request;
    const envelope = jsonIfAny(body ?? "");
    const { schema, data } =
      isRecord(envelope) && !isDeeperThan(envelope, DEEPEST) ? envelope : ({} as Record<string, unknown>);
    const events =
      Array.isArray(data) && data.every(isRecord) ? data.map((each) => this.changedParameters(each)) : undefined;
    return {
      ...request,
      query: query && String(new URLSearchParams(this.changedParameters(queryParameters(query, decodeLoosely)))),
      body: body && (events ? JSON.stringify({ schema, data: events }) : ""),
      event: event && this.changedParameters(event),
      usual: this.changedParameters(JSON.parse(JSON.stringify(usual))),
      isAnonymized: true,
    };
  }
}
