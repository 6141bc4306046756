import {
  DAY,
  dateNumber,
  dayOfYearOf,
  EARLIEST,
  FIRST_MONDAY,
  floorTo,
  HOUR,
  type Interval,
  isMonthUnit,
  MINUTE,
  midnightOf,
  SECOND,
  toPrecision,
  UNIT_MS,
  type Unit,
  weekdayOf,
} from "../data/calendar.ts";
import { checkedTime } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { fromBigInt, truncated } from "../data/integers.ts";
import { DATE, type DataType, EVENT_TIME, INT, STRING, TIME } from "../data/types.ts";
import type { Numeric } from "../data/value.ts";
import { type WindowGrid, windowGrid } from "../data/windows.ts";
import { UTC, type Zone } from "../data/zone.ts";
import {
  boundariesBefore,
  DAY_NAMES,
  type DatePart,
  datePart,
  FIRST_SUNDAY,
  formatted,
  MONTH_NAMES,
} from "./date-parts.ts";
import type { ScalarFunction } from "./definition.ts";

const AT = "'2026-03-31 14:05:09.250'";

const difference = (name: string, firstWeek: number, weekday: string): ScalarFunction => ({
  names: [name],
  params: ["unit:unit", "from:time", "to:time", "zone:zone?"],
  returns: INT,
  call: (unit: Unit, from: number, to: number, zone: Zone) => {
    // Below a day, a change of offset between the two times is no time passed.
    const isShort = !isMonthUnit(unit) && UNIT_MS[unit] < DAY;
    const end = to + zone.offsetAt(isShort ? from : to);
    return truncated(boundariesBefore(unit, end, firstWeek) - boundariesBefore(unit, zone.toWall(from), firstWeek));
  },
  summary: `How many boundaries of the unit lie between two times. Weeks start on ${weekday}.`,
  examples: [
    [`${name}(hour, '2026-03-01 10:59:58', '2026-03-01 11:00:01')`, "1"],
    [`${name}('week', '2026-02-28', '2026-03-01')`, firstWeek === FIRST_SUNDAY ? "1" : "0"],
  ],
});

function add(ms: number, count: number, unit: Unit, zone: Zone): number {
  return checkedTime(zone.add(ms, count, unit));
}

const shifts = (names: string[], sign: number, verb: string, result: string): ScalarFunction[] => [
  {
    names,
    params: ["time:time", "by:interval", "zone:zone?"],
    returns: TIME,
    call: (ms: number, { count, unit }: Interval, zone: Zone) => add(ms, sign * count, unit, zone),
    summary: `${verb} an interval; also written \`time ${sign > 0 ? "+" : "-"} 1M\`. A day that the month lacks becomes its last.`,
    examples: [[`${names[0]}(${AT}, 1M)`, result]],
  },
  {
    names,
    params: ["unit:unit", "count:count", "time:time", "zone:zone?"],
    returns: TIME,
    call: (unit: Unit, count: number, ms: number, zone: Zone) => add(ms, sign * count, unit, zone),
    summary: `${verb} a number of units.`,
    examples: [[`${names.at(-1)}(month, 1, ${AT})`, result]],
  },
];

const shiftsBy = (unit: Unit): ScalarFunction[] =>
  [1, -1].map((sign) => {
    const name = `${sign > 0 ? "add" : "subtract"}_${unit}s`;
    return {
      names: [name],
      params: ["time:time", "count:count", "zone:zone?"],
      returns: TIME,
      call: (ms: number, count: number, zone: Zone) => add(ms, sign * count, unit, zone),
      summary: `${sign > 0 ? "Adds" : "Subtracts"} ${unit}s.`,
      examples: [[`date_diff('${unit}', ${AT}, ${name}(${AT}, 2))`, String(2 * sign)]],
    };
  });

/** For each zone, the grids by unit and then count. */
const grids = new Map<Zone, Map<Unit, WindowGrid[]>>();

function startOf(ms: number, count: number, unit: Unit, zone: Zone): number {
  if (unit === "microsecond") return toPrecision(ms, 6);
  const byUnit = grids.get(zone) ?? grids.set(zone, new Map()).get(zone);
  const byCount = (byUnit?.get(unit) ?? byUnit?.set(unit, []).get(unit)) as WindowGrid[];
  byCount[count] ??= windowGrid({
    size: { count, unit },
    slide: { count, unit },
    closed: "start",
    offsetMs: 0,
    zone: zone.name,
  });
  return byCount[count].start(byCount[count].last(ms));
}

const ofTime = (
  names: string[],
  returns: DataType,
  call: (ms: number, zone: Zone) => unknown,
  summary: string,
  result: string,
): ScalarFunction => ({
  names,
  params: ["time:time", "zone:zone?"],
  returns,
  call,
  summary,
  examples: [[`${names[0]}(${AT})`, result]],
});

