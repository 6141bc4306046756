/** Users' functions in JavaScript. They run with the rights of the process: the separate context is no sandbox. */

import { createRequire } from "node:module";
import { commas, js } from "../data/code.ts";
import { RowFault, rejectRow } from "../data/errors.ts";
import { fromHost, toHost } from "../data/host-values.ts";
import type { Value } from "../data/value.ts";
import type { JavaScriptBody } from "../sql/ast.ts";
import type { Accumulator, AggregateFunction, ScalarFunction } from "./definition.ts";
import { boxed } from "./definition.ts";
import { extended } from "./numeric-aggregates.ts";

export type JavaScriptFunction = JavaScriptBody;

type Callable = (...args: unknown[]) => unknown;
type Instance = Record<string, Callable | undefined>;

/** What the user's code throws is the row's fault. */
function guarded<T>(name: string, run: () => T): T {
  try {
    return run();
  } catch (error) {
    return error instanceof RowFault
      ? rejectRow(`${name} gave a bad value: ${error.reason}`)
      : rejectRow(`${name} failed: ${error}`);
  }
}

function evaluated(name: string, source: string): Record<string, unknown> {
  const globals = {};
  const { runInNewContext } = createRequire(import.meta.url)("node:vm") as typeof import("node:vm");
  guarded(name, () => runInNewContext(source, globals, { filename: name, timeout: 10_000 }));
  return globals;
}

/** Timeplus's function has the name of the SQL one, and takes an array for each argument. ASA's is `main`, and takes values. */
export function javaScriptScalar({ name, source }: JavaScriptFunction): Pick<ScalarFunction, "call" | "takesNull"> {
  const { [name]: own, main } = evaluated(name, source);
  if (typeof (own ?? main) !== "function") rejectRow(`the code defines no function called ${name}, or main`);
  const run = (args: Value[]): unknown => {
    if (own === undefined) return (main as Callable)(...args.map(toHost));
    const results = (own as Callable)(...args.map((arg) => [toHost(arg)]));
    if (!Array.isArray(results) || results.length !== 1)
      rejectRow("it must return an array with one element for each row");
    return results[0];
  };
  return { takesNull: true, call: (...args: Value[]) => guarded(name, () => fromHost(run(args))) };
}

/** Timeplus's object literal, or ASA's constructor `main` in the same form. */
function prototypeOf({ name, source }: JavaScriptFunction): Instance {
  const isLiteral = /^\s*\{/.test(source);
  const { main } = evaluated(name, isLiteral ? `var main = ${source}` : source);
  const own = (typeof main === "function" ? guarded(name, () => new (main as new () => Instance)()) : main) as Instance;
  const needed = isLiteral ? ["initialize", "process", "finalize"] : ["init", "accumulate", "computeResult"];
  const missing = needed.find((method) => typeof own?.[method] !== "function");
  if (missing !== undefined) rejectRow(`the aggregate ${name} has no method ${missing}`);
  if (isLiteral) return own;
  function process(this: Instance, ...columns: unknown[][]): void {
    for (const row of columns[0].keys()) this.accumulate?.(...columns.map((column) => column[row]));
  }
  return Object.assign(own, { initialize: own.init, finalize: own.computeResult, process });
}

/** ASA's `accumulate` may take the row's time after its arguments. */
export const takesTime = (definition: JavaScriptFunction): boolean =>
  (prototypeOf(definition).accumulate?.length ?? 0) > definition.params.length;

export const emitsByItself = (definition: JavaScriptFunction): boolean =>
  Boolean(prototypeOf(definition).has_customized_emit);

/**
 * Rows wait, each as its arrival order and then its arguments, until a result is asked for. By then all earlier rows
 * are there, so the user's code sees them in order on any number of threads, and needs no `merge`.
 */
interface Pending {
  rows: Value[][];
  saved?: unknown;
}

/** With `has_customized_emit`, the result is an array of those that are ready. */
export function javaScriptAggregate(
  definition: JavaScriptFunction,
): Pick<AggregateFunction, "accumulator" | "keepsNulls"> {
  const prototype = prototypeOf(definition);
  const isSerialized = prototype.serialize !== undefined && prototype.deserialize !== undefined;
  const finish = (state: Pending): Value => {
    const instance: Instance = Object.create(prototype);
    instance.initialize?.();
    if (state.saved !== undefined)
      isSerialized ? instance.deserialize?.(state.saved) : Object.assign(instance, state.saved);
    const rows = state.rows.splice(0).sort((a, b) => Number(a[0]) - Number(b[0]) || Number(a[1]) - Number(b[1]));
    const columns = rows[0]?.slice(2).map((_, i) => rows.map((row) => toHost(row[i + 2])));
    const ready = columns && instance.process?.(...columns);
    const save = () => (state.saved = isSerialized ? instance.serialize?.() : structuredClone({ ...instance }));
    if (!prototype.has_customized_emit) {
      save();
      return fromHost(instance.finalize?.());
    }
    const results = fromHost(ready ? instance.finalize?.() : []);
    save();
    const isOne = !Array.isArray(results) || (ready === true && definition.returns.shape === "array");
    return isOne ? [results] : results;
  };
  const result = (state: Pending = { rows: [] }): Value => guarded(definition.name, () => finish(state));
  const merge = (state: Pending = { rows: [] }, other?: Pending): Pending => ({
    rows: extended(state.rows, other?.rows) ?? [],
    saved: state.saved ?? structuredClone(other?.saved),
  });
  const accumulator: Accumulator = {
    slots: [],
    object: "bulky",
    add: ({ object }, args, program) => {
      const values = [...args.slice(-2), ...args.slice(0, -2)].map(
        (arg) => js`${arg.isNull} ? null : ${boxed(arg, program)}`,
      );
      // A row that FILTER leaves out has no arrival order.
      return js`if (!${args[args.length - 1].isNull}) (${object} ??= { rows: [] }).rows.push([${commas(values)}]);`;
    },
    merge: ({ object }, other, program) => js`${object} = ${program.call(merge, object, other.object)};`,
    result: ({ object }, program) => program.call(result, object),
  };
  return { keepsNulls: true, accumulator: () => accumulator };
}
