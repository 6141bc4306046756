/** Truncates, hashes and drops private fields, in events and in what is kept of failed ones. */

import { createHmac } from "node:crypto";
import { isIPv4, isIPv6 } from "node:net";
import { unescape as decodeLoosely } from "node:querystring";
import { parseJson } from "../data/cells.ts";
import { jsonText } from "../data/convert.ts";
import { fail, RowFault } from "../data/errors.ts";
import { suggestion } from "../data/suggest.ts";
import type { Value } from "../data/value.ts";
import { entitiesIn } from "../functions/snowplow.ts";
import type { TrackerRequest } from "./envelope.ts";
import { isRecord, jsonIfAny, queryParameters, textOf } from "./envelope.ts";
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
/** A hash that is read as a URL has no port. */
const PORTS: Record<string, number> = { page_url: columnAt("page_urlport"), page_referrer: columnAt("refr_urlport") };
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
  private readonly fields: {
    readonly rule: string;
    readonly schema: string;
    readonly path: readonly string[];
    readonly way: Way;
  }[] = [];

  /** A rule is `column=way`, or `schema:path=way` for a field of a context or a self-describing event. */
  constructor(rules: readonly string[], secret: string) {
    this.secret = secret;
    for (const rule of rules) {
      const [, schema, name, written] = /^(?:(.+):)?([^:=]+)=(\w+)$/.exec(rule) ?? [];
      const way =
        WAYS.find((each) => each === written) ??
        fail("usage", `--anonymize ${rule} is not FIELD=truncate, FIELD=hash or FIELD=drop`);
      if (schema !== undefined) this.fields.push({ rule: `${schema}:${name}`, schema, path: name.split("."), way });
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

  /** Returns whether there was such a field. */
  private changeField(value: Value, path: readonly string[], way: Way): boolean {
    if (Array.isArray(value)) return value.map((element) => this.changeField(element, path, way)).includes(true);
    if (!(value instanceof Map)) return false;
    const found = [...value].filter(([key, own]) => own !== null && key.toLowerCase() === path[0].toLowerCase());
    if (path.length > 1) return found.map(([, own]) => this.changeField(own, path.slice(1), way)).includes(true);
    for (const [key, own] of found) {
      if (way === "drop") value.delete(key);
      else value.set(key, this.changed(typeof own === "string" ? own : jsonText(own), way));
    }
    return found.length > 0;
  }

  /** The rules in `spared` have been applied before. Those that it applies are added to `applied`. */
  private changedJson(text: string, spared: readonly string[], applied?: Set<string>): string {
    const wrapper = parseJson(text) ?? null;
    for (const { rule, schema, path, way } of this.fields) {
      if (way === "hash" && spared.includes(rule)) continue;
      for (const data of entitiesIn(wrapper, schema)) if (this.changeField(data, path, way)) applied?.add(rule);
    }
    return jsonText(wrapper);
  }

  /** `hashed` names the fields of a replayed event that are hashes already. */
  changeRow({ values }: EventRow, hashed = ""): void {
    const spared = hashed.split(" ");
    for (const [column, way] of this.columns) {
      const { name } = EVENT_COLUMNS[column];
      if (values[column] === null) continue;
      if (way !== "hash" || !spared.includes(name)) values[column] = this.changed(String(values[column]), way, column);
      else if (name in PORTS) values[PORTS[name]] = null;
    }
    for (const { column } of this.fields.length > 0 ? JSON_PARAMETERS : [])
      if (values[column] !== null) values[column] = this.changedJson(values[column] as string, spared);
  }

  /** A schema's complaint names the keys on the way to the fault, and a key may be private. */
  changedReason(reason: string): string {
    return this.fields.length > 0 ? reason.replace(/(: data\/[^/ ]+)\/.* must /, "$1/… must ") : reason;
  }

  /** JSON that is not in its usual form cannot be searched for private fields, and is left out. */
  private keptJson(text: string, column: number, applied: Set<string>): string | undefined {
    if (this.columns.has(column) || this.fields.length === 0) return this.columns.has(column) ? undefined : text;
    const wrapper = jsonIfAny(text);
    const isEntity = (entity: unknown) =>
      isRecord(entity) &&
      Object.keys(entity).length === 2 &&
      isRecord(entity.data) &&
      SCHEMA_URI.test(textOf(entity.schema));
    const isUsual = isRecord(wrapper) && Object.keys(wrapper).length === 2 && [wrapper.data].flat().every(isEntity);
    try {
      return isUsual && !isDeeperThan(wrapper, DEEPEST) ? this.changedJson(text, [], applied) : undefined;
    } catch (error) {
      // It has an integer beyond 64 bits.
      if (error instanceof RowFault) return undefined;
      throw error;
    }
  }

  private changedParameters(given: Readonly<Record<string, unknown>>, applied: Set<string>): TrackerParameters {
    const event: Record<string, unknown> = { ...given };
    for (const name in event) {
      const { column = -1 } = TARGETS.get(name.toLowerCase())?.find((target) => this.columns.has(target.column)) ?? {};
      const way = this.columns.get(column);
      if (way === undefined) continue;
      event[name] = this.changed(textOf(event[name]), way, column) ?? undefined;
      if (way === "hash") applied.add(EVENT_COLUMNS[column].name);
    }
    for (const parameter of JSON_PARAMETERS) {
      const { plain, encoded, column } = parameter;
      const text = [event[plain], event[encoded]].every((each) => typeof (each ?? "") === "string")
        ? jsonTextOf(event as TrackerParameters, parameter)
        : undefined;
      [event[plain], event[encoded]] = [text && this.keptJson(text, column, applied), undefined];
    }
    return JSON.parse(JSON.stringify(event));
  }

  /** A query or a body that cannot be taken apart is left out, as any of it may be private. */
  changedRequest(request: TrackerRequest): TrackerRequest {
    if (request.hashed !== undefined) return request;
    const applied = new Set<string>();
    const { query, body, event, usual } = request;
    const envelope = jsonIfAny(body ?? "");
    const { schema, data } =
      isRecord(envelope) && !isDeeperThan(envelope, DEEPEST) ? envelope : ({} as Record<string, unknown>);
    const events =
      Array.isArray(data) && data.every(isRecord)
        ? data.map((each) => this.changedParameters(each, applied))
        : undefined;
    return {
      ...request,
      query:
        query && String(new URLSearchParams(this.changedParameters(queryParameters(query, decodeLoosely), applied))),
      body: body && (events ? JSON.stringify({ schema, data: events }) : ""),
      event: event && this.changedParameters(event, applied),
      usual: this.changedParameters(JSON.parse(JSON.stringify(usual)), applied),
      hashed: [...applied].join(" "),
    };
  }
}
