/** Measures the timing of a stream's rows with SQL. */

import { fail } from "../src/data/errors.ts";
import { type Bucket, CLOCK_ERROR_SQL, hasClocks, histogramSql, histogramsOf } from "../src/database/lateness.ts";
import { EVENT_TIME_FIELD } from "../src/plan/catalog.ts";
import { rowsOf } from "./api.ts";
import { columnsOf, definitionOf, quoted } from "./catalog.ts";

export const SAMPLED_ROWS = 3000;

/** `latest` is the watermark that the row met if there is no delay. */
export interface Arrival {
  readonly position: number;
  readonly arrived: number;
  readonly time: number;
  readonly latest: number | null;
}

export interface DeviceClock {
  readonly device: string;
  readonly error: number;
  readonly events: number;
}

/** `time` is the column that a view's windows go by. */
export async function timingOf(stream: string, time: string) {
  if (/^create external/i.test(await definitionOf(stream)))
    fail("unsupported", `${stream} is not measured here, as that would read all of it from its service`);
  const names = (await columnsOf(stream)).map(({ name }) => name);
  const [stored, withClocks] = [`table(history(${quoted(stream)}))`, hasClocks(names)];
  const column = names.includes(time) ? time : EVENT_TIME_FIELD;
  // A window is how a query puts its watermark on another column.
  const source = column === EVENT_TIME_FIELD ? stored : `tumble(${stored}, ${quoted(column)}, 1d)`;
  const ms = (of: string) => `to_unix_timestamp64_milli(${of})`;
  const arrivals = await rowsOf<Arrival>(`select * from (
      select _tp_sn as position, ${withClocks ? `coalesce(${ms("collector_tstamp")}, _tp_append_time)` : "_tp_append_time"} as arrived,
        ${ms(quoted(column))} as time, ${ms("_tp_watermark")} as latest from ${source})
    where time is not null order by position desc limit ${SAMPLED_ROWS} settings delay = '0s'`);
  const histograms = histogramsOf(await rowsOf<Bucket>(histogramSql(source, withClocks, quoted(column))));
  const devices =
    withClocks && names.includes("domain_userid")
      ? await rowsOf<DeviceClock>(`select domain_userid as device, avg(${CLOCK_ERROR_SQL}) as error, count() as events
          from ${stored} where domain_userid is not null and dvce_sent_tstamp is not null
          group by device order by abs(error) desc, device limit 50`)
      : [];
  return { column, arrivals: arrivals.reverse(), devices, ...histograms };
}
