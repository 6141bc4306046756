/** The state of aggregates that keep only the best few of their rows. */

import { type Code, js, type Program } from "../data/code.ts";
import { rejectRow } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import type { Value } from "../data/value.ts";
import type { Accumulator, Operand } from "./definition.ts";

/** A row: what it is ranked by, what it gives, and its two numbers of arrival order. It is never changed. */
export type Entry = readonly [key: Value, value: Value, major: number, minor: number];

export type Order = (a: Entry, b: Entry) => number;

export const arrivalOrder: Order = (a, b) => a[2] - b[2] || a[3] - b[3];

interface Ranking {
  readonly size: number;
  entries: Entry[];
  /** The worst of the best at the last pruning. No entry after it can be among them. */
  bar: Entry | undefined;
}

/** How one row enters a ranking. */
interface Offer {
  readonly size: Code;
  readonly key: Code;
  readonly value: Code;
  readonly unless?: Code;
}

/** A constant argument that says how many values to give. */
export function checkedSize(size: unknown): number {
  return Number.isInteger(size) && Number(size) >= 0 && Number(size) <= LIMITS.arrayElements
    ? Number(size)
    : rejectRow(`the number of values must be a whole number from 0 to ${LIMITS.arrayElements}`);
}

/** For an aggregate that is `byArrival`. The first to arrive wins a tie, and `finish` gets the best first. */
export function ranking(
  order: Order,
  offerOf: (args: readonly Operand[], program: Program) => Offer,
  finish: (entries: Entry[]) => Value,
): Accumulator {
  const total: Order = (a, b) => order(a, b) || arrivalOrder(a, b);
  const add = (state: Ranking | undefined, size: number, entry: Entry): Ranking => {
    const best = state ?? { size: Math.max(0, Math.trunc(size) || 0), entries: [], bar: undefined };
    if (best.bar !== undefined && total(entry, best.bar) > 0) return best;
    if (best.entries.push(entry) > 2 * best.size) {
      best.entries.sort(total).length = best.size;
      best.bar = best.entries.at(-1);
    }
    return best;
  };
  const merge = (state: Ranking | undefined, other: Ranking | undefined) =>
    other?.entries.reduce<Ranking | undefined>((best, entry) => add(best, other.size, entry), state) ?? state;
  const result = (state: Ranking | undefined) => finish(state?.entries.toSorted(total).slice(0, state.size) ?? []);
  return {
    slots: [],
    object: "bulky",
    add: ({ object }, args, program) => {
      const [major, minor] = args.slice(-2);
      const { size, key, value, unless = js`false` } = offerOf(args.slice(0, -2), program);
      const entry = js`[${key}, ${value}, ${major.value}, ${minor.value}]`;
      return js`if (!(${unless})) ${object} = ${program.call(add, object, size, entry)};`;
    },
    merge: ({ object }, other, program) => js`${object} = ${program.call(merge, object, other.object)};`,
    result: ({ object }, program) => program.call(result, object),
  };
}

export const valuesIn = (entries: readonly Entry[]): Value[] => entries.map(([, value]) => value);
