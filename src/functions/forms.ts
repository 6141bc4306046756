import type { ManualEntry } from "./definition.ts";

/** Functions that the planner turns into conditions or casts, so that only their manual entries are here. */
export const FORMS: readonly ManualEntry[] = [
  {
    names: ["if", "iif"],
    params: ["condition:bool", "then:any", "else:any"],
    summary: "Also written `condition ? then : else`. Only the chosen value is computed.",
    examples: [["if(1 > 2, cast('x' || 'y' as int), 5)", "5"]],
  },
  {
    names: ["multi_if"],
    params: ["condition:bool", "then:any", "more:any..."],
    summary: "`CASE` as a function: pairs of a condition and a value, then the value otherwise.",
    examples: [["multi_if(false, 'a', null, 'b', 'c')", '"c"']],
  },
  {
    names: ["coalesce", "if_null", "ifnull", "isnull"],
    params: ["value:any", "more:any..."],
    summary: "The first value that is not NULL.",
    examples: [["coalesce(null, 2, 3)", "2"]],
  },
  {
    names: ["null_if", "nullif"],
    params: ["value:any", "other:any"],
    summary: "NULL if the two are equal, else the first.",
    examples: [["nullif(0, 0)", "null"]],
  },
  {
    names: ["to_int", "to_int8", "to_int16", "to_int32", "to_int64", "to_uint8", "to_uint16", "to_uint32", "to_uint64"],
    params: ["value:any"],
    summary:
      "Casts, cutting off a fraction; `to_int` is 32 bits wide. With `_or_null` or `_or_zero` after its name, a cast does not reject the row.",
    examples: [
      ["to_int(-2.7)", "-2"],
      ["to_uint8_or_null(300)", "null"],
      ["to_int64_or_zero('x')", "0"],
    ],
  },
  {
    names: ["to_float", "to_float32", "to_float64"],
    params: ["value:any"],
    summary: "Casts; `to_float` is 32 bits wide.",
    examples: [["to_float('3.14159265358979')", "3.1415927"]],
  },
  {
    names: ["to_string", "to_bool"],
    params: ["value:any"],
    summary: "Casts.",
    examples: [["to_string(to_bool('true'))", '"true"']],
  },
  {
    names: ["to_date", "date", "to_datetime", "to_time", "to_timezone"],
    params: ["value:any", "zone:zone?"],
    summary:
      "Casts to a date, to whole seconds, to milliseconds, or to the same instant. The zone reads text without an offset, and stays with the result.",
    examples: [
      ["to_datetime('2026-03-01 09:00:00.5', 'Asia/Tokyo')", '"2026-03-01T00:00:00.000Z"'],
      ["to_date(1772323200)", '"2026-03-01"'],
      ["hour(to_timezone(to_time('2026-03-01T00:00:00Z'), 'Asia/Tokyo'))", "9"],
    ],
  },
  {
    names: ["to_decimal", "to_decimal32", "to_decimal64"],
    params: ["value:any", "scale:count"],
    summary: "Casts to a decimal of 9 digits, or 18 for `to_decimal64`, cutting off what is beyond the scale.",
    examples: [["to_decimal(1.239, 2)", "1.23"]],
  },
  {
    names: ["to_type_name"],
    params: ["value:any"],
    summary: "The name of the expression's type.",
    examples: [["to_type_name(to_float64(1))", '"float64"']],
  },
  {
    names: ["json_encode"],
    params: ["value:any", "more:any..."],
    summary: "The text of a JSON object with these columns, or with all of them for `*`.",
    examples: [["json_encode(1 + 1)", JSON.stringify('{"plus(1, 1)":2}')]],
  },
  {
    names: ["to_datetime64"],
    params: ["value:any", "digits:count", "zone:zone?"],
    summary: "Casts to a time with 0 to 6 fraction digits.",
    examples: [["to_datetime64('2026-03-01 00:00:00.1234567', 6)", '"2026-03-01T00:00:00.123456Z"']],
  },
];
