/** Picks the chart that suits a result, from its columns. */

import type { ColumnInfo } from "../../src/database/query.ts";
import { fromWire, type WireValue } from "../../src/database/wire.ts";
import { textOf } from "../format.ts";
import { isNumeric, type KeptRow } from "./kept-rows.ts";

const [MOST_SERIES, MOST_POINTS, MOST_BARS] = [8, 400, 15];

export interface Amendment {
  readonly time: number;
  readonly series: string;
  readonly before: number;
  readonly after: number;
  readonly at: number;
}

export interface Lines {
  readonly times: number[];
  readonly series: readonly { readonly name: string; readonly values: (number | null)[] }[];
  readonly seriesLeftOut: number;
  readonly amendments: readonly Amendment[];
}

/** Places of columns: the time, those that name a series, and the numbers. */
export function rolesOf(columns: readonly ColumnInfo[]) {
  const where = (test: (column: ColumnInfo) => boolean) => columns.flatMap((column, i) => (test(column) ? i : []));
  return {
    time: where(({ type }) => type.startsWith("date")).at(0),
    labels: where(({ type }) => /^(string|enum|bool)/.test(type)),
    measures: where((column) => isNumeric(column) && !column.name.startsWith("_tp_")),
  };
}

function numberOf(value: WireValue): number | null {
  const number = value === null ? Number.NaN : Number(fromWire(value));
  return Number.isFinite(number) ? number : null;
}

const labelOf = ({ values }: KeptRow, labels: readonly number[]): string =>
  labels.map((i) => textOf(fromWire(values[i])).slice(0, 40)).join(" · ");

/** A line for each label, over the latest times. Of two rows for one point, the later counts. */
export function linesOf(
  rows: readonly KeptRow[],
  time: number,
  labels: number[],
  measure: number,
  name: string,
): Lines {
  const timeOf = (row: KeptRow) => numberOf(row.values[time]);
  const times = [...new Set(rows.map(timeOf))]
    .filter((each) => each !== null)
    .sort((a, b) => a - b)
    .slice(-MOST_POINTS);
  const places = new Map<number | null, number>(times.map((each, i) => [each, i]));
  const lines = new Map<string, (number | null)[]>();
  const leftOut = new Set<string>();
  const amendments: Amendment[] = [];
  for (const row of rows) {
    const place = places.get(timeOf(row));
    if (place === undefined) continue;
    const series = labels.length > 0 ? labelOf(row, labels) : name;
    if (!lines.has(series) && lines.size < MOST_SERIES) lines.set(series, Array(times.length).fill(null));
    const [line, after] = [lines.get(series), numberOf(row.values[measure])];
    const before = numberOf(row.amends?.values[measure] ?? null);
    if (line) line[place] = after;
    else leftOut.add(series);
    if (line && row.amends && before !== null && after !== null)
      amendments.push({ time: times[place], series, before, after, at: row.amends.at });
  }
  const series = [...lines].map(([name, values]) => ({ name, values })).sort((a, b) => (a.name < b.name ? -1 : 1));
  return { times, series, seriesLeftOut: leftOut.size, amendments };
}

/** The greatest of the labels' latest values. */
export function barsOf(rows: readonly KeptRow[], labels: number[], measure: number) {
  return [...new Map(rows.map((row) => [labelOf(row, labels), numberOf(row.values[measure])]))]
    .flatMap(([label, value]) => (value === null ? [] : { label, value, text: String(Number(value.toPrecision(10))) }))
    .sort((a, b) => b.value - a.value)
    .slice(0, MOST_BARS);
}
