import { fail, type Span } from "../data/errors.ts";
import { suggestion } from "../data/suggest.ts";
import { ANY, BOOL, DATE, type DataType, EVENT_TIME, FLOAT, STRING, TIME } from "../data/types.ts";
import { findZone } from "../data/zone.ts";
import type { Dialect } from "./ast.ts";
import type { Cursor } from "./cursor.ts";

const integer = (bits: number, signed: boolean): DataType => ({ kind: "int", bits, signed });
const FLOAT32: DataType = { kind: "float", bits: 32 };
const ARRAY: DataType = { kind: "nested", shape: "array" };
const RECORD: DataType = { kind: "nested", shape: "record" };

const NAMED: readonly (readonly [names: string, type: DataType])[] = [
  ["int8 tinyint", integer(8, true)],
  ["int16 smallint", integer(16, true)],
  ["int32 int integer", integer(32, true)],
  ["int64 bigint long", integer(64, true)],
  ["uint8", integer(8, false)],
  ["uint16", integer(16, false)],
  ["uint32 uint", integer(32, false)],
  ["uint64", integer(64, false)],
  ["float32 float real", FLOAT32],
  ["float64 double", FLOAT],
  ["bool boolean bit", BOOL],
  ["string text varchar nvarchar char fixed_string uuid ipv4 ipv6", STRING],
  ["date date32", DATE],
  ["datetime datetime32", { kind: "time", precision: 0 }],
  ["datetime64", EVENT_TIME],
  ["timestamp", TIME],
  ["array", ARRAY],
  ["record map", RECORD],
  ["json any", ANY],
];
const TYPES = new Map(NAMED.flatMap(([names, type]) => names.split(" ").map((name) => [name, type] as const)));

/** ASA's `float` and `datetime` are wider than Timeplus's. */
export function typeNamed(name: string, dialect: Dialect): DataType | undefined {
  if (dialect === "asa" && (name === "float" || name === "datetime")) return name === "float" ? FLOAT : TIME;
  return TYPES.get(name);
}

export function checkedZone(name: string, span?: Span): string {
  if (findZone(name) === undefined)
    fail("unknown_zone", `there is no time zone "${name}"`, span, "use an IANA name, such as Europe/Paris");
  return name;
}

export function checkedPrecision(digits: number, span: Span): number {
  if (!(Number.isInteger(digits) && digits >= 0 && digits <= 6)) {
    fail("precision", "a time has 0 to 6 fraction digits", span, "use 6 for microseconds");
  }
  return digits;
}

export function checkWidth(name: string, span: Span): void {
  if (/^(u?int|decimal)(128|256)$/.test(name))
    fail("precision", `${name} is wider than 64 bits`, span, `use ${name.replace(/\d+/, "64")}`);
}

export const MOST_DECIMAL_DIGITS = 18;

/** `decimal(digits, scale)`, or `decimal32(scale)` and `decimal64(scale)`. */
export function decimalType(name: string, numbers: readonly number[], span: Span): DataType {
  const width = name.endsWith("32") ? [9] : name.endsWith("64") ? [MOST_DECIMAL_DIGITS] : [];
  const [digits = 10, scale = 0] = [...width, ...numbers];
  if (!(digits >= 1 && digits <= MOST_DECIMAL_DIGITS && scale >= 0 && scale <= digits))
    fail("precision", `a decimal has 1 to ${MOST_DECIMAL_DIGITS} digits, those after the point included`, span);
  return { kind: "float", digits, scale };
}

function parseLabels(cursor: Cursor): [string, number][] {
  let number = 0;
  return cursor.list(() => {
    if (cursor.peek().kind !== "string") cursor.unexpected("a label in quotes");
    const { text } = cursor.next();
    number = cursor.accept("=") ? (cursor.accept("-") ? -1 : 1) * cursor.wholeNumber("a number") : number + 1;
    return [text, number];
  });
}

/** With names it is a record, and without them an array. */
function parseTuple(cursor: Cursor): DataType {
  const isNamed = !["(", ",", ")"].some((symbol) => cursor.at(symbol, 1));
  const members = cursor.list(() => ({ name: isNamed ? cursor.anyName("a name").text : "", type: parseType(cursor) }));
  return { kind: "nested", shape: isNamed ? "record" : "array", members };
}

export function parseType(cursor: Cursor): DataType {
  const { text, span } = cursor.name("a type");
  const name = text.toLowerCase();
  if (name === "nullable" || name === "low_cardinality") return cursor.parenthesized(() => parseType(cursor));
  checkWidth(name, span);
  if (/^(decimal|numeric)(32|64)?$/.test(name)) {
    const numbers = cursor.at("(")
      ? cursor.parenthesized(() => cursor.list(() => cursor.wholeNumber("a number of digits")))
      : [];
    return decimalType(name, numbers, cursor.spanFrom(span));
  }
  if (/^enum(8|16)?$/.test(name)) return { kind: "string", labels: cursor.parenthesized(() => parseLabels(cursor)) };
  if (name === "tuple") return cursor.parenthesized(() => parseTuple(cursor));
  const type = typeNamed(name, cursor.dialect);
  if (type === undefined)
    fail("unknown_type", `there is no type "${text}"`, span, suggestion(name, [...TYPES.keys()], "types"));
  if (name === "double") cursor.accept("precision");
  if (!cursor.at("(")) return type;
  return cursor.parenthesized(() => {
    if (type.kind === "time") return withTimeArguments(cursor, type);
    if (type.kind === "nested") {
      const types = cursor.list(() => parseType(cursor));
      return {
        ...type,
        element: types[types.length - 1],
        ...(types.length > 1 && types[0].kind === "int" && { key: types[0] }),
      };
    }
    if (!cursor.accept("max")) cursor.wholeNumber("a length");
    return type;
  });
}

function withTimeArguments(cursor: Cursor, type: DataType): DataType {
  let { precision } = type;
  if (cursor.peek().kind === "number") {
    const token = cursor.next();
    precision = checkedPrecision(Number(token.text), token);
    if (!cursor.accept(",")) return { ...type, precision };
  }
  if (cursor.peek().kind !== "string") cursor.unexpected("a time zone in quotes");
  const zone = cursor.next();
  return { ...type, precision, zone: checkedZone(zone.text, zone) };
}
