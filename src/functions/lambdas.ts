/** Array functions that take a lambda, which has one parameter for each array. */

import { orderValues } from "../data/compare.ts";
import { toBool, toNumber } from "../data/convert.ts";
import { ANY, BOOL, type DataType, FLOAT, INT, NESTED, NUMBER } from "../data/types.ts";
import type { Numeric, Value } from "../data/value.ts";
import { combined, runningTotals, withoutNulls, zipped } from "./arrays.ts";
import { Tally } from "./bounds.ts";
import type { ScalarFunction } from "./definition.ts";

type Lambda = (...values: Value[]) => Value;

/** Gets the lambda's results and the first array. Without a lambda, the two are the same. */
type Finish = (results: Value[], array: Value[]) => Value;

function mapped(lambda: Lambda, arrays: readonly Value[][]): Value[] {
  const tally = new Tally();
  return arrays.length === 1
    ? arrays[0].map((element) => tally.add(lambda(element)))
    : zipped(arrays).map((elements) => tally.add(lambda(...elements)));
}

const withLambda = (
  name: string,
  returns: DataType,
  finish: Finish,
  summary: string,
  [args, result]: [string, string],
): ScalarFunction => ({
  names: [name],
  params: ["f:lambda", "array:array", "more:array..."],
  returns,
  givesNull: returns === FLOAT,
  call: (lambda: Lambda, ...arrays: Value[][]) => finish(mapped(lambda, arrays), arrays[0]),
  summary,
  examples: [[`${name}(${args})`, result]],
});

const SAMPLE = "[3, null, 0, 6]";

/** The entries without and with a lambda. Their examples run on `SAMPLE`. */
function eitherWay(
  name: string,
  returns: DataType,
  finish: Finish,
  summary: string,
  plainResult: string,
  [lambda, result]: [string, string],
): ScalarFunction[] {
  const entry = withLambda(name, returns, finish, "The same, going by what `f` gives for each element.", [
    `${lambda}, ${SAMPLE}`,
    result,
  ]);
  const call = (array: Value[]) => finish(array, array);
  return [{ ...entry, params: ["array:array"], call, summary, examples: [[`${name}(${SAMPLE})`, plainResult]] }, entry];
}

const holds = (value: Value): boolean => value !== null && toBool(value);

const numbersIn = (values: Value[]): Numeric[] => withoutNulls(values).map((value) => toNumber(value));

const total = (values: Value[]): Numeric => numbersIn(values).reduce((sum, x) => combined("+", sum, x), 0);

function mean(values: Value[]): number | null {
  const numbers = numbersIn(values);
  return numbers.length === 0 ? null : numbers.reduce((sum: number, x) => sum + Number(x), 0) / numbers.length;
}

/** The least value that is not NULL if `sign` is -1, and the greatest if it is 1. */
export const extremeOf = (values: readonly Value[], sign: number): Value =>
  values.reduce(
    (best, value) => (best === null || (value !== null && sign * orderValues(value, best) > 0) ? value : best),
    null,
  );

const sorted =
  (sign: number): Finish =>
  (keys, array) =>
    [...keys.keys()]
      .sort((a, b) => (keys[a] === null || keys[b] === null ? 1 : sign) * orderValues(keys[a], keys[b]))
      .map((i) => array[i]);

export const LAMBDAS: readonly ScalarFunction[] = [
  withLambda(
    "array_map",
    NESTED,
    (results) => results,
    "What `f` gives for each element. Here and below, `f` has a parameter for each of the arrays, which have one length.",
    ["(x, y) -> x * y, [1, 2], [10, 20]", "[10,40]"],
  ),
  withLambda(
    "array_filter",
    NESTED,
    (results, array) => array.filter((_, i) => holds(results[i])),
    "The elements for which `f` is true.",
    [`x -> x > 0, ${SAMPLE}`, "[3,6]"],
  ),
  {
    names: ["array_fold"],
    params: ["f:lambda", "array:array", "start:any"],
    returns: ANY,
    call: (lambda: Lambda, array: Value[], start: Value) =>
      new Tally().add(array.reduce((result, element) => lambda(result, element), start)),
    summary: "Calls `f` with the result so far and each element in turn.",
    examples: [["array_fold((acc, x) -> acc * 10 + x, [1, 2, 3], 0)", "123"]],
  },
  ...eitherWay("array_sum", NUMBER, total, "The total; 0 if there is nothing to add.", "9", ["x -> x / 2", "4.5"]),
  ...eitherWay("array_avg", FLOAT, mean, "The mean.", "3", ["x -> x + 1", "4"]),
  ...eitherWay("array_min", ANY, (values) => extremeOf(values, -1), "The least element.", "0", ["x -> -x", "-6"]),
  ...eitherWay("array_max", ANY, (values) => extremeOf(values, 1), "The greatest element.", "6", ["x -> x % 4", "3"]),
  ...eitherWay("array_cum_sum", NESTED, runningTotals, "The running totals.", "[3,3,3,9]", ["x -> 1", "[1,2,3,4]"]),
  ...eitherWay("array_sort", NESTED, sorted(1), "Sorts rising, NULL last.", "[0,3,6,null]", [
    "x -> -x",
    "[6,3,0,null]",
  ]),
  ...eitherWay("array_reverse_sort", NESTED, sorted(-1), "Sorts falling, NULL last.", "[6,3,0,null]", [
    "x -> -x",
    "[0,3,6,null]",
  ]),
  ...eitherWay(
    "array_count",
    INT,
    (values) => values.filter(holds).length,
    "How many elements are true, or numbers other than 0.",
    "2",
    ["x -> x > 5", "1"],
  ),
  ...eitherWay("array_exists", BOOL, (values) => values.some(holds), "Whether any element is true.", "true", [
    "x -> x > 6",
    "false",
  ]),
  ...eitherWay(
    "array_all",
    BOOL,
    (values) => withoutNulls(values).every(holds),
    "Whether every element that is not NULL is true.",
    "false",
    ["x -> x >= 0", "true"],
  ),
  ...(["first", "last"] as const).flatMap((end): ScalarFunction[] => [
    {
      names: [`array_${end}`],
      params: ["array:array"],
      returns: ANY,
      call: (array: Value[]) => withoutNulls(array).at(end === "first" ? 0 : -1) ?? null,
      summary: `The ${end} element that is not NULL.`,
      examples: [[`array_${end}(${SAMPLE})`, end === "first" ? "3" : "6"]],
    },
    withLambda(
      `array_${end}`,
      ANY,
      (results, array) => array[end === "first" ? results.findIndex(holds) : results.findLastIndex(holds)] ?? null,
      `The ${end} element for which \`f\` is true; NULL if there is none.`,
      [`x -> x < 5, ${SAMPLE}`, end === "first" ? "3" : "0"],
    ),
  ]),
];
