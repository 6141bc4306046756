/** The system tables, which say what each running query and view is doing. */

import type { StreamRecord } from "../storage/catalog-store.ts";
import { columnsSql } from "../storage/catalog-store.ts";

const [TEXT, COUNT, TIME] = ["string", "int64", "datetime64(3)"];

export const SYSTEM_COLUMNS = {
  "system.queries": {
    name: TEXT,
    kind: TEXT,
    status: TEXT,
    read: COUNT,
    used: COUNT,
    filtered: COUNT,
    late: COUNT,
    corrected: COUNT,
    rejected: COUNT,
    future: COUNT,
    written: COUNT,
    backlog: COUNT,
    state_bytes: COUNT,
    watermark: TIME,
    held_by: TEXT,
    sql: TEXT,
  },
  "system.timelines": {
    query: TEXT,
    stream: TEXT,
    time: TEXT,
    key: TEXT,
    watermark: TIME,
    holds_back: "bool",
    backlog: COUNT,
    follows_clock: "bool",
  },
  "system.shards": {
    query: TEXT,
    stage: COUNT,
    routing: TEXT,
    shard: COUNT,
    rows: COUNT,
    entries: COUNT,
    state_bytes: COUNT,
    backlog: COUNT,
  },
  "system.hot_keys": { query: TEXT, stage: COUNT, routing: TEXT, key: TEXT, rows: COUNT, share: "float64" },
  "system.late_rows": {
    query: TEXT,
    stream: TEXT,
    position: COUNT,
    reason: TEXT,
    row: TEXT,
    time: TIME,
    watermark: TIME,
  },
};

/** Every table ends with these, which are NULL but on a cluster. */
export const PLACE_COLUMNS = { node: TEXT, task: TEXT };

export type SystemTable = keyof typeof SYSTEM_COLUMNS;

export const SYSTEM_TABLE_NAMES = Object.keys(SYSTEM_COLUMNS) as readonly SystemTable[];

export function systemTableRecord(written: string): Omit<StreamRecord, "id"> | undefined {
  const name = SYSTEM_TABLE_NAMES.find((each) => each === written.toLowerCase());
  const columns =
    name &&
    columnsSql({ ...SYSTEM_COLUMNS[name], ...PLACE_COLUMNS }).map((column, i) => ({ ...column, id: i + 1, since: 0 }));
  return name && columns && { name, salt: 0, dialect: "timeplus", settings: [], columns };
}
