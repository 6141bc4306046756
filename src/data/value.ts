/** A number that is a `bigint` only where it is an integer beyond 2^53. */
export type Numeric = number | bigint;

/** A time whose type is not known when the query is planned. Plain data, so that it can cross threads. */
export interface Instant {
  readonly kind: "time" | "date";
  /** Since 1970 in UTC. Microseconds are the fraction. */
  readonly ms: number;
}

export type RecordValue = Map<string, Value>;

/** The JavaScript form of one value of type `any`. */
export type Value = null | boolean | Numeric | string | Instant | Value[] | RecordValue;

export const isNumber = (value: Value): value is Numeric => typeof value === "number" || typeof value === "bigint";

export const isNested = (value: Value): value is Value[] | RecordValue => Array.isArray(value) || value instanceof Map;

export const isInstant = (value: Value): value is Instant =>
  typeof value === "object" && value !== null && !isNested(value);

export const instant = (ms: number): Instant => ({ kind: "time", ms });
export const day = (ms: number): Instant => ({ kind: "date", ms });

/** A record's field by exact name, or else in any letter case. */
export function fieldOf(value: Value, name: string): Value {
  if (!(value instanceof Map)) return null;
  const exact = value.get(name);
  if (exact !== undefined) return exact;
  const folded = name.toLowerCase();
  for (const [key, field] of value) if (key.toLowerCase() === folded) return field;
  return null;
}
