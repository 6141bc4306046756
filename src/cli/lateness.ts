/** `tidemark lateness`: how far rows come behind the watermark that no delay would give, and how wrong their senders' clocks are. */

import { existsSync } from "node:fs";
import { spooled } from "../connectors/files/origin.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../data/calendar.ts";
import { fail } from "../data/errors.ts";
import { planOnFiles } from "../database/files/file-plan.ts";
import { FileRun } from "../database/files/file-run.ts";
import { MemorySink } from "../database/files/memory-sink.ts";
import {
  type Bucket,
  CLOCK_COLUMNS,
  covering,
  type Histogram,
  hasClocks,
  histogramSql,
  histogramsOf,
  SHARES,
  spelled,
  totalOf,
} from "../database/lateness.ts";
import type { ColumnInfo } from "../database/query.ts";
import { Threads } from "../runtime/threads.ts";
import { quotedName } from "../sql/sql-text.ts";
import { requestOf, threadCountOf } from "./arguments.ts";
import { connectionFor } from "./connection.ts";
import type { Flags, ServerFlags } from "./flags.ts";
import { REJECTED_ROWS, SUCCEEDED } from "./flags.ts";
import { counted, reportFailure, say } from "./messages.ts";

export type LatenessFlags = Flags & ServerFlags;

const BOUNDS = [0, SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, DAY, 7 * DAY, Infinity];
const BAR_WIDTH = 30;

async function ofFiles(path: string, flags: LatenessFlags): Promise<{ buckets: Bucket[]; rejected: number }> {
  const request = await requestOf("select * from input", { ...flags, format: "ndjson", input: [`input=${path}`] });
  const inputs = await Promise.all(
    request.inputs.map(async (input) => ({ ...input, origins: await Promise.all(input.origins.map(spooled)) })),
  );
  const names = (await planOnFiles({ ...request, inputs })).inputs[0].profile.fields.map(({ name }) => name);
  const planned = await planOnFiles({
    ...request,
    inputs,
    sql: histogramSql("input", hasClocks(names)),
  });
  const sink = new MemorySink();
  const threads = new Threads(threadCountOf(flags, { ...request, inputs }, 0) as number);
  const { totals } = await new FileRun(planned, {
    threads,
    rejectedPath: flags.rejected,
    standardOutput: () => sink,
  }).run();
  return { buckets: sink.lines().map((line) => JSON.parse(line)), rejected: totals.rejected };
}

async function ofStream(name: string, flags: LatenessFlags): Promise<{ buckets: Bucket[]; rejected: number }> {
  const { db } = await connectionFor(flags);
  try {
    const source = `table(history(${quotedName(name)}))`;
    const names = (await (await db.query<ColumnInfo>(`describe ${quotedName(name)}`)).toArray()).map(
      (column) => column.name,
    );
    const query = await db.query<Bucket>(histogramSql(source, hasClocks(names)));
    return { buckets: await query.toArray(), rejected: 0 };
  } finally {
    await db.close();
  }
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
    const { disorder, clock, sizes } = histogramsOf(buckets);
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
