/** A tuple is an array. A map and a named tuple are both records, whose keys are text. */

import { toText } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { matchName } from "../data/suggest.ts";
import { ANY, BOOL, NESTED } from "../data/types.ts";
import { fieldOf, isNested, isNumber, type RecordValue, type Value } from "../data/value.ts";
import { UTC } from "../data/zone.ts";
import { elementAt, zipped } from "./arrays.ts";
import type { ScalarFunction } from "./definition.ts";
import { parsed } from "./json.ts";

function element(value: Value, key: Value): Value {
  if (Array.isArray(value)) return isNumber(key) ? (elementAt(value, Number(key)) ?? null) : null;
  return fieldOf(value, toText(key, UTC));
}

function recordOf(keysAndValues: readonly Value[]): RecordValue {
  const record: RecordValue = new Map();
  for (let i = 0; i < keysAndValues.length; i += 2)
    record.set(toText(keysAndValues[i] ?? rejectRow("a key is NULL"), UTC), keysAndValues[i + 1]);
  return record;
}

const checkPairs = (args: readonly unknown[]): void => {
  if (args.length % 2 === 1) rejectRow("the last key has no value");
};

export const RECORDS: readonly ScalarFunction[] = [
  {
    names: ["tuple_cast", "tuple"],
    params: ["element:any..."],
    returns: NESTED,
    takesNull: true,
    call: (...elements: Value[]) => elements,
    summary: "A tuple, which is held and written as an array. Tuples compare element by element.",
    examples: [
      ["tuple_cast(1, 'a')", '[1,"a"]'],
      ["tuple_cast(9, 'b') < tuple_cast(10, 'a')", "true"],
    ],
  },
  {
    names: ["tuple_element"],
    params: ["tuple:any", "key:any"],
    returns: ANY,
    call: (tuple: Value, key: Value) => {
      const value = parsed(tuple);
      return element(isNumber(key) && isNested(value) ? [...value.values()] : value, key);
    },
    summary: "The element of a tuple or a record at a position from 1, or with a name.",
    examples: [
      ["tuple_element(tuple_cast(1, 'a'), 2)", '"a"'],
      ["tuple_element(named_record('a', 7, 'b', 8), 2)", "8"],
      ["tuple_element(named_record('a', 7, 'b', 8), 'a')", "7"],
    ],
  },
  {
    names: ["named_record"],
    params: ["name_and_value:any..."],
    returns: NESTED,
    takesNull: true,
    check: checkPairs,
    call: (...args: Value[]) => recordOf(args),
    summary: "A record from alternating names and values.",
    examples: [["named_record('a', 1, 'b', null)", '{"a":1,"b":null}']],
  },
  {
    names: ["map_cast", "map"],
    params: ["key_and_value:any..."],
    returns: NESTED,
    takesNull: true,
    check: checkPairs,
    call: (...args: Value[]) => recordOf(args.length === 2 && args.every(Array.isArray) ? zipped(args).flat() : args),
    summary: "A map from alternating keys and values, or from an array of each. Its keys become text.",
    examples: [
      ["map_cast('a', 1, 'b', 2)", '{"a":1,"b":2}'],
      ["map_cast([1, 2], [['x'], ['y']])", '{"1":["x"],"2":["y"]}'],
    ],
  },
  ...(["keys", "values"] as const).map(
    (part): ScalarFunction => ({
      names: [`map_${part}`],
      params: ["map:record"],
      returns: NESTED,
      call: (map: RecordValue) => [...map[part]()],
      summary: `The array of a map's ${part}.`,
      examples: [[`map_${part}(map_cast('a', 1))`, part === "keys" ? '["a"]' : "[1]"]],
    }),
  ),
  {
    names: ["map_contains"],
    params: ["map:record", "key:string"],
    returns: BOOL,
    call: (map: RecordValue, key: string) => map.has(key),
    summary: "Whether the map has exactly this key.",
    examples: [["map_contains(map_cast('a', null), 'a')", "true"]],
  },
  {
    names: ["array_element"],
    params: ["value:any", "key:any"],
    returns: ANY,
    call: (value: Value, key: Value) => element(parsed(value), key),
    summary: "Also written `value[key]`: an array's element, from 1 or back from -1, or a record's field.",
    examples: [["[10, 20, 30][-1]", "30"]],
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
];
