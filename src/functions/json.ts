import { parseJson } from "../data/cells.ts";
import { boolIfAny, jsonText, numberIfAny, shown, toNested, toText } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { truncated } from "../data/integers.ts";
import { ANY, BOOL, type DataType, FLOAT, INT, NESTED, STRING } from "../data/types.ts";
import type { Numeric, Value } from "../data/value.ts";
import { UTC } from "../data/zone.ts";
import { cached } from "./cached.ts";
import type { ScalarFunction } from "./definition.ts";
import { child, isJson, lookUp } from "./json-lookup.ts";

export const parsed = (json: Value): Value => (typeof json === "string" ? (parseJson(json) ?? null) : json);

const textOf = (value: Value): string | null =>
  value === null || typeof value === "string" ? value : toText(value, UTC);

/** The step of a path that takes every element of an array. */
const EVERY = "*";

/** All that a path leads to; undefined if it does not get as far as its first array. */
function matches(json: Value, steps: readonly Value[]): Value[] | undefined {
  const fork = steps.indexOf(EVERY);
  const start = lookUp(json, fork < 0 ? steps : steps.slice(0, fork));
  if (fork < 0) return start === undefined ? undefined : [start];
  if (!Array.isArray(start)) return undefined;
  let values = start;
  for (const step of steps.slice(fork + 1)) {
    values =
      step === EVERY
        ? values.filter((value) => Array.isArray(value)).flat()
        : values.map((value) => child(value, step)).filter((value) => value !== undefined);
  }
  return values;
}

