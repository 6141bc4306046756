/** Between the values of a JavaScript program and ours. */

import { types } from "node:util";
import { checkedTime } from "./convert.ts";
import { rejectRow } from "./errors.ts";
import { fromBigInt } from "./integers.ts";
import { LIMITS } from "./limits.ts";
import { instant, isInstant, type Value } from "./value.ts";

export type HostValue = null | boolean | number | bigint | string | Date | HostValue[] | { [name: string]: HostValue };

export function fromHost(value: unknown, depth = 1): Value {
  if (typeof value === "string" || typeof value === "number" || typeof value === "boolean") return value;
  if (value === null || value === undefined) return null;
  if (typeof value === "bigint") return fromBigInt(value);
  if (types.isDate(value)) return instant(checkedTime(value.getTime()));
  if (depth > LIMITS.jsonDepth) rejectRow(`it is nested more than ${LIMITS.jsonDepth} levels deep, or holds itself`);
  if (Array.isArray(value)) return Array.from(value, (element) => fromHost(element, depth + 1));
  const isRecord = types.isMap(value) || Object.prototype.toString.call(value) === "[object Object]";
  if (!isRecord) rejectRow(`a value of type ${Object.prototype.toString.call(value).slice(8, -1)} has no form in SQL`);
  const fields = types.isMap(value) ? [...value] : Object.entries(value as object);
  return new Map(fields.map(([name, field]) => [String(name), fromHost(field, depth + 1)]));
}

export function toHost(value: Value): HostValue {
  if (typeof value !== "object" || value === null) return value;
  if (isInstant(value)) return new Date(Math.floor(value.ms));
  return Array.isArray(value)
    ? value.map(toHost)
    : Object.fromEntries([...value].map(([name, field]) => [name, toHost(field)]));
}
