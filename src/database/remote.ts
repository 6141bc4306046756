import { EventEmitter, once } from "node:events";
import type { IncomingMessage } from "node:http";
import { fail, failOnFault, RowFault, TidemarkError } from "../data/errors.ts";
import { fromHost, toHost } from "../data/host-values.ts";
import { LIMITS } from "../data/limits.ts";
import { Database } from "./database.ts";
import { HttpClient } from "./http-client.ts";
import { plainObject, refuseRow } from "./incoming-rows.ts";
import type { Page, Pages, QueryStats } from "./query.ts";
import { type Ending, fromWire, type Opening, type Progress, toWire, type WirePage } from "./wire.ts";

export interface ConnectOptions {
  readonly token: string;
}

const checkedWire = (value: unknown) => toWire(toHost(fromHost(value)));

function rowToWire(row: Record<string, unknown>): object {
  const fields = { ...row };
  for (const name in fields) {
    const value = fields[name];
    if (typeof value !== "string" && !Number.isFinite(value)) fields[name] = checkedWire(value);
  }
  return fields;
}

const lost = () => new TidemarkError({ code: "disconnected", message: "the connection to the server was lost" });

/** Reads ahead of its reader up to a limit, as a query in this process does. */
class RemotePages implements Pages {
  id = "";
  columns: Opening["columns"] = [];
  isLive = false;
  firstCursor: string | undefined;
  readonly stats: QueryStats = { late: 0, rejected: 0 };
  private readonly response: IncomingMessage;
  private readonly onEnd: () => void;
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private readonly queue: { readonly page: WirePage; readonly size: number }[] = [];
  private queuedSize = 0;
  private rowCount = 0;
  private ending: { readonly error?: Error | undefined } | undefined;

  constructor(response: IncomingMessage, onEnd: () => void) {
    this.response = response;
    this.onEnd = onEnd;
    let unfinished = "";
    response.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() as string;
      for (const line of lines) if (line !== "") this.take(JSON.parse(line), line.length);
      if (this.isFull) response.pause();
      this.changes.emit("change");
    });
    response.on("error", () => this.end(lost())).on("close", () => this.end(lost()));
  }

  private get isFull(): boolean {
    return this.queuedSize > LIMITS.subscriberBytes;
  }

  private take(message: Opening | WirePage | Ending, size: number): void {
    if ("id" in message) {
      ({ id: this.id, columns: this.columns, isLive: this.isLive, cursor: this.firstCursor } = message);
      return;
    }
    Object.assign(this.stats, message.stats);
    if ("rows" in message) {
      if (message.rows.length === 0) return;
      this.queue.push({ page: message, size });
      this.queuedSize += size;
      this.rowCount += message.rows.length;
    } else this.end(message.error && new TidemarkError(message.error));
  }

  private end(error?: Error): void {
    this.ending ??= { error };
    this.onEnd();
    this.changes.emit("change");
  }

  private async until(isEnough: () => boolean): Promise<void> {
    while (this.ending === undefined && !isEnough()) await once(this.changes, "change");
  }

  async opened(): Promise<this> {
    await this.until(() => this.id !== "");
    if (this.id === "") throw lost();
    return this;
  }

  /** Without progress, the query has ended on the server. */
  async catchUp(progress: Progress[string] | undefined): Promise<void> {
    await this.until(() => this.isFull || this.rowCount >= (progress?.rows ?? Infinity));
    Object.assign(this.stats, progress?.stats);
  }

  async next(): Promise<Page | undefined> {
    await this.until(() => this.queue.length > 0);
    const first = this.queue.shift();
    if (first === undefined && this.ending?.error) throw this.ending.error;
    if (first === undefined) return undefined;
    this.queuedSize -= first.size;
    if (!this.isFull) this.response.resume();
    const { rows, cursors } = first.page;
    return { length: rows.length, valuesOf: (row) => rows[row].map(fromWire), cursorAfter: (row) => cursors?.[row] };
  }

  close(): void {
    if (this.ending === undefined) this.response.destroy();
    this.end();
  }
}

/** The API of `open`, on a server. */
export async function connect(url: string | URL, { token }: ConnectOptions): Promise<Database> {
  const client = new HttpClient(url, token);
  const queries = new Set<RemotePages>();

  await client.call("v1/access", {});
  return new Database({
    async start(sql, { params, cursor, signal }) {
      const body = { sql, cursor, params: failOnFault(undefined, () => checkedWire(params ?? [])) };
      const pages: RemotePages = new RemotePages(await client.post("v1/sql", body, signal), () =>
        queries.delete(pages),
      );
      queries.add(pages);
      if (client.isClosed) pages.close();
      return pages.opened();
    },
    async insert(stream, objects, { idempotencyKey, signal }) {
      const rows = Array.from(objects, (object, i) => {
        try {
          return rowToWire(plainObject(object));
        } catch (error) {
          throw error instanceof RowFault ? refuseRow(`row ${i + 1}`, error.reason) : error;
        }
      });
      const headers = idempotencyKey === undefined ? {} : { "idempotency-key": encodeURIComponent(idempotencyKey) };
      const answer = await client.call<{ rows: number; duplicate: boolean }>(
        `v1/streams/${encodeURIComponent(stream)}/events`,
        rows,
        signal,
        headers,
      );
      return { rows: answer.rows, isDuplicate: answer.duplicate };
    },
    async idle() {
      const opened = [...queries].filter(({ id }) => id !== "");
      const progress = await client.call<Progress>("v1/idle", { queries: opened.map(({ id }) => id) });
      await Promise.all(opened.map((pages) => pages.catchUp(progress[pages.id])));
      await new Promise(setImmediate);
    },
    advance: async () => fail("usage", "a server's clock cannot be advanced"),
    async close() {
      client.isClosed = true;
      for (const pages of queries) pages.close();
    },
  });
}
