import { fromBigInt } from "../data/integers.ts";
import { type DataType, FLOAT, INT, STRING } from "../data/types.ts";
import { checkLength } from "./bounds.ts";
import type { Param, ScalarFunction } from "./definition.ts";
import { crypto } from "./encodings.ts";

const random32 = (): number => Math.floor(Math.random() * 2 ** 32);

function printable(length: number): string {
  checkLength(length);
  const bytes = Buffer.allocUnsafe(Math.max(0, length || 0));
  for (let i = 0; i < length; i++) bytes[i] = 32 + Math.random() * 95;
  return bytes.toString("latin1");
}

/** The last argument is ignored, and only tells calls apart. */
const random = (
  name: string,
  params: Param[],
  returns: DataType,
  call: ScalarFunction["call"],
  summary: string,
  ...truths: string[]
): ScalarFunction => ({
  names: [name],
  params: [...params, "tag:any?"],
  returns,
  isVolatile: true,
  call,
  summary,
  examples: truths.map((truth) => [truth, "true"]),
});

export const RANDOM: readonly ScalarFunction[] = [
  random(
    "rand",
    [],
    INT,
    random32,
    "An integer from 0 to 2^32 − 1. Here and below, identical calls in one row share a value, and a `tag` tells them apart.",
    "rand() between 0 and 4294967295",
  ),
  random(
    "rand64",
    [],
    INT,
    () => fromBigInt((BigInt(random32()) << 32n) | BigInt(random32())),
    "An integer from 0 to 2^64 − 1.",
    "rand64() >= 0",
  ),
  random(
    "rand_uniform",
    ["min:float", "max:float"],
    FLOAT,
    (min: number, max: number) => min + Math.random() * (max - min),
    "A float spread evenly between two bounds.",
    "rand_uniform(5, 6) between 5 and 6",
  ),
  random(
    "rand_normal",
    ["mean:float", "deviation:float"],
    FLOAT,
    (mean: number, deviation: number) =>
      mean + deviation * Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random()),
    "A float from a normal distribution.",
    "rand_normal(100, 1) between 90 and 110",
  ),
  random(
    "random_printable_ascii",
    ["length:count"],
    STRING,
    printable,
    "Text of ASCII characters from the space to `~`.",
    "match(random_printable_ascii(8), '^[ -~]{8}$')",
  ),
  random("uuid", [], STRING, () => crypto().randomUUID(), "A version 4 UUID.", "uuid(1) != uuid(2)"),
];