const part = (unit: Unit, result: number): ScalarFunction =>
  ofTime(
    [unit, `to_${unit}`, ...(unit === "day" ? ["to_day_of_month"] : [])],
    INT,
    (ms, zone) => datePart(unit, ms, zone),
    `The ${unit}, as a number.`,
    `${result}`,
  );

const start = (unit: Unit, result: string): ScalarFunction =>
  ofTime(
    [`to_start_of_${unit}`],
    TIME,
    (ms, zone) => startOf(ms, 1, unit, zone),
    `The start of the ${unit}.`,
    `"${result}.000Z"`,
  );

const epoch = (suffix: string, unit: string, perSecond: number): ScalarFunction[] => [
  {
    names: [`to_unix_timestamp${suffix}`, ...(perSecond === 1 ? ["epoch"] : [])],
    params: ["time:time"],
    returns: INT,
    call: (ms: number) => truncated(boundariesBefore(unit as Unit, ms, 0)),
    summary: `Whole ${unit}s since 1970 in UTC.`,
    examples: [[`to_unix_timestamp${suffix}('1970-01-01 00:01:30')`, String(90 * perSecond)]],
  },
  {
    names: [`from_unix_timestamp${suffix}`],
    params: [`${unit}s:float`, "zone:zone?"],
    returns: TIME,
    call: (count: number) => checkedTime(perSecond === 1 ? count * SECOND : count / (perSecond / SECOND)),
    summary: `The time that is so many ${unit}s after 1970 in UTC.`,
    examples: [[`from_unix_timestamp${suffix}(${90 * perSecond})`, '"1970-01-01T00:01:30.000Z"']],
  },
];

