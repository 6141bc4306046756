import type { Context } from "./context.ts";
import { profileOf } from "./context.ts";
import type { Relation } from "./relation.ts";

/** Arranges for some inputs to be read whole before others. False if they are, or wait for, the same. */
export function readFirst({ readAfter }: Context, first: readonly string[], then: readonly string[]): boolean {
  const needs = (input: string): boolean => then.includes(input) || [...(readAfter.get(input) ?? [])].some(needs);
  if (first.some(needs) || then.length === 0) return false;
  for (const input of then) readAfter.set(input, new Set([...(readAfter.get(input) ?? []), ...first]));
  return true;
}

/** A small file is copied to every thread, and so is a larger one if that spares a far larger one its exchange. */
const COPIED_BYTES = { always: 64 * 2 ** 20, atMost: 512 * 2 ** 20 };

export const bytesOf = (context: Context, { inputs }: Relation): number =>
  inputs.reduce((total, input) => total + (profileOf(context, input)?.byteSize ?? 0), 0);

export function isWorthCopying(context: Context, table: Relation, other: Relation): boolean {
  const bytes = bytesOf(context, table);
  return bytes <= COPIED_BYTES.always || (bytes <= COPIED_BYTES.atMost && 4 * bytes <= bytesOf(context, other));
}
