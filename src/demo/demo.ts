/** Drives the fleet against a running server. */

import { setTimeout as sleep } from "node:timers/promises";
import type { Collector } from "../collector/collector.ts";
import { SECOND } from "../data/calendar.ts";
import type { Database } from "../database/database.ts";
import { connect } from "../database/remote.ts";
import { Fleet } from "./fleet.ts";
import { STREAMS_SQL, viewsSql } from "./views.ts";

const PATH = "/com.snowplowanalytics.snowplow/tp2";
const CONTENT_TYPE = "application/json";
const STEP_MS = 200;
const PAST_MS = 150 * SECOND;
/** Until then, the counts lack the taxis whose clocks or reports reach back before the start. */
const WARM_UP_MS = 30 * SECOND;

/** Hands the collector a past, so that the charts start full. Over HTTP, each report would be stamped with the present. */
async function drivePast(fleet: Fleet, db: Database, collector: Collector, from: number): Promise<number> {
  const trips: object[] = [];
  let time = from;
  while (time + STEP_MS <= Date.now()) {
    const moment = fleet.drive(time, time + STEP_MS);
    time += STEP_MS;
    trips.push(...moment.trips);
    for (const body of moment.reports)
      collector.add({ version: 1, collectedAt: time, path: PATH, contentType: CONTENT_TYPE, body, usual: {} });
    if (time % SECOND === 0) await Promise.all([collector.written(), db.insert("truth", trips.splice(0))]);
  }
  await Promise.all([collector.written(), db.insert("truth", trips)]);
  return time;
}

async function driveOn(fleet: Fleet, db: Database, url: string, from: number): Promise<never> {
  const post = async (body: string) =>
    (await fetch(url + PATH, { method: "POST", headers: { "content-type": CONTENT_TYPE }, body })).text();
  for (let time = from; ; ) {
    await sleep(STEP_MS, undefined, { ref: false });
    const now = Date.now();
    // A machine that has slept does not make up for the time.
    const { trips, reports } = fleet.drive(Math.max(time, now - 5 * SECOND), now);
    time = now;
    // The fleet outlasts whatever the user drops, and the server's shutdown.
    await Promise.allSettled([db.insert("truth", trips), ...reports.map(post)]);
  }
}

/** Resolves once there is something to see. The fleet goes on until the process ends. */
export async function startDemo({ url, token, collector }: { url: string; token: string; collector: Collector }) {
  const [db, fleet] = [await connect(url, { token }), new Fleet()];
  const start = Math.floor(Date.now() / SECOND) * SECOND - PAST_MS;
  await db.exec(STREAMS_SQL);
  const reached = await drivePast(fleet, db, collector, start);
  await db.exec(viewsSql(new Date(start + WARM_UP_MS)));
  void driveOn(fleet, db, url, reached);
}
