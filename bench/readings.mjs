// Seeded sensor readings: 10,000 skewed devices, 5,000 events a second, each up to 2 s out of order.
import { join } from "node:path";
import { seeded, writeLines } from "./generate.mjs";

const REGIONS = ["eu-west", "eu-north", "us-east", "us-west", "ap-south", "sa-east"];
const START = Date.UTC(2026, 2, 1);
const DEVICES = 10_000;
const COLUMNS = {
  ts: "timestamp",
  device: "varchar",
  region: "varchar",
  visitor: "bigint",
  reading: "double",
  status: "int",
  path: "varchar",
};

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

/** The input `r`. Every form holds the same readings. */
export function readingsInputs(data, form, count) {
  const [next, styleRandom] = [readingsOf(), seeded(2)];
  const path = join(data, `${form}-${count}.${form === "csv" ? "csv" : "ndjson"}`);
  const header = form === "csv" ? Object.keys(COLUMNS).join(",") : undefined;
  writeLines(path, count, () => LINES[form](next(), styleRandom), header);
  return { r: { path, columns: COLUMNS, time: "ts", delaySeconds: 2 } };
}
