import { rejectRow } from "../data/errors.ts";
import { fits64Bits, fromBigInt, truncated } from "../data/integers.ts";
import { BOOL, FLOAT, INT, NUMBER } from "../data/types.ts";
import type { Numeric } from "../data/value.ts";
import type { Dialect } from "../sql/ast.ts";
import type { ScalarFunction } from "./definition.ts";

/** Rounds a magnitude; `odd` is whether its whole part is. */
type HalfRule = (odd: boolean) => boolean;

function round(x: Numeric, digits: number, halfGoesUp: HalfRule): Numeric {
  if (typeof x === "bigint") {
    if (digits >= 0) return x;
    const step = 10n ** BigInt(Math.min(-digits, 30));
    const size = x < 0n ? -x : x;
    const twice = 2n * (size % step);
    const up = twice > step || (twice === step && halfGoesUp((size / step) % 2n === 1n));
    return fromBigInt((x < 0n ? -step : step) * (size / step + (up ? 1n : 0n)));
  }
  const scale = 10 ** Math.min(Math.abs(digits), 308);
  const size = digits < 0 ? Math.abs(x) / scale : Math.abs(x) * scale;
  if (!(size < 2 ** 52)) return x;
  const whole = Math.floor(size);
  const rounded = size - whole > 0.5 || (size - whole === 0.5 && halfGoesUp(whole % 2 === 1)) ? whole + 1 : whole;
  return Math.sign(x) * (digits < 0 ? rounded * scale : rounded / scale) + 0;
}

const rounding = (dialect: Dialect, rule: HalfRule, halves: string, result: string): ScalarFunction => ({
  names: ["round"],
  dialect,
  params: ["x:number", "digits:count?"],
  returns: "first",
  call: (x: Numeric, digits = 0) => round(x, digits, rule),
  summary: `Rounds to a number of digits, which may be negative. Halves go ${halves}.`,
  examples: [
    ["round(2.5)", result],
    ["round(1234.567, -2)", "1200"],
    ["round(9007199254740993, -1)", "9007199254740990"],
  ],
});

function cutTo(x: Numeric, digits: number, cut: (x: number) => number): Numeric {
  const nearest = round(x, digits, () => true);
  if (nearest === x || nearest < x === cut(x < 0 ? -0.5 : 0.5) < (x < 0 ? -0.5 : 0.5)) return nearest;
  const sign = nearest < x ? 1 : -1;
  if (typeof nearest === "bigint") return fromBigInt(nearest + BigInt(sign) * 10n ** BigInt(-digits));
  return round(nearest + sign * 10 ** -digits, digits, () => true);
}

const wholeBy = (names: string[], cut: (x: number) => number, summary: string, result: string): ScalarFunction => ({
  names,
  params: ["x:number", "digits:count?"],
  returns: "first",
  call: (x: Numeric, digits = 0) => (digits !== 0 ? cutTo(x, digits, cut) : typeof x === "bigint" ? x : cut(x) + 0),
  summary,
  examples: [
    [`${names[0]}(-2.5)`, result],
    [`${names[0]}(-0.25, 1)`, String(Number(result) / 10)],
  ],
});

const ofFloat = (
  names: string,
  call: (x: number) => number,
  summary: string,
  x: number,
  result: string,
): ScalarFunction => ({
  names: names.split(" "),
  params: ["x:float"],
  returns: FLOAT,
  call,
  summary,
  examples: [[`${names.split(" ")[0]}(${x})`, result]],
});

function exactPower(x: Numeric, y: number): Numeric {
  const rough = Number(x) ** y;
  const isWhole = (typeof x === "bigint" || Number.isSafeInteger(x)) && Number.isInteger(y) && y >= 0;
  if (!isWhole || !(Math.abs(rough) > 2 ** 32 && Math.abs(rough) <= 2 ** 64)) return rough;
  const exact = BigInt(x) ** BigInt(y);
  return fits64Bits(exact) ? fromBigInt(exact) : rough;
}

