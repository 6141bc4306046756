/** Grok patterns: regular expressions in which `%{KIND:name}` stands for a well-known kind of text. */

import { rejectRow } from "../data/errors.ts";
import { suggestion } from "../data/suggest.ts";
import type { RecordValue } from "../data/value.ts";
import { cached } from "./cached.ts";
import { DAY_NAMES, MONTH_NAMES } from "./date-parts.ts";
import { Regex } from "./regex.ts";

const { raw } = String;
const fullOrShort = (names: readonly string[]): string =>
  `(?i:${names.map((name) => `${name.slice(0, 3)}(?:${name.slice(3)})?`).join("|")})`;

/** Each kind's names, and its pattern. */
const DEFINITIONS: Readonly<Record<string, string>> = {
  DATA: raw`[^\n]*?`,
  GREEDYDATA: raw`[^\n]*`,
  SPACE: raw`\s*`,
  NOTSPACE: raw`\S+`,
  WORD: raw`\b\w+\b`,
  INT: raw`[-+]?\d+`,
  POSINT: raw`\b[1-9]\d*\b`,
  NONNEGINT: raw`\b\d+\b`,
  "NUMBER BASE10NUM": raw`[-+]?(?:\d+(?:\.\d+)?|\.\d+)`,
  BASE16NUM: "[-+]?(?:0x)?[[:xdigit:]]+",
  "QUOTEDSTRING QS": raw`"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`,
  UUID: "[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}",
  "USERNAME USER": raw`[\w.-]+`,
  EMAILADDRESS: raw`[\w.+=:-]+@%{HOSTNAME}`,
  MAC: raw`[[:xdigit:]]{2}(?:[:-][[:xdigit:]]{2}){5}|[[:xdigit:]]{4}(?:\.[[:xdigit:]]{4}){2}`,
  OCTET: raw`25[0-5]|2[0-4]\d|[01]?\d?\d`,
  IPV4: raw`\b%{OCTET}(?:\.%{OCTET}){3}\b`,
  HEXTET: "[[:xdigit:]]{1,4}",
  IPV6: "(?:%{HEXTET}:){6}(?:%{IPV4}|%{HEXTET}:%{HEXTET})|(?:%{HEXTET}(?::%{HEXTET}){0,6})?::(?:(?:%{HEXTET}:){0,6}(?:%{IPV4}|%{HEXTET}))?",
  IP: "%{IPV6}|%{IPV4}",
  "HOSTNAME HOST": raw`\b[[:alnum:]][[:alnum:]-]*(?:\.[[:alnum:]][[:alnum:]-]*)*`,
  "IPORHOST SYSLOGHOST": "%{IP}|%{HOSTNAME}",
  HOSTPORT: "%{IPORHOST}:%{POSINT}",
  UNIXPATH: raw`(?:/[\w%!$@:.,+~-]*)+`,
  WINPATH: raw`(?:[A-Za-z]:|\\)(?:\\[^\\?*]*)+`,
  PATH: "%{UNIXPATH}|%{WINPATH}",
  URIPROTO: "[A-Za-z][[:alnum:]+.-]*",
  URIHOST: "%{IPORHOST}(?::%{POSINT})?",
  URIPATH: raw`/[^\s?"]*`,
  URIPARAM: raw`\?[^\s"]*`,
  URIPATHPARAM: "%{URIPATH}%{URIPARAM}?",
  URI: raw`%{URIPROTO}://(?:[^\s@/]+@)?%{URIHOST}?%{URIPATHPARAM}?`,
  YEAR: raw`\d{4}|\d{2}`,
  MONTH: fullOrShort(MONTH_NAMES),
  MONTHNUM: "1[0-2]|0?[1-9]",
  MONTHDAY: raw`3[01]|[12]\d|0?[1-9]`,
  DAY: fullOrShort(DAY_NAMES),
  HOUR: raw`2[0-3]|[01]?\d`,
  MINUTE: raw`[0-5]\d`,
  SECOND: raw`(?:60|[0-5]?\d)(?:[:.,]\d+)?`,
  TIME: "%{HOUR}:%{MINUTE}(?::%{SECOND})?",
  DATE_US: "%{MONTHNUM}[/-]%{MONTHDAY}[/-]%{YEAR}",
  DATE_EU: "%{MONTHDAY}[./-]%{MONTHNUM}[./-]%{YEAR}",
  DATE: "%{DATE_US}|%{DATE_EU}",
  DATESTAMP: "%{DATE}[- ]%{TIME}",
  TZ: "UTC|[A-Z][SD]T",
  ISO8601_TIMEZONE: "Z|[-+]%{HOUR}:?%{MINUTE}",
  TIMESTAMP_ISO8601: "%{YEAR}-%{MONTHNUM}-%{MONTHDAY}[T ]%{HOUR}:?%{MINUTE}(?::?%{SECOND})?%{ISO8601_TIMEZONE}?",
  HTTPDATE: "%{MONTHDAY}/%{MONTH}/%{YEAR}:%{TIME} %{INT}",
  SYSLOGTIMESTAMP: "%{MONTH} +%{MONTHDAY} %{TIME}",
  LOGLEVEL: "(?i:trace|debug|info|notice|warn(?:ing)?|err(?:or)?|crit(?:ical)?|alert|fatal|severe|emerg(?:ency)?)",
};

function definitionOf(kind: string): string {
  const names = Object.keys(DEFINITIONS);
  const found = names.find((each) => each.split(" ").includes(kind));
  if (found !== undefined) return DEFINITIONS[found];
  return rejectRow(`grok has no pattern ${kind}; ${suggestion(kind, names.join(" ").split(" "), "patterns")}`);
}

/** A function from text to its named parts. */
export const grok = cached((pattern): ((text: string) => RecordValue) => {
  // A field's name may hold characters that a group's may not.
  const fields = new Map<string, string>();
  const expand = (source: string): string =>
    source.replace(/%\{(\w+)(?::([^:{}]+))?(?::\w+)?\}/g, (_, kind: string, field?: string) => {
      if (field === undefined) return `(?:${expand(definitionOf(kind))})`;
      const group = `grok__${fields.size}`;
      fields.set(group, field);
      return `(?P<${group}>${expand(definitionOf(kind))})`;
    });
  const source = expand(pattern);
  const [anywhere, whole] = [new Regex(source), new Regex(`^(?:${source})$`)];
  const groups = Object.entries(whole.groups).sort(([, a], [, b]) => a - b);
  return (text) => {
    const match = whole.find(text) ?? anywhere.find(text);
    const parts: RecordValue = new Map();
    for (const [group, number] of groups) {
      const part = match?.[number];
      if (part !== undefined) parts.set(fields.get(group) ?? group, part);
    }
    return parts;
  };
});
