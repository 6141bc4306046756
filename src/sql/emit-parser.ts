import { intervalMs } from "../data/calendar.ts";
import { fail } from "../data/errors.ts";
import type { Emit, IntervalLiteral, Setting } from "./ast.ts";
import type { Cursor } from "./cursor.ts";
import { parseExpression, parseSigned } from "./expression-parser.ts";
import { intervalText } from "./units.ts";

const FLAGS = {
  "on update": "onUpdate",
  repeat: "repeats",
  changelog: "isChangelog",
  "per event": "isPerEvent",
} as const;

/** These say what happens anyway. */
const DEFAULTS = ["stream", "after window close", "after watermark", "on proctime", "and"];

/** A delay is added to the settings. */
export function parseEmit(cursor: Cursor, settings: Setting[]): Emit {
  const first = cursor.peek(-1);
  let emit: Omit<Emit, "span"> = {};
  const length = (least = 1): IntervalLiteral => {
    const expr = parseSigned(cursor);
    return expr.kind === "interval" && intervalMs(expr.interval) >= least
      ? expr
      : fail("syntax", "this takes a length of time", expr.span, "such as 500ms or 5s");
  };
  const ms = () => intervalMs(length().interval);
  for (;;) {
    const [, flag] = Object.entries(FLAGS).find(([phrase]) => cursor.accept(phrase)) ?? [];
    if (flag !== undefined) emit = { ...emit, [flag]: true };
    else if (cursor.accept("periodic") || cursor.accept("with batch")) emit = { ...emit, periodMs: ms() };
    else if (cursor.accept("timeout") || cursor.accept("with timeout")) emit = { ...emit, timeoutMs: ms() };
    else if (cursor.accept("last")) emit = { ...emit, last: length() };
    else if (cursor.accept("with delay") || cursor.accept("delay")) {
      const { interval, span } = length(0);
      settings.push({ name: { text: "delay", span }, value: intervalText(interval), valueSpan: span });
    } else if (cursor.accept("after session close") || cursor.accept("after key expire")) {
      const identity = cursor.accept("identified by") ? [parseExpression(cursor)] : [];
      const args = identity.flatMap((expr) => (expr.kind === "call" && expr.name === "tuple_cast" ? expr.args : expr));
      cursor.expect("with");
      const onlyLong = cursor.accept("only");
      cursor.expect("maxspan");
      emit = { ...emit, session: { args, onlyLong, maxSpanMs: ms() } };
    } else if (!DEFAULTS.some((phrase) => cursor.accept(phrase))) return { ...emit, span: cursor.spanFrom(first) };
  }
}
