/** Each check rejects the row before a result can exhaust the memory. */

import { rejectRow } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { isNested, type Value } from "../data/value.ts";

export function checkLength(length: number): void {
  if (length > LIMITS.textCharacters) rejectRow(`the text would be longer than ${LIMITS.textCharacters} characters`);
}

export function checkElements(count: number): void {
  if (count > LIMITS.arrayElements) rejectRow(`the array would have more than ${LIMITS.arrayElements} elements`);
}

/** Adds up what goes into one result, at every depth. A value that is shared counts each time it occurs. */
export class Tally {
  private elements = 0;
  private characters = 0;

  add<T extends Value>(value: T, depth = 0): T {
    if (depth > LIMITS.jsonDepth) rejectRow(`the value would be nested more than ${LIMITS.jsonDepth} deep`);
    checkElements(++this.elements);
    if (typeof value === "string") {
      this.characters += value.length;
      checkLength(this.characters);
    } else if (isNested(value)) for (const part of value.values()) this.add(part, depth + 1);
    return value;
  }
}
