/** Operators that only pass rows on, and change the watermark. */

import type { Operator } from "./operator.ts";

export function holdOperator(ms: number, next: Operator): Operator {
  return {
    push: (batch) => next.push(batch),
    advance: (watermark, pulse) =>
      next.advance(watermark === Infinity || ms === -Infinity ? Infinity : watermark - ms, pulse),
  };
}

/** One operator for each side. A side behind an exchange runs some rounds later, so the others' watermarks wait for it. */
export function unionOperators(sideCount: number, next: Operator): Operator[] {
  const waiting = Array.from({ length: sideCount }, (): number[] => []);
  return waiting.map((own) => ({
    push: (batch) => next.push(batch),
    advance: (watermark, pulse) => {
      own.push(watermark);
      if (waiting.every((side) => side.length > 0))
        next.advance(Math.min(...waiting.map((side) => side.shift() as number)), pulse);
    },
  }));
}