export const TIMES: readonly ScalarFunction[] = [
  {
    names: ["now", "getutcdate"],
    params: [],
    returns: { kind: "time", precision: 0 },
    readsClock: true,
    call: (now: number) => floorTo(now, SECOND),
    summary: "The wall clock in whole seconds, read for each row.",
    examples: [["now() > '2026-01-01'", "true"]],
  },
  {
    names: ["now64"],
    params: ["digits:count?", "zone:zone?"],
    returns: EVENT_TIME,
    readsClock: true,
    call: (now: number, digits = 3) => toPrecision(now, Math.min(digits, 3)),
    summary: "The wall clock in milliseconds.",
    examples: [["now64(3) > now() - 1h", "true"]],
  },
  {
    names: ["today"],
    params: ["zone:zone?"],
    returns: DATE,
    readsClock: true,
    call: (now: number, zone: Zone) => floorTo(zone.toWall(now), DAY),
    summary: "Today's date.",
    examples: [["today() <= now()", "true"]],
  },
  {
    names: ["yesterday"],
    params: ["zone:zone?"],
    returns: DATE,
    readsClock: true,
    call: (now: number, zone: Zone) => floorTo(zone.toWall(now), DAY) - DAY,
    summary: "Yesterday's date.",
    examples: [["yesterday() < today()", "true"]],
  },
  {
    names: ["earliest_timestamp", "earliest_ts"],
    params: [],
    returns: EVENT_TIME,
    call: () => EARLIEST,
    summary: "The first time that there is. `where _tp_time > earliest_timestamp()` reads a stream's whole history.",
    examples: [["year(earliest_timestamp())", "0"]],
  },
  ...shifts(["date_add", "dateadd"], 1, "Adds", '"2026-04-30T14:05:09.250Z"'),
  ...shifts(["date_sub"], -1, "Subtracts", '"2026-02-28T14:05:09.250Z"'),
  ...(["second", "minute", "hour", "day", "week", "month", "quarter", "year"] as const).flatMap(shiftsBy),
  difference("date_diff", FIRST_MONDAY, "Monday"),
  difference("datediff", FIRST_SUNDAY, "Sunday"),
  {
    names: ["datepart", "date_part"],
    params: ["part:part", "time:time", "zone:zone?"],
    returns: INT,
    call: datePart,
    summary:
      "One part of a time: a unit, `dayofyear` or `weekday` (Sunday is 1). Also written `extract(part from time)`.",
    examples: [
      [`datepart(weekday, ${AT})`, "3"],
      [`datepart(wk, ${AT})`, "14"],
      [`extract(hour from ${AT})`, "14"],
    ],
  },
  {
    names: ["datename"],
    params: ["part:part", "time:time", "zone:zone?"],
    returns: STRING,
    call: (unit: DatePart, ms: number, zone: Zone) => {
      const number = datePart(unit, ms, zone);
      return unit === "month"
        ? MONTH_NAMES[number - 1]
        : unit === "weekday"
          ? DAY_NAMES[(number + 5) % 7]
          : String(number);
    },
    summary: "`datepart` as text, with English names for months and weekdays.",
    examples: [[`datename(weekday, ${AT})`, '"Tuesday"']],
  },
  part("year", 2026),
  part("quarter", 1),
  part("month", 3),
  part("day", 31),
  part("hour", 14),
  part("minute", 5),
  part("second", 9),
  ofTime(
    ["day_of_week", "to_day_of_week", "isodow"],
    INT,
    (ms, zone) => weekdayOf(zone.toWall(ms)),
    "Monday is 1.",
    "2",
  ),
  ofTime(["day_of_year", "to_day_of_year"], INT, (ms, zone) => dayOfYearOf(zone.toWall(ms)), "1 January is 1.", "90"),
  ofTime(
    ["to_yyyymm"],
    INT,
    (ms, zone) => Math.floor(dateNumber(zone.toWall(ms)) / 100),
    "The month as one number.",
    "202603",
  ),
  ofTime(["to_yyyymmdd"], INT, (ms, zone) => dateNumber(zone.toWall(ms)), "The date as one number.", "20260331"),
  {
    names: ["date_trunc"],
    params: ["unit:unit", "time:time", "zone:zone?"],
    returns: TIME,
    call: (unit: Unit, ms: number, zone: Zone) => startOf(ms, 1, unit, zone),
    summary: "The start of the unit that holds the time. Weeks start on Monday.",
    examples: [[`date_trunc('day', ${AT}, 'Asia/Tokyo')`, '"2026-03-30T15:00:00.000Z"']],
  },
  {
    names: ["to_start_of_interval"],
    params: ["time:time", "size:interval", "zone:zone?"],
    returns: TIME,
    check: ([, size]) => (size as Interval).count > 0 || rejectRow("the interval must be above zero"),
    call: (ms: number, { count, unit }: Interval, zone: Zone) => startOf(ms, count, unit, zone),
    summary: "The start of the tumbling window that holds the time.",
    examples: [[`to_start_of_interval(${AT}, 15m)`, '"2026-03-31T14:00:00.000Z"']],
  },
  start("second", "2026-03-31T14:05:09"),
  start("minute", "2026-03-31T14:05:00"),
  start("hour", "2026-03-31T14:00:00"),
  start("day", "2026-03-31T00:00:00"),
  ofTime(
    ["to_start_of_week"],
    TIME,
    (ms, zone) => zone.toInstant(floorTo(zone.toWall(ms) - FIRST_SUNDAY, UNIT_MS.week) + FIRST_SUNDAY),
    "The start of the week, which here starts on Sunday.",
    '"2026-03-29T00:00:00.000Z"',
  ),
  start("month", "2026-03-01T00:00:00"),
  start("quarter", "2026-01-01T00:00:00"),
  start("year", "2026-01-01T00:00:00"),
  {
    names: ["format_datetime", "strftime"],
    params: ["time:time", "format:string", "zone:zone?"],
    returns: STRING,
    check: ([, format]) => {
      if (typeof format === "string" && formatted(0, format, UTC) === format)
        rejectRow("this format has no field; they are written as in '%Y-%m-%d %H:%M'");
    },
    call: formatted,
    summary:
      "A time as text. The fields are `%Y %y %m %d %j %H %I %p %M %S %f %w %a %A %b %B %F %D %T`; `%M` is minutes.",
    examples: [[`format_datetime(${AT}, '%a %F %H:%M', 'Europe/Paris')`, '"Tue 2026-03-31 16:05"']],
  },
  {
    names: ["datetimefromparts"],
    params: ["year:count", "month:count", "day:count", "hour:count", "minute:count", "second:count", "ms:count"],
    returns: TIME,
    call: (year: number, month: number, day: number, hour: number, minute: number, second: number, ms: number) => {
      const isClock = [hour / 24, minute / 60, second / 60, ms / SECOND].every((share) => share >= 0 && share < 1);
      const time = midnightOf(year, month, day) + hour * HOUR + minute * MINUTE + second * SECOND + ms;
      return isClock && !Number.isNaN(time) ? checkedTime(time) : rejectRow("the parts do not make a time");
    },
    summary: "A time in UTC from its parts.",
    examples: [["datetimefromparts(2026, 3, 31, 14, 5, 9, 250)", '"2026-03-31T14:05:09.250Z"']],
  },
  ...epoch("", "second", 1),
  ...epoch("64_milli", "millisecond", 1e3),
  ...epoch("64_micro", "microsecond", 1e6),
  {
    names: ["to_unix_timestamp64_nano"],
    params: ["time:time"],
    returns: INT,
    call: (ms: number) => fromBigInt(BigInt(boundariesBefore("microsecond", ms, 0)) * 1000n),
    summary: "Nanoseconds since 1970 in UTC.",
    examples: [["to_unix_timestamp64_nano('2026-01-01 00:00:00.000001')", "1767225600000001000"]],
  },
  {
    names: ["from_unix_timestamp64_nano"],
    params: ["nanoseconds:int", "zone:zone?"],
    returns: TIME,
    call: (count: Numeric) => checkedTime(Number(BigInt(count) / 1000n) / 1000),
    summary: "The time that is so many nanoseconds after 1970 in UTC, cut to microseconds.",
    examples: [["from_unix_timestamp64_nano(1767225600000001999)", '"2026-01-01T00:00:00.000001Z"']],
  },
];
