import type { RE2JS } from "re2js";
import { rejectRow } from "../data/errors.ts";
import { cached } from "./cached.ts";
import { lazy } from "./lazy.ts";
import { type NativeRegex, nativeRegex } from "./native-regex.ts";

export const re2js = lazy<typeof import("re2js")>("re2js");

/** The matched text and then each group's, which is undefined if the group took no part. */
export type Match = readonly [string, ...(string | undefined)[]] & { readonly index: number };

/** An RE2 regular expression in which, as in ClickHouse, `.` matches a line break too. One search takes linear time. */
export class Regex {
  readonly groupCount: number;
  private readonly linear: RE2JS;
  private readonly native: NativeRegex | undefined;

  constructor(pattern: string) {
    const { RE2JS } = re2js();
    try {
      this.linear = RE2JS.compile(pattern, RE2JS.DOTALL);
    } catch (error) {
      rejectRow(`bad regular expression: ${(error as Error).message}`);
    }
    this.groupCount = this.linear.groupCount();
    this.native = nativeRegex(pattern);
  }

  /** The number of each named group. */
  get groups(): Record<string, number> {
    return this.linear.namedGroups();
  }

  private nativeFor(text: string, from: number): RegExp | undefined {
    const { native } = this;
    if (native === undefined || text.length > native.longestText) return undefined;
    native.regex.lastIndex = from;
    return native.regex;
  }

  test(text: string): boolean {
    return (this.nativeFor(text, 0) ?? this.linear).test(text);
  }

  find(text: string, from = 0): Match | null {
    const native = this.nativeFor(text, from);
    if (native !== undefined) return native.exec(text) as Match | null;
    const matcher = this.linear.matcher(text);
    if (!matcher.find(from)) return null;
    const groups = Array.from({ length: this.groupCount + 1 }, (_, group) => matcher.group(group) ?? undefined);
    return Object.assign(groups, { index: matcher.start() }) as unknown as Match;
  }

  forEach(text: string, visit: (match: Match) => void): void {
    for (let from = 0; from <= text.length; ) {
      const match = this.find(text, from);
      if (match === null) return;
      visit(match);
      from = match.index + match[0].length;
      if (match[0] === "") from += (text.codePointAt(from) ?? 0) > 0xffff ? 2 : 1;
    }
  }
}

export const regex = cached((pattern) => new Regex(pattern));
