/** Times as people and programs write them, other than plain ISO 8601. */

import { DAY, EARLIEST, HOUR, LATEST, MINUTE, midnightOf, SECOND } from "./calendar.ts";
import { parseNumber } from "./number-text.ts";
import type { Numeric } from "./value.ts";
import type { Zone } from "./zone.ts";

export const DATE_ORDERS = ["dmy", "mdy"] as const;
export type DateOrder = (typeof DATE_ORDERS)[number];

/** `excel` counts days from 1899-12-30; `digits` is YYYYMMDD, with or without hhmm and ss. */
export const EPOCH_UNITS = ["s", "ms", "us", "ns", "excel", "digits"] as const;
export type EpochUnit = (typeof EPOCH_UNITS)[number];

/** What a time's own text leaves open. */
export interface TimeStyle {
  /** The zone of text without an offset. */
  readonly zone: string;
  /** If absent, a date that could be read both ways is not read. */
  readonly order?: DateOrder | undefined;
  /** If absent, a number's size gives its unit. */
  readonly unit?: EpochUnit | undefined;
}

/** A time as written. Wall-clock times are NaN where the date does not exist in that order. */
export interface Spelling {
  readonly dayFirst: number;
  readonly monthFirst: number;
  readonly offset: number | undefined;
  readonly hasClock: boolean;
}

const MONTHS = "january february march april may june july august september october november december".split(" ");
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +/;
const YEAR_FIRST = /^(\d{4})[-/.年] ?(\d\d?|[a-z]{3,9})[-/.月] ?(\d\d?)日?(?!\d)/;
const YEAR_LAST = /^(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d.])/;
const DAY_THEN_NAME = /^(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?([a-z]{3,9})\.?,?[-/ ]?(\d{4}|\d\d)(?!\d)/;
const NAME_THEN_DAY = /^([a-z]{3,9})\.?[-/ ]+(\d\d?)(?:st|nd|rd|th)?,?[-/ ]+(\d{4}|\d\d)(?![\d:])/;
const YEAR_AFTER_CLOCK = /^([a-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d(?: [a-z+\d-]+)?) (\d{4})$/;
const BASIC = /^(\d{4})(\d\d)(\d\d)[t_ ](\d\d)(\d\d)(\d\d)/;
const CLOCK =
  /^(?:[t:_]|,? +(?:at +)?)(\d\d?)(?:[:.](\d\d|(?<=:)\d)(?:[:.](\d\d|(?<=:)\d)(?:[.,](\d+))?)?)?(?:\s*([ap])\.?m\.?)?/;
const OFFSET = /^ *(?:(z|utc?|gmt)|(?:utc|gmt)?([+-])(\d\d?)(?::?(\d\d))?(?: utc)?)?(?: \([^)]*\)|\[[^\]]*\])?$/;
/** The abbreviations that mean one offset the world over. */
const ZONE_OFFSETS = new Map(
  Object.entries({
    est: " -05",
    edt: " -04",
    mst: " -07",
    mdt: " -06",
    pst: " -08",
    pdt: " -07",
    cet: " +01",
    cest: " +02",
  }),
);
const LONGEST = 90;

function monthNumber(text: string): number {
  return text[0] <= "9" ? Number(text) : MONTHS.findIndex((name) => name.startsWith(text)) + 1;
}

function fullYear(text: string): number {
  const year = Number(text);
  return text.length > 2 ? year : year + (year < 69 ? 2000 : 1900);
}

/** Midnight read day first and month first, and the length of the date's text. */
function readDate(text: string, order: DateOrder | undefined): [number, number, number] | undefined {
  const only = (match: RegExpExecArray, year: number, month: number, day: number): [number, number, number] => {
    const midnight = midnightOf(fullYear(match[year]), monthNumber(match[month]), Number(match[day]));
    return [midnight, midnight, match[0].length];
  };
  let match = YEAR_FIRST.exec(text);
  if (match) return only(match, 1, 2, 3);
  match = YEAR_LAST.exec(text);
  if (match) {
    const [dayFirst, , length] = only(match, 4, 3, 1);
    // Nobody puts the month first between dots, unless the date proves it or they say so.
    return [
      dayFirst,
      match[2] === "." && order !== "mdy" && !Number.isNaN(dayFirst) ? NaN : only(match, 4, 1, 3)[0],
      length,
    ];
  }
  match = DAY_THEN_NAME.exec(text);
  if (match) return only(match, 3, 2, 1);
  match = NAME_THEN_DAY.exec(text);
  return match ? only(match, 3, 1, 2) : undefined;
}

