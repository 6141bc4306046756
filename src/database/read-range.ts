import type { ReadRange } from "../connectors/streams/stream-source.ts";
import { TimeReader } from "../data/convert.ts";
import { fail } from "../data/errors.ts";
import { isInstant } from "../data/value.ts";
import { UTC } from "../data/zone.ts";
import type { StreamRead } from "../plan/nodes.ts";
import { parseInterval } from "../sql/units.ts";
import { constantOf } from "./single-step.ts";
import type { Stream } from "./stream.ts";

/** Where `seek_to` starts: at a position, and from a time. */
function seek(text: string, end: number, now: number, zone: string): { position: number; time: number } {
  if (text === "latest" || text === "") return { position: end, time: -Infinity };
  if (text === "earliest" || /^\d{1,15}$/.test(text)) return { position: Number(text) || 0, time: -Infinity };
  const offset = text.startsWith("-") ? parseInterval(text) : undefined;
  const time = offset ? UTC.add(now, offset.count, offset.unit) : new TimeReader({ zone }).timeIfAny(text);
  if (Number.isNaN(time))
    fail("bad_setting", `seek_to takes earliest, latest, a time, an offset such as -15m, or a position, not "${text}"`);
  return { position: 0, time };
}

/** What a read that starts now covers. With `replays`, a read that would start at the latest row starts at the first. */
export function readRangeOf(read: StreamRead, stream: Stream, now: number, zone: string, replays: boolean): ReadRange {
  const { end } = stream.log;
  const sought = read.isTable
    ? { position: 0, time: -Infinity }
    : seek(read.seekTo ?? (replays || read.bounds.length > 0 ? "earliest" : "latest"), end, now, zone);
  const ranges = { time: { min: sought.time, max: Infinity }, position: { min: sought.position, max: Infinity } };
  for (const { on, operator, value } of read.bounds) {
    const constant = constantOf(value, now);
    if (constant === null) continue;
    const bound = isInstant(constant) ? constant.ms : Number(constant);
    if (!operator.startsWith("<")) ranges[on].min = Math.max(ranges[on].min, bound);
    // The bound of a live read may hold now(), and so move on.
    if (!operator.startsWith(">") && read.isTable) ranges[on].max = Math.min(ranges[on].max, bound);
  }
  const historyMinTime = Math.max(sought.time, stream.expiry);
  return {
    position: Math.max(stream.trimmedBefore, Math.min(end, Math.floor(ranges.position.min))),
    historyEnd: end,
    end: read.isTable ? Math.min(end, Math.floor(ranges.position.max) + 1) : Infinity,
    times: { min: Math.max(ranges.time.min, historyMinTime), max: ranges.time.max },
    historyMinTime,
    minTime: sought.time,
  };
}
