/** URLs and IP addresses. A URL's parts come out as written, which Node's `URL` would normalize or refuse. */

import { shown } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { BOOL, STRING } from "../data/types.ts";
import type { Value } from "../data/value.ts";
import { cached } from "./cached.ts";
import type { ScalarFunction } from "./definition.ts";
import { lazy } from "./lazy.ts";

const net = lazy<typeof import("node:net")>("node:net");

const EXAMPLE = "https://me@www.example.com:8080/a/b?x=1&y=2#top";

/** Each pattern is anchored, and no two of its neighbouring runs share a character, so it takes linear time. */
const PARTS = {
  protocol: /^([a-z][a-z\d+.-]*):(?!\d)/i,
  domain: /^(?:(?:[a-z][a-z\d+.-]*:)?\/\/|(?=[^/?#.]*\.))(?:[^/?#@]*@)?(\[[^\]/]*\]|[^/?#:\s]*)(?![^/?#:])/i,
  path: /^(?:(?:[a-z][a-z\d+.-]*:)?\/\/)?[^/?#]*([^?#]*)/i,
  query_string: /^[^?#]*\?([^#]*)/,
  fragment: /^[^#]*#(.*)/s,
};

const partOf = (url: string, pattern: RegExp): string => pattern.exec(url)?.[1] ?? "";

const urlPart = (name: keyof typeof PARTS, what: string, result: string): ScalarFunction => ({
  names: [name],
  params: ["url:string"],
  returns: STRING,
  call: (url: string) => partOf(url, PARTS[name]),
  summary: `A URL's ${what}, as written; empty if it has none.`,
  examples: [[`${name}('${EXAMPLE}')`, `"${result}"`]],
});

function familyOf(address: string): "ipv4" | "ipv6" {
  const version = net().isIP(address) || rejectRow(`${shown(address)} is not an IP address`);
  return version === 4 ? "ipv4" : "ipv6";
}

const subnet = cached((range): ((address: string) => boolean) => {
  const [, start, bits] = /^([^/]+)\/(\d+)$/.exec(range) ?? rejectRow(`${shown(range)} is not a range like 10.0.0.0/8`);
  const family = familyOf(start);
  if (Number(bits) > (family === "ipv4" ? 32 : 128)) rejectRow(`the prefix of ${shown(range)} is too long`);
  const list = new (net().BlockList)();
  list.addSubnet(start, Number(bits), family);
  return (address) => familyOf(address) === family && list.check(address, family);
});

function toIpv4(value: Value): string {
  if (typeof value === "number" && value >>> 0 === value)
    return [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join(".");
  return typeof value === "string" && net().isIPv4(value) ? value : rejectRow(`${shown(value)} is not an IPv4 address`);
}

export const NETWORK: readonly ScalarFunction[] = [
  urlPart("protocol", "scheme", "https"),
  urlPart("domain", "host", "www.example.com"),
  urlPart("path", "path", "/a/b"),
  urlPart("query_string", "query", "x=1&y=2"),
  urlPart("fragment", "fragment", "top"),
  {
    names: ["extract_url_parameter"],
    params: ["url:string", "name:string"],
    returns: STRING,
    call: (url: string, name: string) =>
      partOf(url, PARTS.query_string)
        .split("&")
        .find((pair) => pair.startsWith(`${name}=`))
        ?.slice(name.length + 1) ?? "",
    summary: "The first value of a parameter in a URL's query, as written; empty if it has none.",
    examples: [[`extract_url_parameter('${EXAMPLE}', 'y')`, '"2"']],
  },
  {
    names: ["ipv4_num_to_string", "to_ipv4"],
    params: ["value:any"],
    returns: STRING,
    call: toIpv4,
    summary: "An IPv4 address as text, from its number or its text.",
    examples: [["ipv4_num_to_string(3232235777)", '"192.168.1.1"']],
  },
  {
    names: ["is_ip_address_in_range"],
    params: ["address:string", "range:string"],
    returns: BOOL,
    check: ([, range]) => typeof range === "string" && subnet(range),
    call: (address: string, range: string) => subnet(range)(address),
    summary: "Whether an address lies in a CIDR range of its own version.",
    examples: [
      ["is_ip_address_in_range('10.1.2.3', '10.0.0.0/8')", "true"],
      ["is_ip_address_in_range('::ffff:10.1.2.3', '10.0.0.0/8')", "false"],
    ],
  },
];
