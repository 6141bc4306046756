import { fail } from "../data/errors.ts";
import type { HostValue } from "../data/host-values.ts";
import type { Parameters } from "../sql/cursor.ts";
import { type Pages, Query, WARNING_COLUMN } from "./query.ts";

export interface OpenOptions {
  /** The data folder, which is made if need be. Without one, everything is in memory. */
  readonly dir?: string | undefined;
  /** The most threads that one query uses to read a long history. */
  readonly threads?: number | undefined;
  /** A manual clock starts at the real time, and moves only by `advance`. */
  readonly clock?: "system" | "manual" | undefined;
  /** Whether SQL may define functions in JavaScript, which run with the rights of this process. It may unless this is false. */
  readonly allowJavaScript?: boolean | undefined;
}

export interface ExecOptions {
  /** For `?`, `$1`, `$name`, `:name` and `{name}`. */
  readonly params?: Parameters | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface QueryOptions extends ExecOptions {
  readonly rowMode?: "object" | "array" | undefined;
  /** From `Query.cursor`. */
  readonly cursor?: string | undefined;
}

export interface InsertOptions {
  /** An insert with a key that the stream has seen lately adds nothing. */
  readonly idempotencyKey?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface InsertResult {
  readonly rows: number;
  /** The idempotency key had been seen, so nothing was added. */
  readonly isDuplicate: boolean;
}

/** What differs between a database in this process and one on a server. */
export interface Backend {
  start(sql: string, options: QueryOptions): Promise<Pages>;
  insert(stream: string, rows: readonly object[], options: InsertOptions): Promise<InsertResult>;
  idle(): Promise<void>;
  advance(ms: number): Promise<void>;
  close(): Promise<void>;
}

export class Database {
  readonly #backend: Backend;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  /** Runs statements to their end. */
  async exec(sql: string, options: ExecOptions = {}): Promise<void> {
    const query = await this.query(sql, { ...options, rowMode: "array" });
    if (query.isLive) {
      await query.close();
      fail("never_ends", "this query never ends", undefined, "read it with query(), or select from table(stream)");
    }
    const isWarnings = query.columns[0]?.name === WARNING_COLUMN;
    for await (const [first] of query) if (isWarnings) process.emitWarning(String(first), "TidemarkWarning");
  }

  /** Runs statements, and gives the rows of the last. It resolves once subscribed, so every later insert is seen. */
  query<Row = HostValue[]>(sql: string, options: QueryOptions & { readonly rowMode: "array" }): Promise<Query<Row>>;
  query<Row = Record<string, HostValue>>(sql: string, options?: QueryOptions): Promise<Query<Row>>;
  async query<Row>(sql: string, options: QueryOptions = {}): Promise<Query<Row>> {
    options.signal?.throwIfAborted();
    if (typeof sql !== "string") fail("usage", "SQL is a string");
    return new Query(await this.#backend.start(sql, options), options.rowMode === "array", options.signal);
  }

  /** Resolves when the rows are durable. They are one append: all are stored, or none. */
  async insert(stream: string, rows: readonly object[], options: InsertOptions = {}): Promise<InsertResult> {
    options.signal?.throwIfAborted();
    if (!Array.isArray(rows)) fail("bad_row", "insert takes an array of rows");
    if (options.idempotencyKey !== undefined && typeof options.idempotencyKey !== "string")
      fail("bad_key", "an idempotency key is a string");
    return this.#backend.insert(stream, rows, options);
  }

  /** Resolves when all accepted input is processed, and its results are with their readers. */
  idle(): Promise<void> {
    return this.#backend.idle();
  }

  /** Moves a manual clock, and fires the timers on the way. */
  async advance(ms: number): Promise<void> {
    if (!(Number.isInteger(ms) && ms >= 0))
      fail("usage", "advance takes a whole number of milliseconds, and time does not go back");
    return this.#backend.advance(ms);
  }

  close(): Promise<void> {
    return this.#backend.close();
  }
}
