/**
 * Chooses the Parquet type of an output column.
 *
 * Invariant: the type holds every value that was observed, exactly. It is the plan's type if that does,
 * else the first of the usual ones that does, and JSON holds anything.
 */

import type { SchemaElement } from "hyparquet-writer";
import { DAY } from "../data/calendar.ts";
import type { Column } from "../data/column.ts";
import { Heap } from "../data/heap.ts";
import { BIG_TAG, BOOL_TAG, DATE_TAG, FLOAT_TAG, INT_TAG, NULL_TAG, TEXT_TAG, TIME_TAG } from "../data/tags.ts";
import type { DataType } from "../data/types.ts";
import { writeJsonCell } from "./json-encoder.ts";

/** What a column has had: a bit for each tag, and these. */
const [NEGATIVE, ABOVE_INT64] = [1 << 10, 1 << 11];
const INTEGERS = (1 << INT_TAG) | (1 << BIG_TAG);
const DOUBLES = (1 << INT_TAG) | (1 << FLOAT_TAG) | NEGATIVE;

export interface ParquetType {
  readonly element: Omit<SchemaElement, "name">;
  /** The bits of what it can hold. */
  readonly holds: number;
  /** Set if it holds only some numbers. */
  readonly fits?: (number: number) => boolean;
  /** A cell that is not NULL, as the library takes it. */
  stored(column: Column, row: number): unknown;
}

const asNumber = ({ numbers }: Column, row: number): number => numbers[row];
const asBigInt = (column: Column, row: number): bigint =>
  BigInt(column.tags[row] === BIG_TAG ? column.text(row) : column.numbers[row]);

const rangeOf = (integer: bigint): number => (integer < 0n ? NEGATIVE : integer >= 2n ** 63n ? ABOVE_INT64 : 0);

function asMicroseconds({ numbers }: Column, row: number): bigint {
  const ms = Math.floor(numbers[row]);
  return BigInt(ms) * 1000n + BigInt(Math.round((numbers[row] - ms) * 1000));
}

const spare = new Heap();

function asJson(column: Column, row: number): Uint8Array {
  // JSON has no NaN or infinity, and null would lose them.
  if (column.tags[row] === FLOAT_TAG && !Number.isFinite(column.numbers[row]))
    spare.appendText(`"${column.numbers[row]}"`);
  else writeJsonCell(spare, column, row);
  const bytes = Buffer.from(spare.bytes.subarray(0, spare.used));
  spare.used = 0;
  return bytes;
}

function integerType(bits: number, isSigned: boolean): ParquetType {
  // The library writes the logical type of an integer in a form that DuckDB refuses. The converted one says as much.
  const element = {
    type: bits === 64 ? "INT64" : "INT32",
    converted_type: `${isSigned ? "" : "U"}INT_${bits}`,
  } as ParquetType["element"];
  if (bits === 64) return { element, holds: INTEGERS | (isSigned ? NEGATIVE : ABOVE_INT64), stored: asBigInt };
  const [least, bound] = isSigned ? [-(2 ** (bits - 1)), 2 ** (bits - 1)] : [0, 2 ** bits];
  const fits = (number: number) => number >= least && number < bound;
  return { element, holds: (1 << INT_TAG) | NEGATIVE, fits, stored: asNumber };
}

const decimalElement = (precision: number, scale: number): ParquetType["element"] => ({
  ...(precision <= 18 ? { type: "INT64" } : { type: "FIXED_LEN_BYTE_ARRAY", type_length: 16 }),
  converted_type: "DECIMAL",
  logical_type: { type: "DECIMAL", precision, scale },
  precision,
  scale,
});

function decimalType(digits: number, scale: number): ParquetType {
  /** From the shortest digits that read back as the number, as a product of doubles would add digits of its own. */
  const unscaled = (number: number): string | undefined => {
    const [mantissa, exponent] = number.toExponential().split("e");
    const zeros = Number(exponent) + scale - (mantissa.split(".")[1]?.length ?? 0);
    return zeros >= 0 ? mantissa.replace(".", "") + "0".repeat(zeros) : undefined;
  };
  return {
    element: decimalElement(digits, scale),
    holds: DOUBLES,
    fits: (number) => Math.abs(number) < 10 ** (digits - scale) && unscaled(number) !== undefined,
    stored: ({ numbers }, row) => BigInt(unscaled(numbers[row]) as string),
  };
}

const TYPES = {
  string: {
    element: { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } },
    holds: 1 << TEXT_TAG,
    stored: (column, row) => column.text(row),
  },
  bool: { element: { type: "BOOLEAN" }, holds: 1 << BOOL_TAG, stored: ({ numbers }, row) => numbers[row] !== 0 },
  int64: integerType(64, true),
  uint64: integerType(64, false),
  eitherInt64: { element: decimalElement(20, 0), holds: INTEGERS | NEGATIVE | ABOVE_INT64, stored: asBigInt },
  double: { element: { type: "DOUBLE" }, holds: DOUBLES, stored: asNumber },
  time: {
    element: {
      type: "INT64",
      converted_type: "TIMESTAMP_MICROS",
      logical_type: { type: "TIMESTAMP", isAdjustedToUTC: true, unit: "MICROS" },
    },
    holds: 1 << TIME_TAG,
    stored: asMicroseconds,
  },
  date: {
    element: { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } },
    holds: 1 << DATE_TAG,
    stored: ({ numbers }, row) => Math.floor(numbers[row] / DAY),
  },
  // Without a converted type, the library takes the bytes as they are. With one, it would round large integers.
  json: { element: { type: "BYTE_ARRAY", logical_type: { type: "JSON" } }, holds: -1, stored: asJson },
} satisfies Record<string, ParquetType>;

const FLOAT32: ParquetType = {
  element: { type: "FLOAT" },
  holds: DOUBLES,
  fits: (number) => Object.is(Math.fround(number), number),
  stored: asNumber,
};

function plannedType({ kind, bits = 64, signed = true, digits, scale = 0 }: DataType): ParquetType {
  switch (kind) {
    case "int":
      return integerType(bits, signed);
    case "float":
      if (digits !== undefined) return decimalType(digits, scale);
      return bits === 32 ? FLOAT32 : TYPES.double;
    case "number":
      return TYPES.int64;
    case "nested":
      return TYPES.json;
    case "any":
    case "null":
      return TYPES.string;
    default:
      return TYPES[kind];
  }
}

export class TypeChooser {
  /** Undefined once a number has not fitted it. Queries that share an output need not agree on a type. */
  private planned: ParquetType | undefined;
  private seen = 0;

  constructor(type: DataType) {
    this.planned = plannedType(type);
  }

  observe(column: Column, rowCount: number): void {
    const { tags, numbers } = column;
    let { seen } = this;
    for (let row = 0; row < rowCount; row++) {
      const tag = tags[row];
      if (tag === NULL_TAG) continue;
      seen |= 1 << tag;
      if (tag === INT_TAG && numbers[row] < 0) seen |= NEGATIVE;
      if (tag === BIG_TAG) seen |= rangeOf(asBigInt(column, row));
      if (tag <= FLOAT_TAG && this.planned?.fits?.(numbers[row]) === false) this.planned = undefined;
    }
    this.seen = seen;
  }

  get chosen(): ParquetType {
    return [this.planned, ...Object.values(TYPES)].find(
      (type) => type && (this.seen & ~type.holds) === 0,
    ) as ParquetType;
  }
}
