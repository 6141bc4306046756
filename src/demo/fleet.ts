/** A taxi fleet whose meters have wrong clocks, lose their signal, and send some reports twice. */

import { randomUUID } from "node:crypto";
import { HOUR, SECOND } from "../data/calendar.ts";

const TAXIS = 240;
/** A zone that is listed more often is busier, which gives the shards some skew. */
const ZONES = "Centre Centre Centre Centre Airport Airport Harbour Harbour Station University Docks Hills".split(" ");
/** Two fifths of the fleet share a mast that is down now and then. It comes back just after the demo opens. */
const OUTAGE = { periodMs: 45 * SECOND, lengthMs: 14 * SECOND, endsAtMs: 2 * SECOND, reconnectingMs: 12 * SECOND };

type TrackerEvent = Record<string, string>;

interface Taxi {
  readonly id: string;
  readonly clockErrorMs: number;
  readonly usesBadMast: boolean;
  offlineUntil: number;
  unsent: TrackerEvent[];
}

export interface Moment {
  /** What really happened, which no real collector knows. */
  readonly trips: { readonly _tp_time: number; readonly taxi: string }[];
  /** The bodies that the taxis' trackers post. */
  readonly reports: string[];
}

const between = (low: number, high: number): number => low + Math.random() * (high - low);
const chance = (share: number): boolean => Math.random() < share;
const oneOf = <T>(items: readonly T[]): T => items[Math.floor(between(0, items.length))];

function clockErrorOf(taxi: number): number {
  if (taxi % 10 === 0) return oneOf([-5, -1, 1, 8]) * HOUR;
  return taxi % 10 < 5 ? between(-35, 15) * SECOND : between(-0.5, 0.5) * SECOND;
}

/** A swell with a sharp rush on it, so that a count which is shifted in time looks wrong. */
const tripsPerSecond = (sinceOpening: number): number =>
  40 + 12 * Math.sin(sinceOpening / 11_000) + 55 * Math.max(0, Math.cos(sinceOpening / 8_500 + 0.8)) ** 4;

export class Fleet {
  private readonly taxis = Array.from(
    { length: TAXIS },
    (_, i): Taxi => ({
      id: `taxi-${String(i + 1).padStart(3, "0")}`,
      clockErrorMs: Math.round(clockErrorOf(i)),
      usesBadMast: (i % 5) % 2 === 1,
      offlineUntil: 0,
      unsent: [],
    }),
  );
  private tripsDue = 0;
  private readonly openedAt = Date.now();

  /** What happens from one time to the next, at which the reports are sent. */
  drive(from: number, to: number): Moment {
    const trips: Moment["trips"] = [];
    for (
      this.tripsDue += (tripsPerSecond(to - this.openedAt) * (to - from)) / SECOND;
      this.tripsDue >= 1;
      this.tripsDue--
    ) {
      const [taxi, time] = [oneOf(this.taxis), Math.floor(between(from, to))];
      trips.push({ _tp_time: time, taxi: taxi.id });
      taxi.unsent.push(tripEvent(taxi, time));
      if (chance(0.002)) taxi.unsent.push({ ...tripEvent(taxi, time), se_va: "meter fault" });
      if (chance(0.03) && taxi.offlineUntil < to) taxi.offlineUntil = to + between(4, 30) * SECOND;
    }
    const { periodMs, lengthMs, endsAtMs, reconnectingMs } = OUTAGE;
    const mastBackAt = to + ((((this.openedAt + endsAtMs - to) % periodMs) + periodMs) % periodMs);
    if (mastBackAt - to < lengthMs)
      for (const taxi of this.taxis)
        if (taxi.usesBadMast && taxi.offlineUntil < mastBackAt)
          taxi.offlineUntil = mastBackAt + between(0, reconnectingMs);
    const sending = this.taxis.filter((taxi) => taxi.unsent.length > 0 && taxi.offlineUntil <= to);
    return { trips, reports: sending.map((taxi) => report(taxi, to)) };
  }
}

const tripEvent = ({ id, clockErrorMs }: Taxi, time: number): TrackerEvent => ({
  e: "se",
  p: "iot",
  tv: "meter-1",
  aid: "taxis",
  eid: randomUUID(),
  duid: id,
  dtm: String(time + clockErrorMs),
  se_ca: "taxi",
  se_ac: "trip",
  se_la: oneOf(ZONES),
  se_va: between(6, 48).toFixed(2),
  se_pr: chance(0.004) ? "cash" : between(0, 6).toFixed(2),
});

function report(taxi: Taxi, time: number): string {
  const data = taxi.unsent.map((event) => ({ ...event, stm: String(time + taxi.clockErrorMs) }));
  // When the answer is lost, the taxi sends the same events again.
  if (chance(0.95)) taxi.unsent = [];
  return JSON.stringify({ schema: "iglu:com.snowplowanalytics.snowplow/payload_data/jsonschema/1-0-4", data });
}
