/**
 * Runs simple RE2 patterns on V8's engine, which is many times faster than re2js but backtracks.
 *
 * Invariants:
 * 1. A pattern is translated only if both engines read it alike. Only single characters may repeat.
 * 2. The worst case of backtracking is worked out from the pattern, and V8 gets only text so short that this is
 *    at most `STEPS_PER_CHARACTER` for each character. Matching therefore stays linear in the text.
 */

const STEPS_PER_CHARACTER = 4096;
const LONGEST_PATTERN = 500;
const LONGEST_TEXT = 2 ** 16;

export interface NativeRegex {
  /** Global, so that a search starts at `lastIndex`. */
  readonly regex: RegExp;
  readonly longestText: number;
}

/** The rest of a pattern from some point on. */
interface Rest {
  /** The most steps that one attempt takes. */
  readonly steps: number;
  /** If not, nothing before it is tried again. */
  readonly canFail: boolean;
  /** If known, the character without which it fails in one step. */
  readonly first?: string | undefined;
}

interface Piece {
  readonly source: string;
  /** This piece followed by `rest`, on a text of this length. */
  before(rest: Rest, length: number): Rest;
}

const PUNCTUATION = String.raw`\\[ -/:-@[-\x60{-~]`;
const MEMBER = String.raw`(?:${PUNCTUATION}|\\[nrtf]|[^\\[\]])`;
const TOKEN = new RegExp(
  String.raw`\((?:\?:|\?P?<\w+>)?|\[\^?(?:\\[dws]|${MEMBER})+\]|(?:[*+?]|\{[1-9]\d*(?:,(?:[1-9]\d*)?)?\})\??|\\?.`,
  "gsu",
);
const LITERAL = new RegExp(String.raw`^(?:${PUNCTUATION}|\\[nrtf]|[^\\[\](){}*+?|^$.])$`, "u");
const CONTROLS: Readonly<Record<string, string>> = { "\\n": "\n", "\\r": "\r", "\\t": "\t", "\\f": "\f" };
/** RE2's `\s` is narrower than JavaScript's. */
const SPACES = String.raw`\t\n\f\r\x20`;

export const escaped = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
const characterOf = (token: string): string => CONTROLS[token] ?? token.replace(/^\\/, "");

const sequence = (pieces: readonly Piece[]): Piece => ({
  source: pieces.map((piece) => piece.source).join(""),
  before: (rest, length) => pieces.reduceRight((after, piece) => piece.before(after, length), rest),
});

const choice = (options: readonly Piece[], open: string): Piece => ({
  source: `${open}${options.map((option) => option.source).join("|")})`,
  before: (rest, length) =>
    options
      .map((option) => option.before(rest, length))
      .reduce((a, b) => ({ steps: a.steps + b.steps + 1, canFail: a.canFail && b.canFail })),
});

const single = (source: string, first?: string): Piece => ({
  source,
  before: ({ steps }) => ({ steps: steps + 1, canFail: true, first }),
});

function repeated(atom: string, quantifier: string, flags: string): Piece {
  const bounds = { "*": "0,", "+": "1,", "?": "0,1" }[quantifier[0]] ?? quantifier.replace(/[{}?]/g, "");
  const [least, most = least] = bounds.split(",").map((bound) => (bound === "" ? Infinity : Number(bound)));
  const member = new RegExp(atom, flags);
  return {
    source: atom + quantifier,
    before: ({ steps, canFail, first }, length) => {
      if (!canFail) return { steps: least + 1 + steps, canFail: least > 0 };
      const counts = Math.min(most - least, length) + 1;
      // If the rest cannot start with a repeated character, all counts but one fail at once.
      const attempts = first !== undefined && !member.test(first) ? 1 : counts;
      return { steps: least + 2 * counts + attempts * steps, canFail: true };
    },
  };
}

/** The source of a token that matches one character. */
function atomOf(token: string, flags: string): string {
  if (LITERAL.test(token)) return escaped(characterOf(token));
  if (token === "." || /^\\[dDw]$/.test(token) || (token === "\\W" && !flags.includes("i"))) return token;
  if (token === "\\s" || token === "\\S") return `[${token === "\\S" ? "^" : ""}${SPACES}]`;
  if (!/^\[.+\]$/s.test(token) || token === "[^]") throw new SyntaxError("not a simple pattern");
  // A dash beside a class such as \s would change its meaning once that is spelt out.
  if (/\\s-[^\]]|-\\s/.test(token)) throw new SyntaxError("not a simple class");
  return token.replace(/\\./g, (pair) =>
    pair === "\\s" ? SPACES : /[a-z]/.test(pair) ? pair : escaped(characterOf(pair)),
  );
}

/** Takes tokens up to the end of the group. */
function parseOptions(tokens: string[], flags: string): Piece[] {
  const options: Piece[][] = [[]];
  for (let token = tokens.shift(); token !== undefined && token !== ")"; token = tokens.shift()) {
    if (token === "|") options.push([]);
    else options[options.length - 1].push(parsePiece(token, tokens, flags));
  }
  return options.map(sequence);
}

function parsePiece(token: string, tokens: string[], flags: string): Piece {
  if (token === "^" || token === "$" || (token === "\\b" && !flags.includes("i"))) return single(token);
  if (token.startsWith("(")) {
    const group = choice(parseOptions(tokens, flags), token === "(?:" ? token : "(");
    if (tokens[0] !== "?") return group;
    tokens.shift();
    // JavaScript's own `?` would refuse to let the group match nothing.
    return choice([group, sequence([])], "(?:");
  }
  const atom = atomOf(token, flags);
  if (/^(?:[*+?]|\{.)/.test(tokens[0] ?? "")) return repeated(atom, tokens.shift() as string, flags);
  return single(atom, LITERAL.test(token) ? characterOf(token) : undefined);
}

/** For a pattern that RE2 has accepted, in which `.` matches a line break. Undefined if it is not simple. */
export function nativeRegex(pattern: string): NativeRegex | undefined {
  if (pattern.length > LONGEST_PATTERN) return undefined;
  const flags = pattern.startsWith("(?i)") ? "isu" : "su";
  const tokens = [...(pattern.replace(/^\(\?i\)/, "").match(TOKEN) ?? [])];
  try {
    const options = parseOptions(tokens, flags);
    const whole = choice(options, "(?:");
    const isAnchored = options.every(({ source }) => source.startsWith("^"));
    const isLinear = (length: number) =>
      whole.before({ steps: 1, canFail: false }, length).steps <= STEPS_PER_CHARACTER * (isAnchored ? length : 1);
    let longestText = 0;
    for (let length = 4; length <= LONGEST_TEXT && isLinear(length); length = Math.ceil(length * 1.25))
      longestText = length;
    return longestText === 0 ? undefined : { regex: new RegExp(whole.source, `g${flags}`), longestText };
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}