const isInt32 = (x: Numeric): x is number => typeof x === "number" && (x | 0) === x;

const bitwise = (
  name: string,
  symbol: string,
  apply: (a: number, b: number) => number,
  result: string,
): ScalarFunction => ({
  names: [name],
  params: ["a:int", "b:int"],
  returns: INT,
  // The operator takes two bigints as well as two numbers.
  call: (a: Numeric, b: Numeric) =>
    isInt32(a) && isInt32(b) ? apply(a, b) : fromBigInt(apply(BigInt(a) as never, BigInt(b) as never) as never),
  summary: `Also written \`a ${symbol} b\`.`,
  examples: [
    [`12 ${symbol} 10`, result],
    [`${name}(4294967308, 4294967306) % 16`, result],
  ],
});

export const MATH: readonly ScalarFunction[] = [
  {
    names: ["abs"],
    params: ["x:number"],
    returns: "first",
    call: (x: Numeric) => (x < 0 ? -x : x),
    summary: "The absolute value.",
    examples: [["abs(-9007199254740993)", "9007199254740993"]],
  },
  {
    names: ["sign"],
    params: ["x:float"],
    returns: INT,
    call: (x: number) => (x < 0 ? -1 : x > 0 ? 1 : 0),
    summary: "-1, 0 or 1.",
    examples: [["sign(-0.5)", "-1"]],
  },
  rounding("timeplus", (odd) => odd, "to the even digit in a float, and otherwise away from zero", "2"),
  rounding("asa", () => true, "away from zero", "3"),
  wholeBy(["floor"], Math.floor, "Rounds down.", "-3"),
  wholeBy(["ceil", "ceiling"], Math.ceil, "Rounds up.", "-2"),
  wholeBy(["trunc", "truncate"], Math.trunc, "Rounds towards zero.", "-2"),
  {
    names: ["int_div"],
    params: ["a:number", "b:number"],
    returns: INT,
    call: (a: Numeric, b: Numeric) => {
      if (b === 0) rejectRow("division by zero");
      if (typeof a === "number" && typeof b === "number") return truncated((a - (a % b)) / b);
      return [a, b].every((x) => x === truncated(x))
        ? fromBigInt(BigInt(a) / BigInt(b))
        : truncated(Number(a) / Number(b));
    },
    summary: "Division that rounds towards zero.",
    examples: [
      ["int_div(-7, 2)", "-3"],
      ["int_div(18014398509481987, 2)", "9007199254740993"],
    ],
  },
  {
    names: ["pow", "power"],
    dialect: "timeplus",
    params: ["x:float", "y:float"],
    returns: FLOAT,
    call: Math.pow,
    summary: "`x` to the power `y`.",
    examples: [["pow(2, 10)", "1024"]],
  },
  {
    names: ["power", "pow"],
    dialect: "asa",
    params: ["x:number", "y:float"],
    returns: NUMBER,
    call: exactPower,
    summary: "`x` to the power `y`. A whole power of a whole number is an exact integer if it fits in 64 bits.",
    examples: [
      ["power(3, 39)", "4052555153018976267"],
      ["power(2.5, 2)", "6.25"],
    ],
  },
  ofFloat("sqrt", Math.sqrt, "The square root.", 9, "3"),
  ofFloat("cbrt", Math.cbrt, "The cube root.", 27, "3"),
  ofFloat("square", (x) => x * x, "`x` times itself.", 3, "9"),
  ofFloat("exp", Math.exp, "e to the power `x`.", 0, "1"),
  ofFloat("exp2", (x) => 2 ** x, "2 to the power `x`.", 3, "8"),
  ofFloat("exp10", (x) => Number(`1e${x}`) || 10 ** x, "10 to the power `x`.", -5, "0.00001"),
  ofFloat("log ln", Math.log, "The natural logarithm.", 1, "0"),
  ofFloat("log2", Math.log2, "The logarithm to base 2.", 8, "3"),
  ofFloat("log10", Math.log10, "The logarithm to base 10.", 1000, "3"),
  ofFloat("sin", Math.sin, "The sine of radians.", 0, "0"),
  ofFloat("cos", Math.cos, "The cosine of radians.", 0, "1"),
  ofFloat("tan", Math.tan, "The tangent of radians.", 0, "0"),
  ofFloat("asin", Math.asin, "The inverse sine.", 0, "0"),
  ofFloat("acos", Math.acos, "The inverse cosine.", 1, "0"),
  ofFloat("atan", Math.atan, "The inverse tangent.", 0, "0"),
  ofFloat("sinh", Math.sinh, "The hyperbolic sine.", 0, "0"),
  ofFloat("cosh", Math.cosh, "The hyperbolic cosine.", 0, "1"),
  ofFloat("tanh", Math.tanh, "The hyperbolic tangent.", 0, "0"),
  ofFloat("asinh", Math.asinh, "The inverse hyperbolic sine.", 0, "0"),
  ofFloat("acosh", Math.acosh, "The inverse hyperbolic cosine.", 1, "0"),
  ofFloat("atanh", Math.atanh, "The inverse hyperbolic tangent.", 0, "0"),
  ofFloat("degrees", (x) => (x * 180) / Math.PI, "Radians as degrees.", Math.PI, "180"),
  ofFloat("radians", (x) => (x * Math.PI) / 180, "Degrees as radians.", 180, String(Math.PI)),
  {
    names: ["atan2"],
    params: ["y:float", "x:float"],
    returns: FLOAT,
    call: Math.atan2,
    summary: "The angle of a point, in radians.",
    examples: [["atan2(0, 1)", "0"]],
  },
  {
    names: ["pi"],
    params: [],
    returns: FLOAT,
    call: () => Math.PI,
    summary: "π.",
    examples: [["round(pi(), 2)", "3.14"]],
  },
  {
    names: ["e"],
    params: [],
    returns: FLOAT,
    call: () => Math.E,
    summary: "The base of the natural logarithm.",
    examples: [["round(e(), 2)", "2.72"]],
  },
  {
    names: ["is_nan"],
    params: ["x:float"],
    returns: BOOL,
    call: Number.isNaN,
    summary: "Whether `x` is not a number.",
    examples: [["is_nan(0 / 0)", "true"]],
  },
  {
    names: ["is_finite"],
    params: ["x:float"],
    returns: BOOL,
    call: Number.isFinite,
    summary: "Whether `x` is neither infinite nor NaN.",
    examples: [["is_finite(1 / 0)", "false"]],
  },
  {
    names: ["is_infinite"],
    params: ["x:float"],
    returns: BOOL,
    call: (x: number) => Math.abs(x) === Infinity,
    summary: "Whether `x` is infinite.",
    examples: [["is_infinite(-1 / 0)", "true"]],
  },
  {
    names: ["if_not_finite"],
    params: ["x:float", "other:float"],
    returns: FLOAT,
    takesNull: true,
    givesNull: true,
    call: (x: number | null, other: number | null) => (x === null || Number.isFinite(x) ? x : other),
    summary: "`x`, or `other`, which may be NULL, if `x` is infinite or NaN.",
    examples: [["if_not_finite(1 / 0, 42)", "42"]],
  },
  bitwise("bit_and", "&", (a, b) => a & b, "8"),
  bitwise("bit_or", "|", (a, b) => a | b, "14"),
  bitwise("bit_xor", "^", (a, b) => a ^ b, "6"),
  {
    names: ["bit_not"],
    params: ["a:int"],
    returns: INT,
    call: (a: Numeric) => fromBigInt(~BigInt(a)),
    summary: "Also written `~a`.",
    examples: [["~5", "-6"]],
  },
];
