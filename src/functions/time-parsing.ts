import { HOUR, MINUTE, midnightOf, SECOND } from "../data/calendar.ts";
import { checkedTime, shown } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { type DateOrder, timeOfText } from "../data/time-spelling.ts";
import { TIME } from "../data/types.ts";
import type { Zone } from "../data/zone.ts";
import { cached } from "./cached.ts";
import { DAY_NAMES, MONTH_NAMES } from "./date-parts.ts";
import type { ScalarFunction } from "./definition.ts";

const UNSET = { year: 2000, month: 1, day: 1, hour: 0, minute: 0, second: 0, ms: 0, afternoon: 0, offsetMs: NaN };
type Parts = typeof UNSET;

/** What a field of a format looks like, and what it says. */
type Field = readonly [pattern: RegExp, read: (text: string) => Partial<Parts>];

const number = (part: keyof Parts, pattern = /\d\d?/y): Field => [pattern, (text) => ({ [part]: Number(text) })];

const oneOf = (names: readonly string[]): string => [...names, ...names.map((name) => name.slice(0, 3))].join("|");

const monthNamed = (text: string) => ({
  month: MONTH_NAMES.findIndex((name) => name.toLowerCase().startsWith(text.toLowerCase())) + 1,
});

const offsetOf = (text: string): number =>
  text === "Z" ? 0 : Number(`${text[0]}1`) * (Number(text.slice(1, 3)) * HOUR + Number(text.slice(-2)) * MINUTE);

function fieldFor(letter: string): Field {
  switch (letter) {
    case "Y":
      return number("year", /\d{4}/y);
    case "y":
      return [/\d\d/y, (text) => ({ year: Number(text) + (Number(text) < 70 ? 2000 : 1900) })];
    case "m":
    case "c":
      return number("month");
    case "b":
    case "B":
      return [new RegExp(oneOf(MONTH_NAMES), "iy"), monthNamed];
    // It is the month's name in ClickHouse's parser and the minute in `format_datetime`, and the text tells which.
    case "M":
      return [
        new RegExp(`\\d\\d?|${oneOf(MONTH_NAMES)}`, "iy"),
        (text) => (/\d/.test(text) ? { minute: Number(text) } : monthNamed(text)),
      ];
    case "d":
    case "e":
      return number("day", / ?\d\d?/y);
    case "a":
    case "A":
    case "W":
      return [new RegExp(oneOf(DAY_NAMES), "iy"), () => ({})];
    case "H":
    case "k":
      return number("hour");
    case "h":
    case "I":
      return [/1[0-2]|0?[1-9]/y, (text) => ({ hour: Number(text) % 12 })];
    case "p":
      return [/[ap]m/iy, (text) => ({ afternoon: Number(/p/i.test(text)) })];
    case "i":
      return number("minute");
    case "s":
    case "S":
      return number("second");
    case "f":
      return [/\d{1,6}/y, (text) => ({ ms: Number(text.padEnd(6, "0")) / 1000 })];
    case "z":
      return [/Z|[-+][0-2]\d:?[0-5]\d/y, (text) => ({ offsetMs: offsetOf(text) })];
    case "%":
      return [/%/y, () => ({})];
    default:
      return rejectRow(`%${letter} is not a field of a time format`);
  }
}

const SHORTHANDS: Readonly<Record<string, string>> = { "%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%i:%S" };

const piecesOf = cached((format): (string | Field)[] =>
  format
    .replace(/%./g, (field) => SHORTHANDS[field] ?? field)
    .split(/%(.)/)
    .map((piece, i) => (i % 2 === 0 ? piece : fieldFor(piece))),
);

/** NaN if the text is not a time in this format. */
function timeInFormat(text: string, format: string, zone: Zone): number {
  const parts = { ...UNSET };
  let at = 0;
  for (const piece of piecesOf(format)) {
    if (typeof piece === "string") {
      if (!text.startsWith(piece, at)) return NaN;
      at += piece.length;
      continue;
    }
    const [pattern, read] = piece;
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (match === null) return NaN;
    Object.assign(parts, read(match[0]));
    at = pattern.lastIndex;
  }
  const { year, month, day, minute, second, ms, offsetMs } = parts;
  const hour = parts.hour + (parts.hour < 12 ? 12 * parts.afternoon : 0);
  if (at < text.length || hour > 23 || minute > 59 || second > 59) return NaN;
  const wall = midnightOf(year, month, day) + hour * HOUR + minute * MINUTE + second * SECOND + ms;
  return Number.isNaN(offsetMs) ? zone.toInstant(wall) : wall - offsetMs;
}

/** From an entry whose `call` gives NaN for bad text: one that rejects the row, and one that gives NULL. */
function parsers(entry: Omit<ScalarFunction, "returns">, badArguments: string): ScalarFunction[] {
  const parse = entry.call as (text: string, ...more: unknown[]) => number;
  const orElse =
    (fallback: (text: string) => null) =>
    (text: string, ...more: unknown[]) => {
      const ms = parse(text, ...more);
      return Number.isNaN(ms) ? fallback(text) : checkedTime(ms);
    };
  const names = entry.names.map((name) => `${name}_or_null`);
  return [
    { ...entry, returns: TIME, call: orElse((text) => rejectRow(`${entry.names[0]} cannot read ${shown(text)}`)) },
    {
      ...entry,
      names,
      returns: TIME,
      givesNull: true,
      call: orElse(() => null),
      summary: "The same, but NULL for text that it cannot read.",
      examples: [[`${names[0]}(${badArguments})`, "null"]],
    },
  ];
}

const bestEffort = (suffix: string, order: DateOrder, date: string): ScalarFunction[] =>
  parsers(
    {
      names: [`parse_datetime_best_effort${suffix}`],
      params: ["text:string", "zone:zone?"],
      call: (text: string, zone: Zone) => {
        const ms = timeOfText(text, { zone: zone.name, order }, zone);
        return Number.isNaN(ms) ? timeOfText(text, { zone: zone.name }, zone) : ms;
      },
      summary: `Reads a time in any usual spelling, with the ${order === "dmy" ? "day" : "month"} first where it could be either.`,
      examples: [[`parse_datetime_best_effort${suffix}('03/04/2026 10:00')`, `"${date}T10:00:00.000Z"`]],
    },
    "'soon'",
  );

export const TIME_PARSING: readonly ScalarFunction[] = [
  ...parsers(
    {
      names: ["parse_datetime"],
      params: ["text:string", "format:string", "zone:zone?"],
      check: ([, format]) => typeof format === "string" && piecesOf(format),
      call: timeInFormat,
      summary:
        "Reads a time in a format of `%Y %y %m %b %d %e %a %H %I %p %i %s %f %z %F %D %T`. `%i` is minutes; `%M` is minutes or a month's name.",
      examples: [
        ["parse_datetime('31.03.2026 14:05', '%d.%m.%Y %H:%i', 'Europe/Paris')", '"2026-03-31T12:05:00.000Z"'],
        ["parse_datetime('Mar 1 26 12:30AM -0100', '%b %e %y %I:%i%p %z')", '"2026-03-01T01:30:00.000Z"'],
      ],
    },
    "'2026-02-30', '%F'",
  ),
  ...bestEffort("", "dmy", "2026-04-03"),
  ...bestEffort("_us", "mdy", "2026-03-04"),
];
