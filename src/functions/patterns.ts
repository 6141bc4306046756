/** LIKE and regular expressions. No pattern can make a match backtrack without bound. */

import type { Column } from "../data/column.ts";
import { toText } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { BOOL, INT, NESTED, STRING } from "../data/types.ts";
import type { Value } from "../data/value.ts";
import { UTC } from "../data/zone.ts";
import type { Dialect } from "../sql/ast.ts";
import { checkLength, Tally } from "./bounds.ts";
import { cached } from "./cached.ts";
import type { ScalarFunction } from "./definition.ts";
import { grok } from "./grok.ts";
import { escaped } from "./native-regex.ts";
import { type Match, Regex, re2js, regex } from "./regex.ts";
import { lengthOf } from "./text.ts";
import { isLikePlainly } from "./text-cells.ts";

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
function likeSearches(pattern: string, dialect: Dialect, ignoreCase: boolean): RegExp[] {
  const stretches = [""];
  for (const token of pattern.match(LIKE_TOKENS[dialect]) ?? []) {
    if (token === "%") stretches.push("");
    else if (token.length > 2) stretches[stretches.length - 1] += characterClass(token.slice(1, -1));
    else stretches[stretches.length - 1] += token === "_" ? "." : escaped(token.replace(/^\\(?=.)/, ""));
  }
  stretches[0] = `^${stretches[0]}`;
  stretches[stretches.length - 1] += "$";
  return stretches
    .filter((source) => !["", "^", "$"].includes(source))
    .map((source) => new RegExp(source, ignoreCase ? "gsui" : "gsu"));
}

function findsInTurn(searches: readonly RegExp[], text: string): boolean {
  let from = 0;
  for (const search of searches) {
    search.lastIndex = from;
    if (!search.test(text)) return false;
    from = search.lastIndex;
  }
  return true;
}

function like(name: string, dialect: Dialect, summary: string, example: string): ScalarFunction {
  const searches = cached((pattern) => likeSearches(pattern, dialect, name === "ilike"));
  const isLike = (text: string, pattern: string) => findsInTurn(searches(pattern), text);
  const ofCells = (text: Column, row: number, pattern: Column, patternRow: number) =>
    isLikePlainly(text, row, pattern, patternRow) ?? isLike(text.text(row), pattern.text(patternRow));
  return {
    names: [name],
    dialect,
    params: ["text:string", "pattern:string"],
    returns: BOOL,
    ...(name === "ilike" ? { call: isLike } : { takesCells: true, call: ofCells }),
    summary,
    examples: [[example, "true"]],
  };
}

const patindexSearches = cached((pattern) => likeSearches(pattern, "asa", false));

/** `offset` is in code units, and negative for no match. */
const positionAt = (text: string, offset: number): number => (offset < 0 ? 0 : lengthOf(text.slice(0, offset)) + 1);

/** Null for a bad pattern. One that is good but needs backtracking is refused, as 0 would be a wrong answer. */
const ecmaScriptRegex = cached((pattern): Regex | null => {
  let written: RegExp;
  try {
    written = new RegExp(pattern);
  } catch {
    return null;
  }
  try {
    return new Regex(`(?i)${re2js().RE2JS.translateRegExp(written)}`);
  } catch {
    return rejectRow("this regular expression cannot run in linear time; leave out lookarounds and backreferences");
  }
});

/** Fixed text, and the numbers of the groups between. */
const replacementPieces = cached((replacement) =>
  replacement.split(/\\([\d\\])/).map((piece, i) => (i % 2 === 0 || piece === "\\" ? piece : Number(piece))),
);

function replaced(text: string, pattern: string, replacement: string): string {
  const pieces = replacementPieces(replacement);
  let result = "";
  let from = 0;
  regex(pattern).forEach(text, (match) => {
    result += text.slice(from, match.index);
    for (const piece of pieces) {
      result += typeof piece === "string" ? piece : (match[piece] ?? "");
      checkLength(result.length);
    }
    from = match.index + match[0].length;
  });
  return result + text.slice(from);
}

const firstGroup = (match: Match | null): string => match?.[match.length > 1 ? 1 : 0] ?? "";
const groupsOf = (match: Match): string[] => match.slice(1).map((group) => group ?? "");

function eachMatch<T extends Value>(text: string, pattern: string, read: (match: Match) => T): T[] {
  const [found, tally] = [[] as T[], new Tally()];
  regex(pattern).forEach(text, (match) => {
    found.push(tally.add(read(match)));
  });
  return found;
}

function byGroup(text: string, pattern: string): string[][] {
  const found = eachMatch(text, pattern, groupsOf);
  return Array.from({ length: regex(pattern).groupCount }, (_, group) => found.map((groups) => groups[group]));
}

const allMatches = (
  names: string,
  call: (text: string, pattern: string) => Value[],
  summary: string,
  result: string,
): ScalarFunction => ({
  names: names.split(" "),
  params: ["text:string", "pattern:string"],
  returns: NESTED,
  check: checkPattern,
  call,
  summary,
  examples: [[`${names.split(" ")[0]}('a=1, b=2', '(\\w)=(\\d)')`, result]],
});