/** The time of day; NaN if there is no such time. */
function readClock([, hours, minutes, seconds = "0", fraction = "", half]: RegExpExecArray): number {
  if (minutes === undefined && half === undefined) return NaN;
  const hour = half === undefined ? Number(hours) : (Number(hours) % 12) + (half === "p" ? 12 : 0);
  const ms = hour * HOUR + Number(minutes ?? 0) * MINUTE + Number(seconds) * SECOND;
  if (ms > DAY || Number(minutes) > 59 || Number(seconds) > 60 || (half !== undefined && Number(hours) > 12))
    return NaN;
  return ms + Number(fraction.padEnd(6, "0").slice(0, 6)) / 1000;
}

export function readSpelling(written: string, order?: DateOrder): Spelling | undefined {
  if (written.length > LONGEST) return undefined;
  const text = written
    .trim()
    .toLowerCase()
    .replace(WEEKDAY, "")
    .replace(/ ([a-z]{3,4})(?= \d{4}$|$)/, (whole, name) => ZONE_OFFSETS.get(name) ?? whole)
    .replace(YEAR_AFTER_CLOCK, "$1 $2 $4 $3")
    .replace(BASIC, "$1-$2-$3 $4:$5:$6");
  const date = readDate(text, order);
  if (date === undefined) return undefined;
  const clock = CLOCK.exec(text.slice(date[2]));
  const offset = OFFSET.exec(text.slice(date[2] + (clock?.[0].length ?? 0)));
  const time = clock ? readClock(clock) : 0;
  if (offset === null || Number.isNaN(time) || (Number.isNaN(date[0]) && Number.isNaN(date[1]))) return undefined;
  const [, utc, sign, hours, minutes = "0"] = offset;
  if (Number(hours) > 23 || Number(minutes) > 59) return undefined;
  const shift = (sign === "-" ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
  return {
    dayFirst: date[0] + time,
    monthFirst: date[1] + time,
    offset: utc ? 0 : sign ? shift : undefined,
    hasClock: clock !== null,
  };
}

/** Whether the day and the month could be swapped, to give another date. */
export const isAmbiguous = ({ dayFirst, monthFirst }: Spelling): boolean => Math.abs(dayFirst - monthFirst) > 0;

/** NaN if the text is no time, or could be either of two. */
export function timeOfText(text: string, style: TimeStyle, zone: Zone): number {
  const spelling = readSpelling(text, style.order);
  if (spelling === undefined) {
    const number = parseNumber(text);
    return number === undefined ? NaN : timeOfNumber(number, style, zone);
  }
  const { dayFirst, monthFirst, offset } = spelling;
  let wall = Number.isNaN(dayFirst) ? monthFirst : dayFirst;
  if (style.order !== undefined) wall = style.order === "dmy" ? dayFirst : monthFirst;
  else if (isAmbiguous(spelling)) return NaN;
  return offset === undefined ? zone.toInstant(wall) : wall - offset;
}

const EXCEL_EPOCH = midnightOf(1899, 12, 30);

/** Seconds reach the year 5138 before a number is taken for milliseconds, which then start in 1973. */
function unitBySize(size: number): EpochUnit {
  return size < 1e11 ? "s" : size < 1e14 ? "ms" : size < 1e17 ? "us" : "ns";
}

/** NaN if the number is beyond the range of times. */
export function timeOfNumber(value: Numeric, style: TimeStyle, zone: Zone): number {
  const number = Number(value);
  let ms: number;
  switch (style.unit ?? unitBySize(Math.abs(number))) {
    case "s":
      ms = Number.isInteger(number) ? number * 1000 : Math.round(number * 1e6) / 1000;
      break;
    case "ms":
      ms = number;
      break;
    case "us":
      ms = number / 1000;
      break;
    case "ns":
      ms = typeof value === "bigint" ? Number(value / 1000n) / 1000 : Math.floor(number / 1000) / 1000;
      break;
    case "excel":
      // Spreadsheets keep few enough digits that a whole second comes out a little short or long.
      ms = zone.toInstant(EXCEL_EPOCH + nearWholeSecond(number * DAY));
      break;
    case "digits":
      ms = zone.toInstant(wallOfDigits(number));
  }
  return ms >= EARLIEST && ms <= LATEST ? ms : NaN;
}

function nearWholeSecond(ms: number): number {
  const second = Math.round(ms / SECOND) * SECOND;
  return Math.abs(second - ms) < 50 ? second : Math.round(ms);
}

/** The wall-clock time of YYYYMMDD, with or without hhmm and ss; NaN for any other number. */
export function wallOfDigits(number: number): number {
  const match = /^(\d{8})(\d{4}(?:\d\d)?)?$/.exec(String(number));
  return (match && readSpelling(`${match[1]}t${(match[2] ?? "").padEnd(6, "0")}`)?.dayFirst) ?? NaN;
}
