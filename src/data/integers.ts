import { rejectRow } from "./errors.ts";
import type { Numeric } from "./value.ts";

const LEAST = -(2n ** 63n);
const GREATEST = 2n ** 64n - 1n;

export const fits64Bits = (value: bigint): boolean => value >= LEAST && value <= GREATEST;

/** The `Numeric` form of an integer. Beyond 64 bits, it rejects the row. */
export function fromBigInt(value: bigint): Numeric {
  if (!fits64Bits(value)) rejectRow(`the integer ${value} does not fit in 64 bits`);
  const number = Number(value);
  return Number.isSafeInteger(number) ? number : value;
}

/** Cuts off a fraction, towards zero. */
export function truncated(value: Numeric): Numeric {
  if (typeof value === "bigint") return value;
  const cut = Math.trunc(value) + 0;
  if (Number.isSafeInteger(cut)) return cut;
  return Number.isFinite(cut) ? fromBigInt(BigInt(cut)) : rejectRow(`${value} is not an integer`);
}

export const whole = (value: Numeric, subject: string): Numeric =>
  typeof value === "bigint" || Number.isInteger(value)
    ? truncated(value)
    : rejectRow(`${subject} is ${value}, which is not an integer`);

/** `**` is a call into the runtime. */
const POWERS_OF_TWO = Float64Array.from({ length: 65 }, (_, power) => 2 ** power);

export function checkedWidth(value: Numeric, bits: number, signed: boolean): Numeric {
  const bound = POWERS_OF_TWO[signed ? bits - 1 : bits];
  if (value >= bound || value < (signed ? -bound : 0))
    rejectRow(`${value} does not fit in ${signed ? "" : "u"}int${bits}`);
  return value;
}

export type IntegerOperator = "+" | "-" | "*" | "%";

/** The slow path of arithmetic, for operands or results that a double cannot hold exactly. */
export function exactArithmetic(operator: IntegerOperator, a: Numeric, b: Numeric, isFloat: boolean): Numeric {
  if (isFloat) return apply(operator, Number(a), Number(b));
  if (operator === "%" && b === 0) rejectRow("division by zero");
  return fromBigInt(apply(operator, BigInt(a), BigInt(b)));
}

function apply<T extends Numeric>(operator: IntegerOperator, left: T, right: T): T {
  // The operators take two numbers or two bigints alike, which the type system cannot say.
  const [a, b] = [left as number, right as number];
  return (operator === "+" ? a + b : operator === "-" ? a - b : operator === "*" ? a * b : a % b) as T;
}
