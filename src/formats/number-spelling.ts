/** Numbers as spreadsheets write them, with either decimal mark and with separators of thousands. */

import { parseNumber } from "../data/number-text.ts";
import type { Numeric } from "../data/value.ts";
import type { DecimalMark } from "./layout.ts";

const SPELLINGS = {
  ".": /^([+-]?)(\d*|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?(e[+-]?\d+)?$/i,
  ",": /^([+-]?)(\d*|[1-9]\d{0,2}(?:[.'’ ]\d{3})+)(?:,(\d+))?(e[+-]?\d+)?$/i,
};

/** A leading zero or a long run after a plus marks a code, such as a postcode or a phone number. */
export const isCode = (text: string): boolean => /^(?:0\d+|\+\d{7,})$/.test(text);

/** Accounts write a negative number as (4) or 4-, and East Asian text has digits of its own. */
function plainlySigned(text: string): string {
  if (/^[-\d.,]*\d$/.test(text)) return text;
  return text.normalize("NFKC").replace(/^(?:−(.*)|\((.*)\)|(.*\d)-)$/, "-$1$2$3");
}

export function spelledNumber(text: string, mark: DecimalMark): { value: Numeric; isFloat: boolean } | undefined {
  const match = text.length > 400 || isCode(text) ? null : SPELLINGS[mark].exec(plainlySigned(text));
  if (match === null) return undefined;
  const [, sign, whole, fraction, exponent = ""] = match;
  const value = parseNumber(
    `${sign}${whole.replace(/\D/g, "")}${fraction === undefined ? "" : `.${fraction}`}${exponent}`,
  );
  return value === undefined ? undefined : { value, isFloat: fraction !== undefined || exponent !== "" };
}

/** What people put for a missing value. It is NULL among numbers, times and booleans, and text among text. */
export const isNullWord = (text: string): boolean => /^(?:|#?n\/?a|null|none|nil|nan|\\n|[-–—?])$/i.test(text);

export const boolWord = (text: string): boolean | undefined =>
  /^true$/i.test(text) ? true : /^false$/i.test(text) ? false : undefined;
