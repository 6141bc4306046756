/** Values as text. Times are in UTC, as everywhere in Tidemark. */

import type { HostValue } from "../src/data/host-values.ts";
import { spelled } from "../src/database/lateness.ts";

const formatter = (options: Intl.NumberFormatOptions) => new Intl.NumberFormat("en-US", options).format;
export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1, roundingMode: "floor" });

export const ifKnown = (value: number | null, format: (value: number) => string): string =>
  value === null ? "–" : format(value);
export const counted = (n: number, noun: string): string => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const signedLength = (ms: number): string => `${ms < 0 ? "−" : "+"}${spelled(Math.abs(ms))}`;
export const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);
export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return `${compact(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** Unlike `JSON.stringify`, it keeps 64-bit integers. */
export function jsonOf(value: HostValue): string {
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object" || value === null || value instanceof Date) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(jsonOf)}]`;
  return `{${Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}:${jsonOf(field)}`)}}`;
}

export function textOf(value: HostValue): string {
  if (value instanceof Date)
    return value
      .toISOString()
      .replace("T", " ")
      .replace(/(\.000)?Z$/, "");
  return value === null ? "NULL" : typeof value === "object" ? jsonOf(value) : String(value);
}
