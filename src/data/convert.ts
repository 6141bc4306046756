/** Conversions between types. Each rejects the row if the value has no form in the target type. */

import { DAY, EARLIEST, floorTo, LATEST } from "./calendar.ts";
import { cellValue, parseJson } from "./cells.ts";
import type { Column } from "./column.ts";
import { rejectRow } from "./errors.ts";
import { isoDate, isoTime, wallText } from "./iso-time.ts";
import { floatText, parseNumber } from "./number-text.ts";
import { readNumericTime } from "./numeric-time.ts";
import { INT_TAG, TEXT_TAG } from "./tags.ts";
import { isAmbiguous, readSpelling, type TimeStyle, timeOfNumber, timeOfText } from "./time-spelling.ts";
import type { DataType } from "./types.ts";
import type { RecordValue } from "./value.ts";
import { fieldOf, isInstant, isNested, isNumber, type Numeric, type Value } from "./value.ts";
import { type Zone, zoneNamed } from "./zone.ts";

export function jsonText(value: Value): string {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && Number.isFinite(value)) return floatText(value);
  if (Array.isArray(value)) return `[${value.map(jsonText).join(",")}]`;
  if (value instanceof Map)
    return `{${[...value].map(([key, field]) => `${JSON.stringify(key)}:${jsonText(field)}`).join(",")}}`;
  if (isInstant(value)) return `"${value.kind === "time" ? isoTime(value.ms) : isoDate(value.ms)}"`;
  return JSON.stringify(value);
}

/** A value as an error message shows it. */
export function shown(value: Value): string {
  const text = typeof value === "number" ? String(value) : jsonText(value);
  return text.length > 60 ? `${text.slice(0, 59)}…` : text;
}

/** `subject` is the SQL that gave the value. */
function rejectAs(expected: string, value: Value, subject: string): never {
  return rejectRow(`${subject ? `${subject} is ${shown(value)}, which` : shown(value)} is not ${expected}`);
}

export function numberIfAny(value: Value): Numeric | undefined {
  if (isNumber(value)) return value;
  if (typeof value === "boolean") return value ? 1 : 0;
  return typeof value === "string" ? parseNumber(value) : undefined;
}

export function toNumber(value: Value, subject = ""): Numeric {
  return numberIfAny(value) ?? rejectAs("a number", value, subject);
}

const TRUTH = new Map(["true", "t", "yes", "y", "1", "false", "f", "no", "n", "0"].map((word, i) => [word, i < 5]));

export function boolIfAny(value: Value): boolean | undefined {
  if (typeof value === "boolean") return value;
  if (isNumber(value)) return value !== 0;
  return typeof value === "string" ? TRUTH.get(value.trim().toLowerCase()) : undefined;
}

export function toBool(value: Value, subject = ""): boolean {
  return boolIfAny(value) ?? rejectAs("true or false", value, subject);
}

export function toText(value: Value, zone: Zone): string {
  if (isInstant(value)) return value.kind === "time" ? wallText(zone.toWall(value.ms)) : isoDate(value.ms);
  return isNested(value) ? jsonText(value) : String(value);
}

export function toNested(value: Value, shape: "record" | "array" | undefined, subject = ""): Value {
  const nested = typeof value === "string" ? (parseJson(value) ?? null) : value;
  if (isNested(nested) && (shape === undefined || Array.isArray(nested) === (shape === "array"))) return nested;
  return rejectAs(
    shape === "array" ? "an array" : shape === "record" ? "a record" : "a record or an array",
    value,
    subject,
  );
}

/** An array, a map or a tuple, whose parts go through `converters`: one for all, or one for each member. */
export function toTypedNested(
  value: Value,
  { shape, members }: DataType,
  converters: readonly ((part: Value) => Value)[],
  subject: string,
): Value {
  const nested = toNested(value, members ? undefined : shape, subject) as Value[] | RecordValue;
  const [convert] = converters;
  if (members === undefined)
    return Array.isArray(nested)
      ? nested.map((part) => convert(part))
      : new Map([...nested].map(([key, part]) => [key, convert(part)]));
  const isByName = shape === "record" && !Array.isArray(nested);
  const parts = isByName ? members.map(({ name }) => fieldOf(nested, name)) : [...nested.values()];
  const hasOthers =
    isByName && [...nested.keys()].some((key) => !members.some(({ name }) => name.toLowerCase() === key.toLowerCase()));
  if (parts.length !== members.length || hasOthers)
    rejectAs(`a tuple with just these ${members.length} members`, value, subject);
  const converted = parts.map((part, i) => converters[i](part));
  return shape === "array" ? converted : new Map(members.map(({ name }, i) => [name, converted[i]]));
}

export function toLabel(value: Value, labels: NonNullable<DataType["labels"]>, subject: string): string {
  const [label] = labels.find(([text, number]) => value === text || value === number) ?? [];
  return label ?? rejectAs(`one of ${labels.map(([text]) => text).join(", ")}`, value, subject);
}

export function checkedTime(ms: number): number {
  return ms >= EARLIEST && ms <= LATEST ? ms : rejectRow("the time is outside the years 0 to 9999");
}

/** Reads times in one style. A date is held as its midnight in UTC, and as a time means its local midnight. */
export class TimeReader {
  readonly zone: Zone;
  private readonly style: TimeStyle;

  constructor(style: TimeStyle) {
    this.style = style;
    this.zone = zoneNamed(style.zone);
  }

  /** NaN if the value is no time. */
  timeIfAny(value: Value): number {
    if (typeof value === "string") return timeOfText(value, this.style, this.zone);
    if (isNumber(value)) return timeOfNumber(value, this.style, this.zone);
    if (!isInstant(value)) return NaN;
    return value.kind === "time" ? value.ms : this.zone.toInstant(value.ms);
  }

  time(value: Value, subject = ""): number {
    const ms = this.timeIfAny(value);
    if (!Number.isNaN(ms)) return ms;
    const spelling = typeof value === "string" ? readSpelling(value) : undefined;
    if (spelling === undefined) return rejectAs("a time", value, subject);
    const expected = isAmbiguous(spelling)
      ? "clearly day first or month first (say which with --date-order or the setting date_order: dmy or mdy)"
      : `a date with the ${this.style.order === "dmy" ? "day" : "month"} first`;
    return rejectAs(expected, value, subject);
  }

  cellTime(column: Column, row: number, subject: string): number {
    const { tags, numbers, spans, heap } = column;
    let ms = NaN;
    if (tags[row] === INT_TAG) ms = timeOfNumber(numbers[row], this.style, this.zone);
    else if (tags[row] === TEXT_TAG)
      ms = this.zone.toInstant(readNumericTime(heap.view, spans[2 * row], spans[2 * row + 1], this.style.order));
    return Number.isNaN(ms) ? this.time(cellValue(column, row), subject) : ms;
  }

  dateOf(ms: number): number {
    return floorTo(this.zone.toWall(ms), DAY);
  }
}
