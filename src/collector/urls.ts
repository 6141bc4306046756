/** The columns that follow from the page's URL and the referrer's. Nothing in them is decoded or normalized. */

import { unescape as decodeLoosely } from "node:querystring";
import { queryParameters } from "./envelope.ts";
import { columnAt, columnsAt, type EventRow } from "./event-row.ts";
import type { TrackerParameters } from "./parameters.ts";
import { reading, readTime, textUpTo } from "./parameters.ts";

/** RFC 3986, appendix B. Any text matches. */
const URL_PARTS = /^(?:([a-z][a-z\d+.-]*):)?(?:\/\/([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$/is;

const partsFor = (prefix: string, pathLength: number) => ({
  port: columnAt(`${prefix}port`),
  texts: Object.entries({ scheme: 16, host: 255, path: pathLength, query: 6000, fragment: 3000 }).map(
    ([part, most]) => ({
      name: prefix + part,
      column: columnAt(prefix + part),
      read: textUpTo(most),
    }),
  ),
});

const [PAGE, REFERRER] = [partsFor("page_url", 3000), partsFor("refr_url", 6000)];
const AT = columnsAt(
  "page_url",
  "page_referrer",
  "mkt_clickid",
  "mkt_network",
  "refr_domain_userid",
  "refr_dvce_tstamp",
);

const CAMPAIGN = Object.entries({ medium: 255, source: 255, term: 255, campaign: 255, content: 500 }).map(
  ([part, most]) => ({
    name: `utm_${part}`,
    column: columnAt(`mkt_${part}`),
    read: textUpTo(most),
  }),
);
const NETWORKS = Object.entries({ gclid: "Google", msclkid: "Microsoft", dclid: "DoubleClick" });
const HAS_MARKETING = /utm_|clid=|clkid=|_sp=|%/;

/** Returns the query. */
function setParts(row: EventRow, url: string, { port, texts }: typeof PAGE): string {
  const [, scheme = "", authority = "", path, query = "", fragment = ""] = URL_PARTS.exec(url) as RegExpExecArray;
  const place = authority.slice(authority.lastIndexOf("@") + 1);
  const [suffix = "", digits] = /:(\d{0,9})$/.exec(place) ?? [];
  const parts = [scheme, place.slice(0, place.length - suffix.length), path, query, fragment];
  for (const [i, { name, column, read }] of texts.entries()) row.set(column, reading(name, read, parts[i]));
  row.set(port, digits ? Number(digits) : scheme === "https" ? 443 : 80);
  return query;
}

function setMarketing(row: EventRow, query: TrackerParameters): void {
  for (const { name, column, read } of CAMPAIGN) row.set(column, reading(name, read, query[name] ?? ""));
  const [click, network] = NETWORKS.find(([name]) => query[name] !== undefined) ?? [];
  if (click && network) {
    row.set(AT.mkt_clickid, reading(click, textUpTo(1000), query[click]));
    row.set(AT.mkt_network, network);
  }
  const [id, time] = query._sp?.split(".") ?? [];
  if (id !== undefined) row.set(AT.refr_domain_userid, reading("the id in _sp", textUpTo(128), id));
  if (time) row.set(AT.refr_dvce_tstamp, reading("the time in _sp", readTime, time));
}

export function setUrlColumns(row: EventRow): void {
  const [page, referrer] = [AT.page_url, AT.page_referrer].map((column) =>
    (row.values[column] as string | null)?.replaceAll(" ", "%20"),
  );
  if (referrer !== undefined) setParts(row, referrer, REFERRER);
  if (page === undefined) return;
  row.set(AT.page_url, page);
  const query = setParts(row, page, PAGE);
  if (HAS_MARKETING.test(query)) setMarketing(row, queryParameters(query, decodeLoosely));
}
