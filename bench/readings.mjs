// Seeded sensor readings: 10,000 skewed devices, 5,000 events a second, each up to 2 s out of order.
import { closeSync, existsSync, openSync, renameSync, writeSync } from "node:fs";

const REGIONS = ["eu-west", "eu-north", "us-east", "us-west", "ap-south", "sa-east"];
const START = Date.UTC(2026, 2, 1);
const DEVICES = 10_000;

function seeded(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let t = Math.imul(state ^ (state >>> 15), 1 | state);
    t = (t + Math.imul(t ^ (t >>> 7), 61 | t)) ^ t;
    return ((t ^ (t >>> 14)) >>> 0) / 2 ** 32;
  };
}

function reading(i, random) {
  const device = Math.floor(random() ** 2 * DEVICES);
  return {
    ts: new Date(START + 2000 + Math.floor(i / 5) - Math.floor(random() * 2000)).toISOString(),
    device: `dev-${device}`,
    region: REGIONS[device % 6],
    visitor: Math.floor(i / 50 + random() * 20_000),
    reading: (random() * 100).toFixed(2),
    status: random() < 0.01 ? 500 : 200,
    path: `/v1/meters/${device % 97}/sample`,
  };
}

/** The keys in a random order, with random spacing, and with fields that come and go. */
function variedLine(row, random) {
  const members = ["ts", "device", "region"].map((key) => [key, `"${row[key]}"`]);
  members.push(["visitor", row.visitor], ["reading", row.reading], ["status", row.status]);
  if (random() < 0.7) members.push(["path", `"${row.path}"`]);
  if (random() < 0.2) members.push(["note", '"after service"']);
  if (random() < 0.1) members.push(["battery", '{"level":71,"charging":false}']);
  for (let i = members.length - 1; i > 0; i--) {
    const j = Math.floor(random() * (i + 1));
    [members[i], members[j]] = [members[j], members[i]];
  }
  const space = () => (random() < 0.3 ? " " : "");
  return `{${members.map(([key, value]) => `${space()}"${key}":${space()}${value}`).join(",")}}`;
}

export const LINES = {
  json: (row) =>
    `{"ts":"${row.ts}","device":"${row.device}","region":"${row.region}","visitor":${row.visitor},` +
    `"reading":${row.reading},"status":${row.status},"path":"${row.path}"}`,
  varied: variedLine,
  csv: (row) => Object.values(row).join(","),
};

/** Each call of the result gives the next reading. */
export function readingsOf() {
  const random = seeded(1);
  let i = 0;
  return () => reading(i++, random);
}

/** Every form holds the same readings. A file that is there already is kept. */
export function writeReadings(path, form, count) {
  if (existsSync(path)) return path;
  const [next, styleRandom] = [readingsOf(), seeded(2)];
  const descriptor = openSync(`${path}.part`, "w");
  const lines = form === "csv" ? ["ts,device,region,visitor,reading,status,path"] : [];
  for (let i = 0; i < count; i++) {
    lines.push(LINES[form](next(), styleRandom));
    if (lines.length >= 20_000 || i === count - 1) writeSync(descriptor, `${lines.splice(0).join("\n")}\n`);
  }
  closeSync(descriptor);
  renameSync(`${path}.part`, path);
  return path;
}
