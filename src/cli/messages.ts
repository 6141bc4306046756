/** What the command line says to people. */

import { TidemarkError } from "../data/errors.ts";
import { hasSecrets, withoutSecrets } from "../sql/secrets.ts";
import { FAILED, WRONG_USAGE } from "./flags.ts";

/** Text from a file must not be able to move the cursor or recolour the terminal. */
export const printable = (text: string): string =>
  text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) =>
    character < " "
      ? JSON.stringify(character).slice(1, -1)
      : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const counted = (count: number, noun: string): string =>
  `${String(count).replace(/\B(?=(\d{3})+$)/g, ",")} ${noun}${count === 1 ? "" : "s"}`;

const WIDEST_EXCERPT = 100;

export function renderError(error: unknown, written: string, source: string): string {
  const sql = hasSecrets(written) ? withoutSecrets(written, true) : written;
  if (!(error instanceof TidemarkError)) {
    const isFromSystem = error instanceof Error && "syscall" in error;
    return `error: ${isFromSystem ? printable(error.message) : ((error as Error)?.stack ?? error)}\n`;
  }
  const { code, message, span, hint } = error;
  const lines = [`error[${code}]: ${printable(message)}`];
  if (span !== undefined && span.end > 0 && sql !== "") {
    const before = sql.slice(0, Math.min(span.start, sql.trimEnd().length)).split("\n");
    const column = before[before.length - 1].length;
    const whole = sql.split("\n")[before.length - 1].replace(/\s/g, " ").trimEnd();
    const from = column > WIDEST_EXCERPT - 20 ? column - WIDEST_EXCERPT / 2 : 0;
    const excerpt = whole.slice(from, from + WIDEST_EXCERPT);
    const marks = "^".repeat(Math.max(1, Math.min(span.end - span.start, excerpt.length - (column - from))));
    const number = String(before.length);
    lines[0] = `${source}:${number}:${column + 1}: ${lines[0]}`;
    lines.push(
      `  ${number} | ${printable(excerpt)}`,
      `  ${" ".repeat(number.length)} | ${" ".repeat(column - from)}${marks}`,
    );
  }
  if (hint !== undefined) lines.push(`  hint: ${printable(hint)}`);
  return `${lines.join("\n")}\n`;
}

/** Returns the exit status. */
export function reportFailure(error: unknown, sql: string, source: string): number {
  process.stderr.write(renderError(error, sql, source));
  return error instanceof TidemarkError && error.code === "usage" ? WRONG_USAGE : FAILED;
}

export const say = (line: string): boolean => process.stderr.write(`${printable(line)}\n`);
