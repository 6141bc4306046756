/** LIKE and regular expressions. No pattern can make a match backtrack without bound. */

import { createRequire } from "node:module";
import type { RE2JS } from "re2js";
import { rejectRow } from "../data/errors.ts";
import { BOOL, INT, STRING } from "../data/types.ts";
import type { Dialect } from "../sql/ast.ts";
import { cached } from "./cached.ts";
import type { ScalarFunction } from "./definition.ts";
import { checkLength, lengthOf } from "./text.ts";

const escaped = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;

function characterClass(body: string): string {
  const isNegated = body.startsWith("^");
  const members = body.slice(Number(isNegated)).replace(/(.)-(.)|./gsu, (one, low?: string, high?: string) => {
    if (low === undefined || high === undefined) return escaped(one);
    return (low.codePointAt(0) as number) <= (high.codePointAt(0) as number) ? `${escaped(low)}-${escaped(high)}` : "";
  });
  return `[${isNegated ? "^" : ""}${members}]`;
}

const LIKE_TOKENS = { timeplus: /\\[%_\\]|./gsu, asa: /\[[^[\]]+\]|\[\[\]|./gsu };

/** Each stretch between two `%` has a fixed length, so taking its first match is always right. */
function likeMatcher(pattern: string, dialect: Dialect, ignoreCase: boolean): (text: string) => boolean {
  const stretches = [""];
  for (const token of pattern.match(LIKE_TOKENS[dialect]) ?? []) {
    if (token === "%") stretches.push("");
    else if (token.length > 2) stretches[stretches.length - 1] += characterClass(token.slice(1, -1));
    else stretches[stretches.length - 1] += token === "_" ? "." : escaped(token.replace(/^\\(?=.)/, ""));
  }
  stretches[0] = `^${stretches[0]}`;
  stretches[stretches.length - 1] += "$";
  const searches = stretches
    .filter((source) => !["", "^", "$"].includes(source))
    .map((source) => new RegExp(source, ignoreCase ? "gsui" : "gsu"));
  return (text) => {
    let from = 0;
    for (const search of searches) {
      search.lastIndex = from;
      if (!search.test(text)) return false;
      from = search.lastIndex;
    }
    return true;
  };
}

function like(name: string, dialect: Dialect, summary: string, example: string): ScalarFunction {
  const matcher = cached((pattern) => likeMatcher(pattern, dialect, name === "ilike"));
  return {
    names: [name],
    dialect,
    params: ["text:string", "pattern:string"],
    returns: BOOL,
    call: (text: string, pattern: string) => matcher(pattern)(text),
    summary,
    examples: [[example, "true"]],
  };
}

const regex = cached((pattern): RE2JS => {
  const library = createRequire(import.meta.url)("re2js") as typeof import("re2js");
  try {
    return library.RE2JS.compile(pattern);
  } catch (error) {
    return rejectRow(`bad regular expression: ${(error as Error).message}`);
  }
});

const checkPattern = ([, pattern]: readonly unknown[]): void => {
  if (typeof pattern === "string") regex(pattern);
};

export const PATTERNS: readonly ScalarFunction[] = [
  like(
    "like",
    "timeplus",
    "Also written `text LIKE pattern`. `%` is any text, `_` one character, and `\\` escapes them.",
    "'50% off' like '_0\\% %'",
  ),
  like(
    "like",
    "asa",
    "As above, but `[a-c]` and `[^a]` match one of a set, and `[%]` is a percent sign.",
    "'b50%' LIKE '[a-c]%[%]'",
  ),
  like("ilike", "timeplus", "`like` in any letter case.", "'Meter' ilike 'mE%'"),
  like("ilike", "asa", "`like` in any letter case.", "'Meter' ILIKE '[l-n]%'"),
  {
    names: ["match", "regexp_matches"],
    params: ["text:string", "pattern:string"],
    returns: BOOL,
    check: checkPattern,
    call: (text: string, pattern: string) => regex(pattern).matcher(text).find(),
    summary: "Whether an RE2 regular expression matches anywhere in the text.",
    examples: [["match('dev-42', '\\d+$')", "true"]],
  },
  {
    names: ["regexmatch"],
    params: ["text:string", "pattern:string"],
    returns: INT,
    check: checkPattern,
    call: (text: string, pattern: string) => {
      const matcher = regex(`(?i)${pattern}`).matcher(text);
      return matcher.find() ? lengthOf(text.slice(0, matcher.start())) + 1 : 0;
    },
    summary: "Where a regular expression first matches in any letter case, from 1; 0 if it does not.",
    examples: [["regexmatch('my DEV-42', 'dev')", "4"]],
  },
  {
    names: ["extract"],
    params: ["text:string", "pattern:string"],
    returns: STRING,
    check: checkPattern,
    call: (text: string, pattern: string) => {
      const matcher = regex(pattern).matcher(text);
      return (matcher.find() && matcher.group(Math.min(1, matcher.groupCount()))) || "";
    },
    summary: "The first group of the first match, or the whole match if there is no group; empty if nothing matches.",
    examples: [["extract('dev-42', '-(\\d+)')", '"42"']],
  },
  {
    names: ["replace_regex"],
    params: ["text:string", "pattern:string", "new:string"],
    returns: STRING,
    check: checkPattern,
    call: (text: string, pattern: string, replacement: string) => {
      const matcher = regex(pattern).matcher(text);
      const group = (_: string, digit: string) =>
        (Number(digit) <= matcher.groupCount() && matcher.group(Number(digit))) || "";
      let [result, from] = ["", 0];
      for (; matcher.find(); from = matcher.end()) {
        result += text.slice(from, matcher.start()) + replacement.replace(/\\(\d)/g, group);
        checkLength(result.length);
      }
      return result + text.slice(from);
    },
    summary: "Replaces every match. `\\1` in the new text is the first group.",
    examples: [["replace_regex('a1b22', '(\\d+)', '<\\1>')", '"a<1>b<22>"']],
  },
];
