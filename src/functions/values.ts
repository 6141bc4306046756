/** Functions that take a value of any type. */

import { toText } from "../data/convert.ts";
import { ANY, BOOL, INT, STRING } from "../data/types.ts";
import { isInstant, isNested, isNumber, type Value } from "../data/value.ts";
import { UTC } from "../data/zone.ts";
import type { ScalarFunction } from "./definition.ts";
import { extremeOf } from "./lambdas.ts";

function asaTypeOf(value: Value): string {
  if (isNested(value)) return Array.isArray(value) ? "array" : "record";
  if (isNumber(value)) return typeof value === "bigint" || Number.isSafeInteger(value) ? "bigint" : "float";
  return isInstant(value) ? "datetime" : typeof value === "boolean" ? "bit" : "nvarchar(max)";
}

function sqlText(value: Value): string {
  if (Array.isArray(value)) return `[${value.map(sqlText).join(",")}]`;
  if (value instanceof Map) return `{${[...value].map((pair) => pair.map(sqlText).join(":")).join(",")}}`;
  if (value === null) return "NULL";
  return typeof value === "string" || isInstant(value)
    ? `'${toText(value, UTC).replace(/['\\]/g, "\\$&")}'`
    : String(value);
}

const lengthOf = (value: Value): number =>
  Array.isArray(value) ? value.length : value instanceof Map ? value.size : Buffer.byteLength(toText(value, UTC));

const emptiness = (name: string, isEmpty: boolean): ScalarFunction => ({
  names: [name],
  params: ["value:any"],
  returns: BOOL,
  call: (value: Value) => (lengthOf(value) === 0) === isEmpty,
  summary: `Whether text, an array or a record has ${isEmpty ? "nothing" : "anything"} in it.`,
  examples: [[`${name}('')`, String(isEmpty)]],
});

const extreme = (name: string, sign: number, result: string): ScalarFunction => ({
  names: [name],
  params: ["value:any", "more:any..."],
  returns: ANY,
  takesNull: true,
  call: (...values: Value[]) => extremeOf(values, sign),
  summary: `The ${name} of the values that are not NULL.`,
  examples: [[`${name}(2, null, 7.5)`, result]],
});

export const VALUES: readonly ScalarFunction[] = [
  {
    names: ["length"],
    params: ["value:any"],
    returns: INT,
    call: lengthOf,
    summary: "The elements of an array or a record, or the bytes of text. `char_length` counts characters.",
    examples: [
      ["length([10, 20])", "2"],
      ["length('né')", "3"],
    ],
  },
  emptiness("empty", true),
  emptiness("not_empty", false),
  extreme("greatest", 1, "7.5"),
  extreme("least", -1, "2"),
  {
    names: ["to_sql_text"],
    params: ["value:any"],
    returns: STRING,
    call: sqlText,
    summary: "The value as an SQL literal, which is also what `to_string` gives for an array.",
    examples: [["to_string(['a', 1, null])", `"['a',1,NULL]"`]],
  },
  {
    names: ["gettype"],
    params: ["value:any"],
    returns: STRING,
    call: asaTypeOf,
    summary: "The type of a value, by ASA's names.",
    examples: [["GetType(1.5)", '"float"']],
  },
  {
    names: ["materialize", "assume_not_null", "to_nullable"],
    params: ["value:any"],
    returns: "first",
    call: (value: Value) => value,
    summary: "The value itself. Every type admits NULL, so NULL stays NULL.",
    examples: [["materialize(1.5) + 1", "2.5"]],
  },
];