const PATH_STEP = /\.([^.[\]"'*\s]+)|\."([^"]*)"|\[(?:"([^"]*)"|'([^']*)'|(\d+)|\*)\]/gy;

const stepsOf = cached((path): Value[] => {
  const steps = [...path.slice(1).matchAll(PATH_STEP)];
  if (`$${steps.map(([step]) => step).join("")}` !== path)
    rejectRow(`${shown(path)} is not a JSON path, which is written as in '$.a[0].b[*]'`);
  return steps.map(([, bare, quoted, double, single, index]) =>
    index === undefined ? (bare ?? quoted ?? double ?? single ?? EVERY) : Number(index) + 1,
  );
});

const byPath = (
  name: string,
  finish: (values: Value[]) => string | null,
  summary: string,
  [path, result]: [string, string],
): ScalarFunction => ({
  names: [name],
  params: ["json:any", "path:string"],
  returns: STRING,
  givesNull: true,
  check: ([, given]) => typeof given === "string" && stepsOf(given),
  call: (json: Value, given: string) => {
    const values = matches(json, stepsOf(given));
    return values?.length ? finish(values) : null;
  },
  summary,
  examples: [[`${name}('{"a":[{"b":1},{"b":2}]}', '${path}')`, result]],
});

const byKeys = (
  name: string,
  returns: DataType,
  finish: (value: Value | undefined) => unknown,
  summary: string,
  [json, result]: [string, string],
): ScalarFunction => ({
  names: [name],
  params: ["json:any", "key:any..."],
  returns,
  givesNull: true,
  call: (json: Value, ...keys: Value[]) => finish(lookUp(json, keys)) ?? null,
  summary,
  examples: [[`${name}('{"a":[${json}]}', 'a', 1)`, result]],
});

const extraction = (suffix: string, returns: DataType, convert: (value: Value) => unknown, json: string) =>
  byKeys(
    `json_extract_${suffix}`,
    returns,
    (value) => convert(value ?? null),
    "Follows exact keys, and positions from 1, into JSON text or a record. NULL if nothing of the type is there.",
    [json, json],
  );

const ifNumber = (convert: (number: Numeric) => Numeric) => (value: Value) => {
  const number = numberIfAny(value);
  return number === undefined ? null : convert(number);
};

const eachElement = (convert: (value: Value) => Value) => (value: Value | undefined) =>
  Array.isArray(value) ? value.map(convert) : [];

function patched(target: Value, patch: Value): Value {
  if (!(patch instanceof Map)) return patch;
  const result = new Map(target instanceof Map ? target : []);
  for (const [key, value] of patch) {
    if (value === null) result.delete(key);
    else result.set(key, patched(result.get(key) ?? null, value));
  }
  return result;
}

export const JSON_FUNCTIONS: readonly ScalarFunction[] = [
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
  {
    names: ["is_valid_json"],
    params: ["text:string"],
    returns: BOOL,
    call: isJson,
    summary: "Whether the text is JSON.",
    examples: [["is_valid_json('[1,]')", "false"]],
  },
  {
    names: ["json_path"],
    params: ["json:any", "step:any..."],
    returns: ANY,
    call: (json: Value, ...steps: Value[]) =>
      steps.includes(EVERY) ? (matches(json, steps)?.map(textOf) ?? null) : textOf(lookUp(json, steps) ?? null),
    summary:
      "Also written `json:a.b[1]`. The value as text, with positions from 1; NULL if it is absent. The step `*` gives an array of texts.",
    examples: [
      [`json_path('{"a":{"b":[7]}}', 'a', 'b', 1)`, '"7"'],
      [`json_path('{"a":[{"b":"x"},{"b":2}]}', 'a', '*', 'b')`, '["x","2"]'],
      ["json_path(map_cast('a', 1), 'b')", "null"],
    ],
  },
  extraction("string", STRING, textOf, '"x"'),
  extraction("int", INT, ifNumber(truncated), "7"),
  extraction("float", FLOAT, ifNumber(Number), "1.5"),
  extraction("bool", BOOL, boolIfAny, "true"),
  byKeys(
    "json_extract_raw",
    STRING,
    (value) => (value === undefined ? null : jsonText(value)),
    "The value there, as JSON text without spaces.",
    ["[1, null]", '"[1,null]"'],
  ),
  byKeys(
    "json_extract_array",
    NESTED,
    eachElement(textOf),
    "The elements of the array there as text, strings without their quotes; empty if there is no array.",
    ['[1, "x"]', '["1","x"]'],
  ),
  byKeys("json_extract_array_raw", NESTED, eachElement(jsonText), "The same, but strings keep their quotes.", [
    '[1, "x"]',
    '["1","\\"x\\""]',
  ]),
  byKeys(
    "json_extract_keys",
    NESTED,
    (value) => (value instanceof Map ? [...value.keys()] : []),
    "The keys of the record there; empty if there is none.",
    ['{"b":1}', '["b"]'],
  ),
  byKeys("json_has", BOOL, (value) => value !== undefined, "Whether anything is there, even a null.", ["null", "true"]),
  byKeys(
    "json_array_length",
    INT,
    (value) => (Array.isArray(value) ? value.length : null),
    "The length of the array there; NULL if there is none.",
    ["[3, 4]", "2"],
  ),
  byPath(
    "json_value",
    ([first]) => textOf(first),
    'The first match of a path, as text. Its steps are `.key`, `["key"]`, `[*]` and positions from 0.',
    ["$.a[1].b", '"2"'],
  ),
  byPath(
    "json_query",
    (values) => `[${values.map(jsonText).join(", ")}]`,
    "All matches of a path, as the text of a JSON array; NULL if there is none.",
    ["$.a[*].b", '"[1, 2]"'],
  ),
  {
    names: ["json_merge_patch"],
    params: ["json:any", "patch:any..."],
    returns: STRING,
    call: (...documents: Value[]) => jsonText(documents.map((json) => toNested(json, "record")).reduce(patched)),
    summary: "Merges records as RFC 7386 does: a later field wins, and a null removes one.",
    examples: [[`json_merge_patch('{"a":1,"b":[2]}', '{"a":null,"b":[3]}')`, '"{\\"b\\":[3]}"']],
  },
  {
    names: ["to_json_string", "to_json"],
    params: ["value:any"],
    returns: STRING,
    call: jsonText,
    summary: "A value as JSON text.",
    examples: [["to_json_string([1, 2])", '"[1,2]"']],
  },
];
