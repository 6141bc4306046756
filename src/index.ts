export { TidemarkError } from "./data/errors.ts";
export type { HostValue } from "./data/host-values.ts";
export type { Database, ExecOptions, InsertOptions, QueryOptions } from "./database/database.ts";
export { type OpenOptions, open } from "./database/local.ts";
export type { ColumnInfo, Query } from "./database/query.ts";
export { type ConnectOptions, connect } from "./database/remote.ts";
export type { QueryStats } from "./database/results.ts";
export type { InsertResult } from "./database/stream.ts";
