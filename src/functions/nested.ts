import { crc32 } from "node:zlib";
import { parseJson } from "../data/cells.ts";
import { orderValues } from "../data/compare.ts";
import { boolIfAny, jsonText, numberIfAny, toText } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { truncated } from "../data/integers.ts";
import { matchName } from "../data/suggest.ts";
import { ANY, BOOL, type DataType, FLOAT, INT, NESTED, STRING } from "../data/types.ts";
import { fieldOf, isInstant, isNested, isNumber, type RecordValue, type Value } from "../data/value.ts";
import { UTC } from "../data/zone.ts";
import type { ScalarFunction } from "./definition.ts";

const elementAt = (array: readonly Value[], position: number): Value =>
  position === 0 ? null : (array.at(position > 0 ? position - 1 : position) ?? null);

function step(value: Value, key: Value): Value {
  if (Array.isArray(value)) return isNumber(key) ? elementAt(value, Number(key)) : null;
  return fieldOf(value, toText(key, UTC));
}

const parsed = (json: Value): Value => (typeof json === "string" ? (parseJson(json) ?? null) : json);

const extraction = (
  suffix: string,
  returns: DataType,
  convert: (value: Value) => unknown,
  json: string,
): ScalarFunction => ({
  names: [`json_extract_${suffix}`],
  params: ["json:any", "key:any..."],
  returns,
  givesNull: true,
  call: (json: Value, ...keys: Value[]) => {
    const found = keys.reduce(step, parsed(json));
    return found === null ? null : (convert(found) ?? null);
  },
  summary: "Follows keys, and positions from 1, into JSON text or a record. NULL if nothing of the type is there.",
  examples: [[`json_extract_${suffix}('{"a":[${json}]}', 'a', 1)`, json]],
});

function asaTypeOf(value: Value): string {
  if (isNested(value)) return Array.isArray(value) ? "array" : "record";
  if (isNumber(value)) return typeof value === "bigint" || Number.isSafeInteger(value) ? "bigint" : "float";
  return isInstant(value) ? "datetime" : typeof value === "boolean" ? "bit" : "nvarchar(max)";
}

function ifNumber(value: Value, convert: (number: number | bigint) => unknown): unknown {
  const number = numberIfAny(value);
  return number === undefined ? null : convert(number);
}

export const NESTED_VALUES: readonly ScalarFunction[] = [
  {
    names: ["array_cast", "array"],
    params: ["element:any..."],
    returns: NESTED,
    takesNull: true,
    call: (...elements: Value[]) => elements,
    summary: "An array; in Timeplus's spelling also `[a, b]`.",
    examples: [["[1, null, 'a']", '[1,null,"a"]']],
  },
  {
    names: ["array_element"],
    params: ["value:any", "key:any"],
    returns: ANY,
    call: (value: Value, key: Value) => step(parsed(value), key),
    summary: "Also written `value[key]`: an array's element, from 1 or back from -1, or a record's field.",
    examples: [["[10, 20, 30][-1]", "30"]],
  },
  {
    names: ["getarrayelement"],
    params: ["array:array", "index:count"],
    returns: ANY,
    call: (array: Value[], index: number) => array[index] ?? null,
    summary: "An array's element, counting from 0.",
    examples: [["GetArrayElement([10, 20], 0)", "10"]],
  },
  {
    names: ["getarraylength", "array_length"],
    params: ["array:array"],
    returns: INT,
    call: (array: Value[]) => array.length,
    summary: "The number of elements.",
    examples: [["GetArrayLength([10, 20])", "2"]],
  },
  {
    names: ["length"],
    params: ["value:any"],
    returns: INT,
    call: (value: Value) =>
      Array.isArray(value) ? value.length : value instanceof Map ? value.size : Buffer.byteLength(toText(value, UTC)),
    summary: "The elements of an array or a record, or the bytes of text. `char_length` counts characters.",
    examples: [
      ["length([10, 20])", "2"],
      ["length('né')", "3"],
    ],
  },
  {
    names: ["getrecordpropertyvalue"],
    params: ["record:record", "path:string"],
    returns: ANY,
    call: (record: RecordValue, path: string) =>
      fieldOf(record, path) ?? path.split(".").reduce<Value>(fieldOf, record),
    summary: "A field whose name, or dotted path, is computed.",
    examples: [[`GetRecordPropertyValue(json_parse('{"a":{"b":1}}'), 'a.b')`, "1"]],
  },
  {
    names: ["require_fields"],
    params: ["record:record", "name:string..."],
    returns: BOOL,
    call: (record: RecordValue, ...names: string[]) => {
      const other = [...record.keys()].find((key) => matchName(key, names, String).length === 0);
      return other === undefined || rejectRow(`the field "${other}" is not among the columns`);
    },
    summary: "True, or rejects the row if the record has any other field.",
    examples: [[`require_fields(json_parse('{"a":1}'), 'a', 'b')`, "true"]],
  },
  {
    names: ["has"],
    params: ["array:array", "value:any"],
    returns: BOOL,
    call: (array: Value[], value: Value) => array.some((element) => orderValues(element, value) === 0),
    summary: "Whether the array holds the value.",
    examples: [["has(['a', 'b'], 'b')", "true"]],
  },
  {
    names: ["array_string_concat"],
    params: ["array:array", "separator:string?"],
    returns: STRING,
    call: (array: Value[], separator = "") =>
      array
        .filter((element) => element !== null)
        .map((element) => toText(element, UTC))
        .join(separator),
    summary: "Joins the elements as text.",
    examples: [["array_string_concat([1, 'b'], '-')", '"1-b"']],
  },
  {
    names: ["json_parse"],
    params: ["json:any"],
    returns: ANY,
    call: parsed,
    summary: "The value that JSON text spells; NULL if it is not JSON.",
    examples: [
      [`json_parse('{"id":9007199254740993}').id`, "9007199254740993"],
      ["json_parse('{')", "null"],
    ],
  },
  extraction("string", STRING, (value) => toText(value, UTC), '"x"'),
  extraction("int", INT, (value) => ifNumber(value, truncated), "7"),
  extraction("float", FLOAT, (value) => ifNumber(value, Number), "1.5"),
  extraction("bool", BOOL, boolIfAny, "true"),
  {
    names: ["to_json_string", "to_json"],
    params: ["value:any"],
    returns: STRING,
    call: jsonText,
    summary: "A value as JSON text.",
    examples: [["to_json_string([1, 2])", '"[1,2]"']],
  },
  {
    names: ["weak_hash32"],
    params: ["value:any", "more:any..."],
    returns: INT,
    call: (...values: Value[]) => crc32(values.map(jsonText).join()),
    summary: "A checksum of the values, for spreading rows evenly.",
    examples: [["weak_hash32(1)", "2212294583"]],
  },
  {
    names: ["gettype"],
    params: ["value:any"],
    returns: STRING,
    call: asaTypeOf,
    summary: "The type of a value, by ASA's names.",
    examples: [["GetType(1.5)", '"float"']],
  },
  ...(["greatest", "least"] as const).map(
    (name): ScalarFunction => ({
      names: [name],
      params: ["value:any", "more:any..."],
      returns: ANY,
      takesNull: true,
      call: (...values: Value[]) =>
        values.reduce((best, value) =>
          best === null || (value !== null && orderValues(value, best) > 0 === (name === "greatest")) ? value : best,
        ),
      summary: `The ${name} of the values that are not NULL.`,
      examples: [[`${name}(2, null, 7.5)`, name === "greatest" ? "7.5" : "2"]],
    }),
  ),
];
