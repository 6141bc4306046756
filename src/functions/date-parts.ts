/** The parts of a time, as numbers and as text. */

import {
  DAY,
  dayOfMonthOf,
  dayOfYearOf,
  FIRST_MONDAY,
  HOUR,
  isMonthUnit,
  MINUTE,
  microsOf,
  midnightOf,
  monthIndexOf,
  monthOf,
  SECOND,
  timeOfDay,
  UNIT_MONTHS,
  UNIT_MS,
  type Unit,
  WEEK,
  weekdayOf,
  yearOf,
} from "../data/calendar.ts";
import { rejectRow } from "../data/errors.ts";
import { UTC, type Zone } from "../data/zone.ts";
import { cached } from "./cached.ts";

export type DatePart = Unit | "dayofyear" | "weekday";

export const FIRST_SUNDAY = FIRST_MONDAY - DAY;

export function datePart(part: DatePart, ms: number, zone: Zone): number {
  const wall = zone.toWall(ms);
  switch (part) {
    case "year":
      return yearOf(wall);
    case "quarter":
      return Math.ceil(monthOf(wall) / 3);
    case "month":
      return monthOf(wall);
    case "week":
      return (
        boundariesBefore("week", wall, FIRST_SUNDAY) -
        boundariesBefore("week", midnightOf(yearOf(wall), 1, 1), FIRST_SUNDAY) +
        1
      );
    case "dayofyear":
      return dayOfYearOf(wall);
    case "day":
      return dayOfMonthOf(wall);
    case "weekday":
      return (weekdayOf(wall) % 7) + 1;
    case "hour":
      return Math.floor(timeOfDay(wall) / HOUR);
    case "minute":
      return Math.floor(timeOfDay(wall) / MINUTE) % 60;
    case "second":
      return Math.floor(timeOfDay(wall) / SECOND) % 60;
    case "millisecond":
      return Math.floor(timeOfDay(wall)) % SECOND;
    case "microsecond":
      return (Math.floor(timeOfDay(wall)) % SECOND) * 1000 + microsOf(ms);
  }
}

export function boundariesBefore(unit: Unit, wall: number, firstWeek: number): number {
  if (isMonthUnit(unit)) return Math.floor(monthIndexOf(wall) / UNIT_MONTHS[unit]);
  if (unit === "microsecond") return Math.floor(wall) * 1000 + microsOf(wall);
  return unit === "week" ? Math.floor((wall - firstWeek) / WEEK) : Math.floor(wall / UNIT_MS[unit]);
}

export const MONTH_NAMES =
  "January February March April May June July August September October November December".split(" ");
export const DAY_NAMES = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split(" ");

type Field = (wall: number) => string;

const TWO_DIGITS = Array.from({ length: 100 }, (_, number) => String(number).padStart(2, "0"));
const twoDigits =
  (part: DatePart): Field =>
  (wall) =>
    TWO_DIGITS[datePart(part, wall, UTC) % 100];
const digits =
  (part: DatePart, width: number): Field =>
  (wall) =>
    String(datePart(part, wall, UTC)).padStart(width, "0");

const FIELDS = new Map<string, Field>(
  Object.entries({
    Y: digits("year", 4),
    y: twoDigits("year"),
    m: twoDigits("month"),
    d: twoDigits("day"),
    j: digits("dayofyear", 3),
    H: twoDigits("hour"),
    I: (wall) => TWO_DIGITS[datePart("hour", wall, UTC) % 12 || 12],
    p: (wall) => (timeOfDay(wall) < DAY / 2 ? "AM" : "PM"),
    M: twoDigits("minute"),
    i: twoDigits("minute"),
    S: twoDigits("second"),
    f: digits("microsecond", 6),
    w: (wall) => String(weekdayOf(wall) % 7),
    a: (wall) => DAY_NAMES[weekdayOf(wall) - 1].slice(0, 3),
    A: (wall) => DAY_NAMES[weekdayOf(wall) - 1],
    b: (wall) => MONTH_NAMES[monthOf(wall) - 1].slice(0, 3),
    B: (wall) => MONTH_NAMES[monthOf(wall) - 1],
    F: (wall) => formatted(wall, "%Y-%m-%d", UTC),
    D: (wall) => formatted(wall, "%m/%d/%y", UTC),
    T: (wall) => formatted(wall, "%H:%M:%S", UTC),
    "%": () => "%",
  } satisfies Record<string, Field>),
);

/** Times come nearly in order, so a format that stops at seconds or above mostly gives what it gave last. */
const formatterOf = cached((format) => {
  const pieces = format.split(/%(.)/);
  const fields = pieces.map(
    (piece, i): Field =>
      i % 2 === 0 ? () => piece : (FIELDS.get(piece) ?? rejectRow(`%${piece} is not a field of a time format`)),
  );
  const hasFraction = pieces.some((piece, i) => i % 2 === 1 && piece === "f");
  let [lastTime, lastText] = [Number.NaN, ""];
  return (wall: number): string => {
    const time = hasFraction ? wall : Math.floor(wall / SECOND);
    if (time !== lastTime) [lastTime, lastText] = [time, fields.map((field) => field(wall)).join("")];
    return lastText;
  };
});

export const formatted = (ms: number, format: string, zone: Zone): string => formatterOf(format)(zone.toWall(ms));
