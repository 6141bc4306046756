// A user's compiler reads the declarations of these modules, so they must not lead to Node's types or the engine's.
export { TidemarkError } from "./data/errors.ts";
export type { HostValue } from "./data/host-values.ts";
export type {
  Database,
  ExecOptions,
  InsertOptions,
  InsertResult,
  OpenOptions,
  QueryOptions,
} from "./database/database.ts";
export { open } from "./database/open.ts";
export type { ColumnInfo, Query, QueryStats } from "./database/query.ts";
export { type ConnectOptions, connect } from "./database/remote.ts";
