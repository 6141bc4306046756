import Bowser from "bowser";
import type { EventValue } from "./event-row.ts";
import { columnAt, type EventRow } from "./event-row.ts";

const NAMES = [
  "br_name",
  "br_family",
  "br_version",
  "br_type",
  "br_renderengine",
  "os_name",
  "os_family",
  "dvce_type",
  "dvce_ismobile",
];
const COLUMNS = NAMES.map(columnAt);
const AGENT = columnAt("useragent");
const DEVICES: Record<string, string> = {
  desktop: "Computer",
  mobile: "Mobile",
  tablet: "Tablet",
  tv: "Digital media receiver",
};
/** Reading an agent takes as long as all else for several events, and few differ. */
const MOST_REMEMBERED = 20_000;
const remembered = new Map<string, readonly EventValue[]>();

function valuesOf(agent: string): EventValue[] {
  const { browser, engine, os, platform } = Bowser.parse(agent);
  const isMobile = platform.type === "mobile" || platform.type === "tablet";
  const withVersion = (name = "", version = "") => name && `${name} ${version}`.trim();
  const type = platform.type === "bot" ? "Robot" : engine.name && (isMobile ? "Browser (mobile)" : "Browser");
  const texts = [
    withVersion(browser.name, browser.version?.split(".")[0]),
    browser.name,
    browser.version,
    type,
    engine.name?.toUpperCase(),
    withVersion(os.name, os.name === "Windows" ? os.versionName : os.version?.split(".")[0]),
    os.name,
    DEVICES[platform.type ?? ""],
  ];
  return [...texts.map((text) => text || null), platform.type ? isMobile : null];
}

export function setAgentColumns(row: EventRow): void {
  const agent = row.values[AGENT] as string | null;
  if (agent === null) return;
  let values = remembered.get(agent);
  if (values === undefined) {
    if (remembered.size === MOST_REMEMBERED) remembered.clear();
    values = valuesOf(agent);
    remembered.set(agent, values);
  }
  for (let i = 0; i < COLUMNS.length; i++) row.set(COLUMNS[i], values[i]);
}
