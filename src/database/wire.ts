/** What `connect` and the server exchange: JSON that keeps the types which JSON lacks. */

import { type ErrorDetails, fail } from "../data/errors.ts";
import type { HostValue } from "../data/host-values.ts";
import { LIMITS } from "../data/limits.ts";
import type { ColumnInfo, QueryStats } from "./query.ts";

export const TYPED_JSON = "application/vnd.tidemark.v1+json";

export function checkRequestSize(bytes: number, most: number = LIMITS.requestBytes): void {
  if (bytes > most) fail("too_large", `a body may have ${most / 2 ** 20} MB`, undefined, "send smaller batches");
}

export type WireValue =
  | null
  | boolean
  | number
  | string
  | WireValue[]
  | { time: number }
  | { integer: string }
  | { float: string }
  | { record: Record<string, WireValue> };

/** The lines of an answer: an opening, any number of pages, and an ending. */
export interface Opening {
  readonly id: string;
  readonly columns: readonly ColumnInfo[];
  readonly isLive: boolean;
  readonly cursor: string | undefined;
}
export interface WirePage {
  readonly rows: WireValue[][];
  readonly cursors: string[] | undefined;
  readonly stats: QueryStats;
}
export interface Ending {
  readonly error?: ErrorDetails | undefined;
  readonly stats: QueryStats;
}

/** How many rows each query has given so far, by its id. */
export type Progress = Record<string, { readonly rows: number; readonly stats: QueryStats }>;

const mapFields = <From, To>(record: Record<string, From>, change: (field: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(record).map(([name, field]) => [name, change(field)]));

export function toWire(value: HostValue): WireValue {
  if (typeof value === "bigint") return { integer: String(value) };
  if (typeof value === "number" && !Number.isFinite(value)) return { float: String(value) };
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Date) return { time: value.getTime() };
  return Array.isArray(value) ? value.map(toWire) : { record: mapFields(value, toWire) };
}

export function fromWire(value: WireValue): HostValue {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(fromWire);
  if ("time" in value) return new Date(value.time);
  if ("integer" in value) return BigInt(value.integer);
  return "float" in value ? Number(value.float) : mapFields(value.record, fromWire);
}

/** The rows of an insert are plain objects of wire values, and are converted in place. */
export function rowsFromWire(text: string): object[] {
  const rows: Record<string, unknown>[] = [...JSON.parse(text)];
  for (const row of rows)
    for (const name in row) if (typeof row[name] === "object") row[name] = fromWire(row[name] as WireValue);
  return rows;
}
