/** What the server has, and the SQL that names it. */

import type { ColumnInfo } from "../src/database/query.ts";
import { rowsOf } from "./api.ts";

/** Always in quotes, as a name from a file may be a keyword. */
export const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export interface StreamInfo {
  readonly name: string;
  /** Null where Kafka or another service has the rows. */
  readonly rows: number | null;
  readonly bytes: number | null;
  readonly ttl: string | null;
}

/** A view that is not materialized has the status `view`, and no figures. */
export interface ViewInfo {
  readonly name: string;
  readonly status: string;
  readonly error: string | null;
  readonly warning: string | null;
}

export interface Timeline {
  readonly query: string;
  readonly stream: string | null;
  readonly time: string | null;
  readonly key: string | null;
  readonly watermark: Date | null;
  readonly holds_back: boolean;
  readonly backlog: number | null;
  readonly follows_clock: boolean;
  readonly node?: string | null;
}

export const listStreams = () => rowsOf<StreamInfo>("show streams");
export const listViews = () => rowsOf<ViewInfo>("show views");
export const listAll = async () => ({ streams: await listStreams(), views: await listViews() });

export const columnsOf = (name: string) => rowsOf<ColumnInfo & { default: string | null }>(`describe ${quoted(name)}`);

export const definitionOf = async (name: string): Promise<string> =>
  (await rowsOf<{ statement: string }>(`show create ${quoted(name)}`))[0].statement;

/** A view's results so far, and then each new one and each correction. */
export const watchSql = (view: string): string =>
  `select * from ${quoted(view)} emit changelog settings seek_to = 'earliest'`;
