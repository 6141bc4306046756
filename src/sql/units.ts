import { type Interval, UNIT_MONTHS, UNIT_MS, type Unit } from "../data/calendar.ts";

/** The suffixes of `5m`, in which letter case matters. */
const SUFFIXES = new Map<string, Unit>([
  ["us", "microsecond"],
  ["ms", "millisecond"],
  ["s", "second"],
  ["m", "minute"],
  ["h", "hour"],
  ["d", "day"],
  ["w", "week"],
  ["M", "month"],
  ["q", "quarter"],
  ["y", "year"],
]);

/** T-SQL's abbreviations, which ASA takes. */
const ABBREVIATIONS = new Map<string, Unit>([
  ["mcs", "microsecond"],
  ["ss", "second"],
  ["sec", "second"],
  ["mi", "minute"],
  ["min", "minute"],
  ["n", "minute"],
  ["hh", "hour"],
  ["dd", "day"],
  ["wk", "week"],
  ["ww", "week"],
  ["m", "month"],
  ["mm", "month"],
  ["qq", "quarter"],
  ["yy", "year"],
  ["yyyy", "year"],
]);

export const UNITS = [...Object.keys(UNIT_MS), ...Object.keys(UNIT_MONTHS)] as readonly Unit[];

/** A unit written as a word of its own, where both dialects read `m` as month. */
export function unitNamed(word: string): Unit | undefined {
  const name = word.toLowerCase();
  return UNITS.find((unit) => unit === name || `${unit}s` === name) ?? ABBREVIATIONS.get(name) ?? SUFFIXES.get(name);
}

export function shortInterval(text: string): Interval | undefined {
  const match = /^(\d+(?:\.\d+)?)([a-zA-Z]+)$/.exec(text);
  const unit = match && SUFFIXES.get(match[2]);
  return unit ? { count: Number(match[1]), unit } : undefined;
}

/** `5m` or `5 minutes`. */
export function parseInterval(text: string): Interval | undefined {
  const match = /^\s*(-?\d+(?:\.\d+)?)\s*([a-zA-Z]+)\s*$/.exec(text);
  const unit = match && (SUFFIXES.get(match[2]) ?? unitNamed(match[2]));
  return unit ? { count: Number(match[1]), unit } : undefined;
}

export function intervalText({ count, unit }: Interval): string {
  return `${count}${[...SUFFIXES].find(([, named]) => named === unit)?.[0]}`;
}
