import { createRequire } from "node:module";
import { addToWall, DAY, floorTo, intervalMs, MINUTE, SECOND, type Unit } from "./calendar.ts";

/** Converts between instants and the wall clock of one time zone. */
export class Zone {
  /** For each UTC day seen: the offset at its start, when that changes, and the offset from then on. */
  private readonly days = new Map<number, readonly [before: number, change: number, after: number]>();
  private readonly lookUp: ((ms: number) => number) | undefined;
  readonly name: string;
  readonly isUtc: boolean;

  constructor(name: string, lookUp?: (ms: number) => number) {
    this.name = name;
    this.lookUp = lookUp;
    this.isUtc = lookUp === undefined;
  }

  offsetAt(ms: number): number {
    if (this.lookUp === undefined) return 0;
    const dayIndex = Math.floor(ms / DAY);
    let offsets = this.days.get(dayIndex);
    if (offsets === undefined) {
      offsets = offsetsOfDay(dayIndex * DAY, this.lookUp);
      this.days.set(dayIndex, offsets);
    }
    return ms < offsets[1] ? offsets[0] : offsets[2];
  }

  toWall(ms: number): number {
    return ms + this.offsetAt(ms);
  }

  /** A wall time that occurs twice is the first. One that is skipped moves on by the length of the gap. */
  toInstant(wall: number): number {
    if (this.isUtc || Number.isNaN(wall)) return wall;
    const earlier = wall - this.offsetAt(wall - DAY);
    if (this.toWall(earlier) === wall) return earlier;
    const later = wall - this.offsetAt(wall + DAY);
    return this.toWall(later) === wall ? later : earlier;
  }

  /** Units under a day are elapsed time; the others keep the time of day. */
  add(ms: number, count: number, unit: Unit): number {
    if (intervalMs({ count: 1, unit }) < DAY) return addToWall(ms, count, unit);
    return this.toInstant(addToWall(this.toWall(ms), count, unit));
  }
}

function offsetsOfDay(start: number, lookUp: (ms: number) => number): [number, number, number] {
  const [before, after] = [lookUp(start), lookUp(start + DAY)];
  let [low, high] = [start, start + DAY];
  while (before !== after && high - low > SECOND) {
    const middle = floorTo((low + high) / 2, SECOND);
    if (lookUp(middle) === before) low = middle;
    else high = middle;
  }
  return [before, high, after];
}

export const UTC = new Zone("UTC");
const zones = new Map<string, Zone>([["UTC", UTC]]);

/** The zone with this IANA name, if there is one. */
export function findZone(name: string): Zone | undefined {
  let zone = zones.get(name);
  if (zone === undefined) {
    const { IANAZone } = createRequire(import.meta.url)("luxon") as typeof import("luxon");
    const source = IANAZone.create(name);
    if (!source.isValid) return undefined;
    zone = new Zone(name, (ms) => Math.round(source.offset(ms) * MINUTE));
    zones.set(name, zone);
  }
  return zone;
}

/** For names that the planner has checked. */
export const zoneNamed = (name: string | undefined): Zone => findZone(name ?? "UTC") ?? UTC;
