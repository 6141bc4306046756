/** Values into text for people to read, and back. */

import { rejectRow } from "../data/errors.ts";
import { NESTED, STRING } from "../data/types.ts";
import type { RecordValue } from "../data/value.ts";
import { cached } from "./cached.ts";
import type { ScalarFunction } from "./definition.ts";
import { regex } from "./regex.ts";
import { joinedText } from "./text.ts";

/** Fixed text, and the numbers of the arguments between. */
const piecesOf = cached((template): (string | number)[] => {
  let next = 0;
  return template.split(/(\{\{|\}\}|\{\d*\})/).map((piece, i) => {
    if (i % 2 === 0) return piece;
    if (piece === "{}") return next++;
    return piece[0] === piece[1] ? piece[0] : Number(piece.slice(1, -1));
  });
});

const filled = (template: string, ...values: string[]): string =>
  joinedText(
    piecesOf(template).map((piece) =>
      typeof piece === "string" ? piece : (values[piece] ?? rejectRow("the template has more places than values")),
    ),
    "",
  );

const readable = (suffix: string, base: number, units: string[], result: string): ScalarFunction => ({
  names: [`format_readable_${suffix}`],
  params: ["x:float"],
  returns: STRING,
  call: (x: number) => {
    let power = 0;
    while (power < units.length - 1 && Math.abs(x) >= base ** (power + 1)) power++;
    return `${(x / base ** power).toFixed(2)} ${units[power]}`.trimEnd();
  },
  summary: `The number with two decimals, in units from ${units[1]} to ${units.at(-1)}.`,
  examples: [[`format_readable_${suffix}(1234567)`, `"${result}"`]],
});

const members = cached((characters) =>
  [...characters].map((character) => `\\x{${character.codePointAt(0)?.toString(16)}}`).join(""),
);

function keyValuePairs(text: string, between = ":", separators = " ,;", quote = '"'): RecordValue {
  if ([between, quote].some((mark) => [...mark].length !== 1) || separators === "")
    rejectRow("the delimiter and the quote are one character each, and there must be a separator");
  const [b, s, q] = [between, separators, quote].map(members);
  const quoted = `${q}([^${q}]*)${q}`;
  const pairs: RecordValue = new Map();
  regex(`(?:${quoted}|([^${b}${s}${q}]+))${b}(?:${quoted}|([^${s}]*))`).forEach(text, (match) => {
    pairs.set(match[1] ?? (match[2] as string), match[3] ?? (match[4] as string));
  });
  return pairs;
}

export const FORMATTING: readonly ScalarFunction[] = [
  {
    names: ["format"],
    params: ["template:string", "value:string..."],
    returns: STRING,
    check: ([template, ...values]) => typeof template === "string" && filled(template, ...values.map(() => "")),
    call: filled,
    summary: "Puts the values in place of each `{}` in turn, or of `{0}`, `{1}` and so on. `{{` and `}}` are braces.",
    examples: [
      ["format('{}-{}', 'a', 1)", '"a-1"'],
      ["format('{{{1}{0}}}', 'a', 'b')", '"{ba}"'],
    ],
  },
  readable("size", 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"], "1.18 MiB"),
  readable("quantity", 1000, ["", "thousand", "million", "billion", "trillion", "quadrillion"], "1.23 million"),
  {
    names: ["extract_key_value_pairs"],
    params: ["text:string", "delimiter:string?", "separators:string?", "quote:string?"],
    returns: NESTED,
    call: keyValuePairs,
    summary:
      'A map of the pairs in the text. Unless given, `:` follows a key, a space, `,` or `;` ends a pair, and `"` quotes.',
    examples: [
      [`extract_key_value_pairs('a:1, noise b:"x y"')`, '{"a":"1","b":"x y"}'],
      ["extract_key_value_pairs('a=1&b=', '=', '&')", '{"a":"1","b":""}'],
    ],
  },
];
