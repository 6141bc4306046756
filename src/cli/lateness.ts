/** `tidemark lateness`: how far rows come behind the watermark that no delay would give, and how wrong their senders' clocks are. */

import { existsSync } from "node:fs";
import type { FileSink } from "../connectors/files/file-sinks.ts";
import { spooled } from "../connectors/files/origin.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../data/calendar.ts";
import { fail } from "../data/errors.ts";
import { hasName } from "../data/names.ts";
import { planOnFiles } from "../database/files/file-plan.ts";
import { FileRun } from "../database/files/file-run.ts";
import type { ColumnInfo } from "../database/query.ts";
import { Threads } from "../runtime/threads.ts";
import { quotedName } from "../sql/sql-text.ts";
import { requestOf, threadCountOf } from "./arguments.ts";
import { connectionFor } from "./connection.ts";
import type { Flags, ServerFlags } from "./flags.ts";
import { REJECTED_ROWS, SUCCEEDED } from "./flags.ts";
import { counted, reportFailure, say } from "./messages.ts";

export type LatenessFlags = Flags & ServerFlags;

/** Rows by a length in milliseconds, which is rounded away from zero to three digits. */
type Histogram = readonly (readonly [ms: number, rows: number])[];

const CLOCK_COLUMNS = ["collector_tstamp", "dvce_sent_tstamp"];
const SHARES = { "50%": 0.5, "90%": 0.9, "99%": 0.99, "99.9%": 0.999, all: 1 };
const BOUNDS = [0, SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, DAY, 7 * DAY, Infinity];
const BAR_WIDTH = 30;

function histogramSql(source: string, hasClocks: boolean): string {
  const of = (
    what: string,
    ms: string,
  ) => `select '${what}' as what, sign(ms) * ceil(abs(ms), -greatest(0, length(abs(ms)) - 3)) as bucket, count() as n
    from (select ${ms} as ms from ${source}) where ms is not null group by bucket`;
  const disorder = of("disorder", "greatest(0, date_diff('millisecond', _tp_time, _tp_watermark))");
  return `${disorder} ${hasClocks ? `union all ${of("clock", `date_diff('millisecond', ${CLOCK_COLUMNS.join(", ")})`)}` : ""} settings delay = '0s'`;
}

interface Bucket {
  readonly what: string;
  readonly bucket: number;
  readonly n: number;
}

async function ofFiles(path: string, flags: LatenessFlags): Promise<{ buckets: Bucket[]; rejected: number }> {
  const request = await requestOf("select * from input", { ...flags, format: "ndjson", input: [`input=${path}`] });
  const inputs = await Promise.all(
    request.inputs.map(async (input) => ({ ...input, origins: await Promise.all(input.origins.map(spooled)) })),
  );
  const names = (await planOnFiles({ ...request, inputs })).inputs[0].profile.fields.map(({ name }) => name);
  const planned = await planOnFiles({
    ...request,
    inputs,
    sql: histogramSql(
      "input",
      CLOCK_COLUMNS.every((name) => hasName(names, name)),
    ),
  });
  const chunks: Buffer[] = [];
  const sink: FileSink = {
    write: (_, bytes, done) => void (chunks.push(Buffer.from(bytes)) && done?.()),
    drained: () => undefined,
    finish: async () => {},
    commit() {},
    discard() {},
  };
  const threads = new Threads(threadCountOf(flags, { ...request, inputs }, 0) as number);
  const { totals } = await new FileRun(planned, {
    threads,
    rejectedPath: flags.rejected,
    standardOutput: () => sink,
  }).run();
  const lines = Buffer.concat(chunks).toString().split("\n").filter(Boolean);
  return { buckets: lines.map((line) => JSON.parse(line)), rejected: totals.rejected };
}

async function ofStream(name: string, flags: LatenessFlags): Promise<{ buckets: Bucket[]; rejected: number }> {
  const { db } = await connectionFor(flags);
  try {
    const source = `table(history(${quotedName(name)}))`;
    const names = (await (await db.query<ColumnInfo>(`describe ${quotedName(name)}`)).toArray()).map(
      (column) => column.name,
    );
    const query = await db.query<Bucket>(
      histogramSql(
        source,
        CLOCK_COLUMNS.every((column) => hasName(names, column)),
      ),
    );
    return { buckets: await query.toArray(), rejected: 0 };
  } finally {
    await db.close();
  }
}

