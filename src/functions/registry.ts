import type { Dialect } from "../sql/ast.ts";
import { ARRAYS } from "./arrays.ts";
import type { AggregateFunction, ManualEntry, ScalarFunction } from "./definition.ts";
import { ENCODINGS } from "./encodings.ts";
import { FORMATTING } from "./formatting.ts";
import { FORMS } from "./forms.ts";
import { GEO } from "./geo.ts";
import { JSON_FUNCTIONS } from "./json.ts";
import { LAMBDAS } from "./lambdas.ts";
import { MATH } from "./math.ts";
import { NETWORK } from "./network.ts";
import { NUMERIC_AGGREGATES } from "./numeric-aggregates.ts";
import { PATTERNS } from "./patterns.ts";
import { RANDOM } from "./random.ts";
import { RANKING_AGGREGATES } from "./ranking-aggregates.ts";
import { RECORDS } from "./records.ts";
import { SERIES_AGGREGATES } from "./series-aggregates.ts";
import { SNOWPLOW } from "./snowplow.ts";
import { TEXT } from "./text.ts";
import { TIMES } from "./time.ts";
import { TIME_PARSING } from "./time-parsing.ts";
import { VALUE_AGGREGATES } from "./value-aggregates.ts";
import { VALUES } from "./values.ts";

const SCALAR_SECTIONS: Readonly<Record<string, readonly ScalarFunction[]>> = {
  "Any value": VALUES,
  Numbers: MATH,
  Text: [...TEXT, ...FORMATTING],
  Patterns: PATTERNS,
  Time: [...TIMES, ...TIME_PARSING],
  Arrays: [...ARRAYS, ...LAMBDAS],
  "Tuples, maps and records": RECORDS,
  JSON: JSON_FUNCTIONS,
  "Hashes and encodings": ENCODINGS,
  "URLs and addresses": NETWORK,
  Snowplow: SNOWPLOW,
  Geometry: GEO,
  "Random values": RANDOM,
};

/** A plan names a function by its index in one of these two lists. */
export const SCALARS: readonly ScalarFunction[] = Object.values(SCALAR_SECTIONS).flat();
export const AGGREGATES: readonly AggregateFunction[] = [
  ...NUMERIC_AGGREGATES,
  ...VALUE_AGGREGATES,
  ...RANKING_AGGREGATES,
  ...SERIES_AGGREGATES,
];

export const MANUAL: Readonly<Record<string, readonly ManualEntry[]>> = {
  Aggregates: AGGREGATES,
  "Conditions and casts": FORMS,
  ...SCALAR_SECTIONS,
};

/** The entries with this lower-case name. There are several where they take different arguments. */
export function entriesNamed<T extends ManualEntry>(entries: readonly T[], name: string, dialect: Dialect): T[] {
  return entries.filter((entry) => entry.names.includes(name) && (entry.dialect ?? dialect) === dialect);
}

export const functionNames = (): string[] =>
  Object.values(MANUAL).flatMap((entries) => entries.flatMap((entry) => entry.names));
