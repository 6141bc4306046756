import type { ReadRange } from "../connectors/streams/stream-source.ts";
import { TimeReader } from "../data/convert.ts";
import { fail } from "../data/errors.ts";
import { isInstant } from "../data/value.ts";
import { UTC } from "../data/zone.ts";
import type { Bound, StreamRead } from "../plan/nodes.ts";
import { parseInterval } from "../sql/units.ts";
import type { TimeRange } from "../storage/log.ts";
import { constantOf } from "./single-step.ts";
import type { Stream } from "./stream.ts";

/** Where `seek_to` starts: at a position, and from a time. */
function seek(text: string, end: number, now: number, zone: string): { position: number; time: number } {
  // A large number beyond the stream's end is an epoch time.
  const isPosition = /^\d+$/.test(text) && Number(text) <= Math.max(end, 1e9);
  if (text === "latest" || text === "") return { position: end, time: -Infinity };
  if (text === "earliest" || isPosition) return { position: Number(text) || 0, time: -Infinity };
  return { position: 0, time: timeToSeek(text, now, zone) };
}

export function timeToSeek(text: string, now: number, zone: string): number {
  const offset = text.startsWith("-") ? parseInterval(text) : undefined;
  const time = offset ? UTC.add(now, offset.count, offset.unit) : new TimeReader({ zone }).timeIfAny(text);
  if (Number.isNaN(time))
    fail(
      "bad_setting",
      `a read starts at earliest, latest, a time, an offset such as -15m, or a position, not "${text}"`,
    );
  return time;
}

type Ranges = Record<"time" | "position", TimeRange>;

const EVERYTHING: Ranges = { time: { min: -Infinity, max: Infinity }, position: { min: -Infinity, max: Infinity } };

const overlap = (a: TimeRange, b: TimeRange) => ({ min: Math.max(a.min, b.min), max: Math.min(a.max, b.max) });
const envelope = (a: TimeRange, b: TimeRange) => ({ min: Math.min(a.min, b.min), max: Math.max(a.max, b.max) });
const joinedBy = (join: typeof overlap) => (a: Ranges, b: Ranges) => ({
  time: join(a.time, b.time),
  position: join(a.position, b.position),
});

/** Every row that meets all of the bounds lies within these. */
function rangesOf(bounds: readonly Bound[], now: number, isTable: boolean): Ranges {
  const rangesOfOne = (bound: Bound): Ranges => {
    if ("anyOf" in bound) return bound.anyOf.map((each) => rangesOf(each, now, isTable)).reduce(joinedBy(envelope));
    const { on, operator, value } = bound;
    const constant = constantOf(value, now);
    if (constant === null) return EVERYTHING;
    const limit = isInstant(constant) ? constant.ms : Number(constant);
    const min = operator.startsWith("<") ? -Infinity : limit;
    // The bound of a live read may hold now(), and so move on.
    return { ...EVERYTHING, [on]: { min, max: operator.startsWith(">") || !isTable ? Infinity : limit } };
  };
  return bounds.map(rangesOfOne).reduce(joinedBy(overlap), EVERYTHING);
}

const RANDOM_TABLE_ROWS = 65_409;

/** What a read that starts now covers. With `replays`, a read that would start at the latest row starts at the first. */
export function readRangeOf(
  read: StreamRead,
  stream: Stream,
  now: number,
  zone: string,
  replays: boolean,
  stored = stream.log.end,
): ReadRange {
  const end = stream.record.isRandom && read.isTable ? RANDOM_TABLE_ROWS : stored;
  const sought = read.isTable
    ? { position: 0, time: -Infinity }
    : seek(
        read.seekTo ??
          (replays || read.hasSnapshot || read.needsHistory || read.bounds.length > 0 ? "earliest" : "latest"),
        end,
        now,
        zone,
      );
  const bounded = rangesOf(read.bounds, now, read.isTable);
  const ranges = {
    time: overlap(bounded.time, { min: sought.time, max: Infinity }),
    position: overlap(bounded.position, { min: sought.position, max: Infinity }),
  };
  const historyMinTime = Math.max(sought.time, stream.expiry);
  return {
    position: Math.max(stream.trimmedBefore, Math.min(end, Math.floor(ranges.position.min))),
    // A paced replay is to act as the live query did.
    historyEnd: read.replaySpeed && !read.isTable ? 0 : end,
    end: read.isTable ? Math.min(end, Math.floor(ranges.position.max) + 1) : Infinity,
    times: { min: Math.max(ranges.time.min, historyMinTime), max: ranges.time.max },
    historyMinTime,
    minTime: sought.time,
  };
}
