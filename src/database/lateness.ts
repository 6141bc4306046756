/** Measures disorder and clock error with SQL, for `tidemark lateness` and the console. */

import { DAY, HOUR, MINUTE, SECOND } from "../data/calendar.ts";
import { hasName } from "../data/names.ts";

/** Rows by a length in milliseconds, which is rounded away from zero to three digits. */
export type Histogram = readonly (readonly [ms: number, rows: number])[];

export const CLOCK_COLUMNS = ["collector_tstamp", "dvce_sent_tstamp"];
export const SHARES = { "50%": 0.5, "90%": 0.9, "99%": 0.99, "99.9%": 0.999, all: 1 };
export const CLOCK_ERROR_SQL = `date_diff('millisecond', ${CLOCK_COLUMNS.join(", ")})`;

export const hasClocks = (columns: readonly string[]): boolean => CLOCK_COLUMNS.every((name) => hasName(columns, name));

export function histogramSql(source: string, withClocks: boolean, time = "_tp_time"): string {
  const of = (
    what: string,
    ms: string,
  ) => `select '${what}' as what, sign(ms) * ceil(abs(ms), -greatest(0, length(abs(ms)) - 3)) as bucket, count() as n
    from (select ${ms} as ms from ${source}) where ms is not null group by bucket`;
  const disorder = of("disorder", `greatest(0, date_diff('millisecond', ${time}, _tp_watermark))`);
  return `${disorder} ${withClocks ? `union all ${of("clock", CLOCK_ERROR_SQL)}` : ""} settings delay = '0s'`;
}

export interface Bucket {
  readonly what: string;
  readonly bucket: number;
  readonly n: number;
}

export function histogramsOf(buckets: readonly Bucket[]): Record<"disorder" | "clock" | "sizes", Histogram> {
  const of = (what: string, size = (ms: number) => ms): Histogram =>
    buckets
      .flatMap((each) => (each.what === what ? [[size(each.bucket), each.n] as const] : []))
      .sort(([a], [b]) => a - b);
  return { disorder: of("disorder"), clock: of("clock"), sizes: of("clock", Math.abs) };
}

export const totalOf = (histogram: Histogram): number => histogram.reduce((total, [, rows]) => total + rows, 0);

/** The least length that this share of the rows does not exceed. */
export function covering(histogram: Histogram, share: number): number {
  let left = Math.ceil(share * totalOf(histogram));
  for (const [ms, rows] of histogram) {
    left -= rows;
    if (left <= 0) return ms;
  }
  return 0;
}

/** Rounded up to three digits, in a form that the setting `delay` takes. */
export function spelled(ms: number): string {
  const [unit, size] = Object.entries({ d: DAY, h: HOUR, m: MINUTE, s: SECOND }).find(([, each]) => ms >= each) ?? [
    "ms",
    1,
  ];
  const scale = 10 ** Math.max(0, 2 - Math.floor(Math.log10(ms / size || 1)));
  return ms === 0 ? "0s" : `${Math.ceil((ms * scale) / size) / scale}${unit}`;
}
