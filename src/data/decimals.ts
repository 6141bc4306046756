/** A decimal is the double nearest to it. That is exact up to 15 digits, and a value with more is refused. */

import { shown, toNumber } from "./convert.ts";
import { rejectRow } from "./errors.ts";
import type { Value } from "./value.ts";

const EXACT_DIGITS = 15;

/** Cuts off the digits beyond the scale. Text is cut as text, as its nearest double may lie above it. */
export function toDecimal(value: Value, digits: number, scale: number, subject: string): number {
  const text = typeof value === "string" ? /^\s*([+-]?\d*\.)(\d+)\s*$/.exec(value) : null;
  const number = Number(text ? `${text[1]}${text[2].slice(0, scale)}0` : toNumber(value, subject));
  const factor = 10 ** scale;
  const cut = Math.round(number * factor) / factor === number ? number : Math.trunc(number * factor) / factor;
  if (!(Math.abs(cut) < 10 ** (digits - scale)))
    rejectRow(`${shown(value)} does not fit in decimal(${digits}, ${scale})`);
  if (Math.abs(cut) * factor < 10 ** EXACT_DIGITS) return cut + 0;
  const written = text ? text[1] + text[2].slice(0, scale) : String(value);
  return written.replace(/\D/g, "").replace(/^0+|0+$/g, "").length <= EXACT_DIGITS
    ? number
    : rejectRow(`${shown(value)} has more than the ${EXACT_DIGITS} significant digits that a decimal holds`);
}

/** Removes the error that float arithmetic leaves in a result with this scale. */
export function roundedToScale(value: number, factor: number): number {
  return Math.abs(value * factor) < 2 ** 52 ? Math.round(value * factor) / factor : value;
}
