/** Lets any aggregate take rows back: it counts each set of arguments, and adds those that are left when asked for a result. */

import { type Code, commas, js } from "../data/code.ts";
import { orderValues } from "../data/compare.ts";
import { jsonText } from "../data/convert.ts";
import type { DataType } from "../data/types.ts";
import type { Value } from "../data/value.ts";
import type { Accumulator, Operand } from "./definition.ts";

type Counts = Map<Value, [count: number, ...args: Value[]]>;

function tally(counts: Counts, key: Value, [count, ...args]: [number, ...Value[]]): Counts {
  const entry = counts.get(key);
  if (entry === undefined) counts.set(key, [count, ...args]);
  else if (entry[0] === -count) counts.delete(key);
  else entry[0] += count;
  return counts;
}

const add = (counts: Counts = new Map(), count: number, ...args: Value[]): Counts =>
  tally(counts, args.length === 1 && typeof args[0] === "number" ? args[0] : jsonText(args), [count, ...args]);

function merge(counts: Counts = new Map(), other?: Counts): Counts {
  for (const [key, entry] of other ?? []) tally(counts, key, entry);
  return counts;
}

/** Sorted where ties could show the order in which the rows came. */
const entriesOf = (counts: Counts = new Map(), isSorted: boolean): Iterable<unknown> =>
  isSorted ? [...counts].sort(([a], [b]) => orderValues(a, b)).map(([, entry]) => entry) : counts.values();

/** `types` are those of the inner aggregate's arguments. The result takes one more, the +1 or -1. */
export function retractable(
  inner: Accumulator,
  types: readonly DataType[],
  operandOf: (type: DataType, value: Code) => Operand,
): Accumulator {
  return {
    slots: [],
    object: "bulky",
    add: ({ object }, args, program) => {
      const values = args.slice(0, -1).map((arg) => js`${arg.isNull} ? null : ${arg.value}`);
      return js`${object} = ${program.call(add, object, args[args.length - 1].plain, ...values)};`;
    },
    merge: ({ object }, other, program) => js`${object} = ${program.call(merge, object, other.object)};`,
    result: ({ object }, program) => {
      const state = { slots: inner.slots.map(() => program.variable()), object: program.variable() };
      const args = types.map((type, i) => operandOf(type, js`entry[${i + 1}]`));
      return js`((entries) => {
        let ${commas([state.object, ...state.slots.map((slot, i) => js`${slot} = ${inner.slots[i]}`)])};
        for (const entry of entries) for (let left = entry[0]; left > 0; left--) { ${inner.add(state, args, program)} }
        return ${inner.result(state, program)};
      })(${program.call(entriesOf, object, js`${types.length > 1}`)})`;
    },
  };
}
