import type { Dialect } from "../sql/ast.ts";
import type { AggregateFunction, ManualEntry, ScalarFunction } from "./definition.ts";
import { FORMS } from "./forms.ts";
import { MATH } from "./math.ts";
import { NESTED_VALUES } from "./nested.ts";
import { NUMERIC_AGGREGATES } from "./numeric-aggregates.ts";
import { PATTERNS } from "./patterns.ts";
import { TEXT } from "./text.ts";
import { TIMES } from "./time.ts";
import { VALUE_AGGREGATES } from "./value-aggregates.ts";

/** A plan names a function by its index in one of these two lists. */
export const SCALARS: readonly ScalarFunction[] = [...MATH, ...TEXT, ...PATTERNS, ...TIMES, ...NESTED_VALUES];
export const AGGREGATES: readonly AggregateFunction[] = [...NUMERIC_AGGREGATES, ...VALUE_AGGREGATES];

export const MANUAL: Readonly<Record<string, readonly ManualEntry[]>> = {
  Aggregates: AGGREGATES,
  "Conditions and casts": FORMS,
  Numbers: MATH,
  Text: TEXT,
  Patterns: PATTERNS,
  Time: TIMES,
  "Arrays, records and JSON": NESTED_VALUES,
};

/** The entries with this lower-case name. There are several where they take different arguments. */
export function entriesNamed<T extends ManualEntry>(entries: readonly T[], name: string, dialect: Dialect): T[] {
  return entries.filter((entry) => entry.names.includes(name) && (entry.dialect ?? dialect) === dialect);
}

export const functionNames = (): string[] =>
  Object.values(MANUAL).flatMap((entries) => entries.flatMap((entry) => entry.names));