const totalOf = (histogram: Histogram): number => histogram.reduce((total, [, rows]) => total + rows, 0);

/** The least length that this share of the rows does not exceed. */
function covering(histogram: Histogram, share: number): number {
  let left = Math.ceil(share * totalOf(histogram));
  for (const [ms, rows] of histogram) {
    left -= rows;
    if (left <= 0) return ms;
  }
  return 0;
}

/** Rounded up to three digits, in a form that the setting `delay` takes. */
function spelled(ms: number): string {
  const [unit, size] = Object.entries({ d: DAY, h: HOUR, m: MINUTE, s: SECOND }).find(([, each]) => ms >= each) ?? [
    "ms",
    1,
  ];
  const scale = 10 ** Math.max(0, 2 - Math.floor(Math.log10(ms / size || 1)));
  return ms === 0 ? "0s" : `${Math.ceil((ms * scale) / size) / scale}${unit}`;
}

function bars(histogram: Histogram, none: string): string[] {
  const total = totalOf(histogram);
  return BOUNDS.flatMap((bound, i) => {
    const rows = totalOf(histogram.filter(([ms]) => ms <= bound && ms > (BOUNDS[i - 1] ?? -1)));
    const label = i === 0 ? none : bound === Infinity ? `over ${spelled(BOUNDS[i - 1])}` : `up to ${spelled(bound)}`;
    const share = `${((100 * rows) / total).toFixed(2)}%`;
    return rows === 0
      ? []
      : `  ${label.padEnd(11)}${rows.toLocaleString("en-US").padStart(13)}${share.padStart(9)}  ${"#".repeat(Math.ceil((BAR_WIDTH * rows) / total))}`;
  });
}

function report(disorder: Histogram, clock: Histogram, sizes: Histogram): string[] {
  const table = (histogram: Histogram) =>
    Object.entries(SHARES).map(([label, share]) => `  ${label.padEnd(11)}${spelled(covering(histogram, share))}`);
  const ahead = totalOf(clock.filter(([ms]) => ms > 0));
  return [
    `Disorder of ${counted(totalOf(disorder), "row")}: how far each is behind the latest time before it`,
    ...bars(disorder, "in order"),
    "",
    "The delay that would catch",
    ...table(disorder),
    "",
    ...(clock.length === 0
      ? [`No clock error is known, as no row has both ${CLOCK_COLUMNS.join(" and ")}.`]
      : [
          `Clock error of ${counted(totalOf(clock), "row")}, with the time in transit: ${ahead.toLocaleString("en-US")} ahead of the collector`,
          ...bars(sizes, "exact"),
          "",
          "The error that covers",
          ...table(sizes),
        ]),
  ];
}

export async function lateness(source: string, flags: LatenessFlags): Promise<number> {
  try {
    const hasServer = (flags.url ?? flags.data) !== undefined;
    const isStream = /^\w+$/.test(source) ? hasServer || !existsSync(source) : hasServer && !existsSync(source);
    if (isStream && flags.eventTime) fail("usage", "--event-time is for files; a stream has its own");
    const { buckets, rejected } = await (isStream ? ofStream : ofFiles)(source, flags);
    const histogramOf = (what: string, size = (ms: number) => ms): Histogram =>
      buckets
        .flatMap((each) => (each.what === what ? [[size(each.bucket), each.n] as const] : []))
        .sort(([a], [b]) => a - b);
    const [disorder, clock, sizes] = [histogramOf("disorder"), histogramOf("clock"), histogramOf("clock", Math.abs)];
    const summary = (histogram: Histogram) =>
      Object.fromEntries(Object.entries(SHARES).map(([label, share]) => [label, covering(histogram, share)]));
    const json = {
      rows: totalOf(disorder),
      delay_ms: summary(disorder),
      disorder,
      clock_error_ms: clock.length > 0 ? summary(sizes) : null,
      clock_error: clock,
    };
    process.stdout.write(
      `${flags.format === "json" ? JSON.stringify(json) : report(disorder, clock, sizes).join("\n")}\n`,
    );
    if (rejected > 0) say(`${counted(rejected, "row")} rejected (--rejected PATH saves them)`);
    return rejected > 0 ? REJECTED_ROWS : SUCCEEDED;
  } catch (error) {
    return reportFailure(error, "", "");
  }
}
