/** The tracker protocol's parameters, and the columns that they fill. A reason never quotes a value, which may be private. */

import { EARLIEST, LATEST } from "../data/calendar.ts";
import { reasonOf, rejectRow } from "../data/errors.ts";
import type { EventValue } from "./event-row.ts";
import { columnAt, type EventRow } from "./event-row.ts";

export type TrackerParameters = Record<string, string>;

/** Throws a `RowFault` whose reason goes on from the parameter's name. */
type Reader = (text: string) => EventValue;

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what is taken out
const CONTROLS = /[\x00-\x1f\x7f]/g;
export const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i;

export const textUpTo =
  (most: number) =>
  (given: string): string | null => {
    const text = given.search(CONTROLS) < 0 ? given : given.replaceAll("\t", "    ").replace(CONTROLS, "");
    return text.length > most ? rejectRow(`is longer than ${most} characters`) : text || null;
  };

export function readTime(text: string): number {
  const ms = /^[+-]?\d{1,19}$/.test(text) ? Number(text) + 0 : NaN;
  return ms >= EARLIEST && ms <= LATEST
    ? ms
    : rejectRow("is not whole milliseconds since 1970, within the years 0 to 9999");
}

const int: Reader = (text) =>
  /^[+-]?\d+$/.test(text) && (Number(text) | 0) === Number(text)
    ? Number(text) | 0
    : /^null$/i.test(text)
      ? null
      : rejectRow("is not a 32-bit integer");

const decimal: Reader = (text) =>
  /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text))
    ? Number(text)
    : /^null$/i.test(text)
      ? null
      : rejectRow("is not a decimal number");

const flag: Reader = (text) => (text === "1" || text === "0" ? text === "1" : rejectRow("is not 1 or 0"));
const uuid: Reader = (text) => (UUID.test(text) ? text.toLowerCase() : rejectRow("is not a UUID"));
const side =
  (which: 1 | 2): Reader =>
  (text) =>
    int(/^(\d+)x(\d+)$/.exec(text)?.[which] ?? rejectRow("is not a size such as 1280x720"));

function oneOf(values: Record<string, string>): Reader {
  const known = new Map(Object.entries(values));
  return (text) => known.get(text) ?? rejectRow(`is not one of ${[...known.keys()].join(", ")}`);
}

const EVENTS = {
  pv: "page_view",
  pp: "page_ping",
  se: "struct",
  ev: "struct",
  ue: "unstruct",
  tr: "transaction",
  ti: "transaction_item",
};
const PLATFORMS = ["web", "mob", "pc", "srv", "app", "tv", "cnsl", "iot", "headset"];
const FEATURES = {
  pdf: "pdf",
  fla: "flash",
  java: "java",
  dir: "director",
  qt: "quicktime",
  realp: "realplayer",
  wma: "windowsmedia",
  gears: "gears",
  ag: "silverlight",
};
const upTo128 = textUpTo(128);

/** Pairs of a parameter and its column, by how they are read. */
const TABLE: readonly (readonly [Reader, string])[] = [
  [oneOf(EVENTS), "e event"],
  [oneOf(Object.fromEntries(PLATFORMS.map((name) => [name, name]))), "p platform"],
  [uuid, "eid event_id sid domain_sessionid"],
  [readTime, "dtm dvce_created_tstamp stm dvce_sent_tstamp ttm true_tstamp"],
  [(text) => upTo128(text.split(/[, |]/, 1)[0]), "ip user_ipaddress"],
  [textUpTo(3), "tr_cu tr_currency ti_cu ti_currency"],
  [textUpTo(12), "cd br_colordepth"],
  [textUpTo(100), "tv v_tracker cv v_collector"],
  [
    upTo128,
    "tna name_tracker duid domain_userid fp user_fingerprint nuid network_userid tnuid network_userid cs doc_charset",
  ],
  [
    textUpTo(255),
    `aid app_id uid user_id lang br_lang tz os_timezone tr_id tr_orderid tr_af tr_affiliation tr_ci tr_city tr_st tr_state
     tr_co tr_country ti_id ti_orderid ti_sk ti_sku ti_nm ti_name ti_na ti_name ti_ca ti_category`,
  ],
  [
    textUpTo(1000),
    "ua useragent se_ca se_category se_ac se_action se_pr se_property ev_ca se_category ev_ac se_action ev_pr se_property",
  ],
  [textUpTo(2000), "page page_title"],
  [textUpTo(4096), "se_la se_label ev_la se_label"],
  [textUpTo(10_000), "url page_url refr page_referrer"],
  [
    int,
    "tid txn_id vid domain_sessionidx ti_qu ti_quantity pp_mix pp_xoffset_min pp_max pp_xoffset_max pp_miy pp_yoffset_min pp_may pp_yoffset_max",
  ],
  [decimal, "se_va se_value ev_va se_value tr_tt tr_total tr_tx tr_tax tr_sh tr_shipping ti_pr ti_price"],
  [
    flag,
    `cookie br_cookies ${Object.entries(FEATURES)
      .map(([short, name]) => `f_${short} br_features_${name}`)
      .join(" ")}`,
  ],
  [side(1), "res dvce_screenwidth vp br_viewwidth ds doc_width"],
  [side(2), "res dvce_screenheight vp br_viewheight ds doc_height"],
];

interface Target {
  readonly column: number;
  readonly read: Reader;
  /** Most values are those of the event before. */
  lastText: string | undefined;
  lastValue: EventValue;
}

/** By parameter. A size fills two columns. */
export const TARGETS = new Map<string, Target[]>();
for (const [read, pairs] of TABLE)
  for (const [, name, column] of pairs.matchAll(/(\w+)\s+(\w+)/g))
    TARGETS.set(name, [
      ...(TARGETS.get(name) ?? []),
      { column: columnAt(column), read, lastText: undefined, lastValue: null },
    ]);

/** Runs `read`, and names what it was reading if that fails. */
export function reading<T>(subject: string, read: (text: string) => T, text: string): T {
  try {
    return read(text);
  } catch (error) {
    return rejectRow(`${subject} ${reasonOf(error)}`);
  }
}

export function setParameter(row: EventRow, name: string, text: string): void {
  for (const target of TARGETS.get(name) ?? []) {
    if (text !== target.lastText) target.lastValue = reading(name, target.read, text);
    target.lastText = text;
    row.set(target.column, target.lastValue);
  }
}