const anyOf = (
  name: string,
  finds: (text: string, part: string) => boolean,
  what: string,
  part: string,
): ScalarFunction => ({
  names: [name],
  params: ["text:string", "parts:array"],
  returns: BOOL,
  call: (text: string, parts: Value[]) => parts.some((each) => each !== null && finds(text, toText(each, UTC))),
  summary: `Whether any of the ${what} is found in the text.`,
  examples: [[`${name}('dev-42', ['x', '${part}'])`, "true"]],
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
    call: (text: string, pattern: string) => regex(pattern).test(text),
    summary: "Whether an RE2 regular expression matches anywhere in the text. `.` matches a line break too.",
    examples: [["match('dev-42', '\\d+$')", "true"]],
  },
  anyOf("multi_search_any", (text, part) => text.includes(part), "texts", "42"),
  anyOf("multi_match_any", (text, pattern) => regex(pattern).test(text), "regular expressions", "\\d$"),
  {
    names: ["patindex"],
    params: ["pattern:string", "text:string"],
    returns: INT,
    call: (pattern: string, text: string) => {
      const searches = patindexSearches(pattern);
      return findsInTurn(searches, text) ? positionAt(text, text.search(searches[0] ?? "")) : 0;
    },
    summary:
      "Where a pattern of ASA's `LIKE` starts to match after its leading `%`, from 1; 0 if the text does not match.",
    examples: [
      ["patindex('%[0-9]%', 'dev-42')", "5"],
      ["patindex('%v', 'dev-42')", "0"],
    ],
  },
  {
    names: ["regexmatch"],
    params: ["text:string", "pattern:string"],
    returns: INT,
    check: ([, pattern]) => typeof pattern === "string" && ecmaScriptRegex(pattern),
    call: (text: string, pattern: string) => positionAt(text, ecmaScriptRegex(pattern)?.find(text)?.index ?? -1),
    summary:
      "Where an ECMAScript regular expression first matches in any letter case, from 1; 0 if it does not, or is not valid. Lookarounds and backreferences are refused.",
    examples: [
      ["regexmatch('my DEV-42', 'dev')", "4"],
      ["regexmatch('(', '(')", "0"],
      ["regexmatch(concat('a', nchar(10), 'b'), 'a.b')", "0"],
    ],
  },
  {
    names: ["extract"],
    params: ["text:string", "pattern:string"],
    returns: STRING,
    check: checkPattern,
    call: (text: string, pattern: string) => firstGroup(regex(pattern).find(text)),
    summary: "The first group of the first match, or the whole match if there is no group; empty if nothing matches.",
    examples: [["extract('dev-42', '-(\\d+)')", '"42"']],
  },
  {
    names: ["regexp_extract"],
    params: ["text:string", "pattern:string", "group:count?"],
    returns: STRING,
    check: checkPattern,
    call: (text: string, pattern: string, group?: number) => {
      const search = regex(pattern);
      if (group === undefined) return firstGroup(search.find(text));
      if (!(group >= 0 && group <= search.groupCount)) rejectRow(`the regular expression has no group ${group}`);
      return search.find(text)?.[group] ?? "";
    },
    summary: "`extract` with a choice of group, where 0 is the whole match.",
    examples: [["regexp_extract('a=1&id=7', '(&|^)id=([^&]*)', 2)", '"7"']],
  },
  allMatches(
    "extract_all",
    (text, pattern) => eachMatch(text, pattern, firstGroup),
    "`extract` for every match.",
    '["a","b"]',
  ),
  allMatches(
    "extract_all_groups extract_all_groups_vertical",
    (text, pattern) => eachMatch(text, pattern, groupsOf),
    "For each match, the array of its groups.",
    '[["a","1"],["b","2"]]',
  ),
  allMatches(
    "extract_all_groups_horizontal",
    byGroup,
    "For each group, the array of its matches.",
    '[["a","b"],["1","2"]]',
  ),
  {
    names: ["replace_regex"],
    params: ["text:string", "pattern:string", "new:string"],
    returns: STRING,
    check: checkPattern,
    call: replaced,
    summary: "Replaces every match. `\\1` in the new text is the first group.",
    examples: [["replace_regex('a1b22', '(\\d+)', '<\\1>')", '"a<1>b<22>"']],
  },
  {
    names: ["grok"],
    params: ["text:string", "pattern:string"],
    returns: NESTED,
    check: ([, pattern]) => typeof pattern === "string" && grok(pattern),
    call: (text: string, pattern: string) => grok(pattern)(text),
    summary:
      "A map of the texts that each `%{KIND:name}` matches in a regular expression; empty if nothing matches. A match of the whole text is preferred. Kinds include `DATA`, `GREEDYDATA`, `WORD`, `INT`, `NUMBER`, `IP`, `UUID`, `URI`, `LOGLEVEL` and `TIMESTAMP_ISO8601`.",
    examples: [
      ["grok('from ::1 in 12 ms', '%{IP:ip} in %{INT:ms}')", '{"ip":"::1","ms":"12"}'],
      ["grok('WARN low disk', '%{LOGLEVEL} %{DATA:text}')", '{"text":"low disk"}'],
    ],
  },
];
