import { jsonText } from "../data/convert.ts";
import type { Value } from "../data/value.ts";

export type Identity = null | boolean | number | bigint | string;

/** A key for a `Map` or a `Set` that equal values share. A leading NUL sets objects apart from text. */
export function identityOf(value: Value): Identity {
  if (typeof value === "string") return value.startsWith("\0") ? `\0${value}` : value;
  return typeof value === "object" && value !== null ? `\0${jsonText(value)}` : value;
}
