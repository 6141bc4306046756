/** A byte-level path for the commonest times that are not ISO 8601. It must agree with `timeOfText`, which takes all others. */

import { midnightOf, SECOND } from "./calendar.ts";
import type { DateOrder } from "./time-spelling.ts";

const [SPACE, DASH, POINT, SLASH, ZERO, COLON] = [32, 45, 46, 47, 48, 58];

/** The numbers of the text in turn, each with its count of digits and the byte after it (0 at the end). */
const [values, widths, marks] = [0, 1, 2].map(() => new Int32Array(6));
const lastDate = Float64Array.of(NaN, NaN);

/** The wall-clock time of `d/m/y`, `m/d/y` or `y/m/d`, with or without ` h:mm[:ss][ AM]`; NaN for anything else. */
export function readNumericTime(view: DataView, start: number, end: number, order: DateOrder | undefined): number {
  const half =
    end - start > 3 && (view.getUint8(end - 1) | 32) === 109 && view.getUint8(end - 3) === SPACE
      ? view.getUint8(end - 2) | 32
      : 0;
  const stop = half === 0 ? end : end - 3;
  let count = 0;
  for (let p = start; p <= stop; p++, count++) {
    const from = p;
    let value = 0;
    for (; p < stop && p - from < 4 && (view.getUint8(p) - ZERO) >>> 0 < 10; p++)
      value = value * 10 + view.getUint8(p) - ZERO;
    if (p === from || count === values.length) return NaN;
    values[count] = value;
    widths[count] = p - from;
    marks[count] = p < stop ? view.getUint8(p) : 0;
  }
  const mark = marks[0];
  if (count < 3 || count === 4 || marks[1] !== mark || (mark !== SLASH && mark !== POINT && mark !== DASH)) return NaN;
  const midnight = dateOf(order);
  return count === 3 && half === 0 ? midnight : midnight + clockOf(count, half);
}

function dateOf(order: DateOrder | undefined): number {
  const isYearFirst = widths[0] === 4;
  if (widths[1] > 2 || widths[isYearFirst ? 2 : 0] > 2 || (!isYearFirst && (widths[2] !== 4 || order === undefined)))
    return NaN;
  const year = values[isYearFirst ? 0 : 2];
  const month = values[isYearFirst || order === "dmy" ? 1 : 0];
  const day = values[isYearFirst ? 2 : order === "dmy" ? 0 : 1];
  const date = year * 10_000 + month * 100 + day;
  if (date !== lastDate[0]) {
    lastDate[0] = date;
    lastDate[1] = midnightOf(year, month, day);
  }
  return lastDate[1];
}

/** `half` is the first letter of AM or PM in lower case, or 0. */
function clockOf(count: number, half: number): number {
  const hasSeconds = count === 6;
  const isClock =
    count > 4 &&
    marks[2] === SPACE &&
    marks[3] === COLON &&
    widths[3] <= 2 &&
    widths[4] === 2 &&
    (!hasSeconds || (marks[4] === COLON && widths[5] === 2));
  const seconds = hasSeconds ? values[5] : 0;
  if (
    !isClock ||
    values[3] > (half === 0 ? 23 : 12) ||
    values[4] > 59 ||
    seconds > 59 ||
    (half !== 0 && half !== 97 && half !== 112)
  )
    return NaN;
  const hour = half === 0 ? values[3] : (values[3] % 12) + (half === 112 ? 12 : 0);
  return (hour * 3600 + values[4] * 60 + seconds) * SECOND;
}
