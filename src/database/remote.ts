import { EventEmitter, once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { text } from "node:stream/consumers";
import { fail, failOnFault, RowFault, TidemarkError } from "../data/errors.ts";
import { fromHost, toHost } from "../data/host-values.ts";
import { LIMITS } from "../data/limits.ts";
import { Database } from "./database.ts";
import { plainObject, refuseRow } from "./incoming-rows.ts";
import type { Page, Pages } from "./query.ts";
import type { QueryStats } from "./results.ts";
import {
  checkRequestSize,
  type Ending,
  fromWire,
  type Opening,
  type Progress,
  TYPED_JSON,
  toWire,
  type WirePage,
} from "./wire.ts";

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
  if (!/^https?:\/\//.test(String(url)) || !URL.canParse(String(url)))
    fail("usage", `${url} is not a URL such as http://127.0.0.1:7878`);
  const base = new URL(String(url).replace(/\/?$/, "/"));
  const queries = new Set<RemotePages>();
  let isClosed = false;

  async function post(path: string, body: unknown, signal?: AbortSignal, more = {}): Promise<IncomingMessage> {
    if (isClosed) fail("closed", "the database is closed");
    const headers = {
      authorization: `Bearer ${token?.trim()}`,
      "content-type": TYPED_JSON,
      accept: TYPED_JSON,
      ...more,
    };
    const bytes = Buffer.from(JSON.stringify(body));
    checkRequestSize(bytes.length);
    const send = base.protocol === "https:" ? httpsRequest : httpRequest;
    const request = send(new URL(path, base), { method: "POST", headers });
    const abort = () => request.destroy(signal?.reason);
    signal?.addEventListener("abort", abort);
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      request.on("response", resolve).on("error", reject).end(bytes),
    )
      .catch((error) => {
        signal?.throwIfAborted();
        return fail("disconnected", `cannot reach ${base.origin}: ${error.message || error.code}`);
      })
      .finally(() => signal?.removeEventListener("abort", abort));
    if (response.statusCode === 200) return response;
    const answer = await text(response);
    if (answer.startsWith('{"error":{')) throw new TidemarkError(JSON.parse(answer).error);
    return fail("disconnected", `${base.origin} answered ${response.statusCode} ${response.statusMessage}`);
  }

  const call = async (...request: Parameters<typeof post>) => JSON.parse(await text(await post(...request)));

  await call("v1/access", {});
  return new Database({
    async start(sql, { params, cursor, signal }) {
      const body = { sql, cursor, params: failOnFault(undefined, () => checkedWire(params ?? [])) };
      const pages: RemotePages = new RemotePages(await post("v1/sql", body, signal), () => queries.delete(pages));
      queries.add(pages);
      if (isClosed) pages.close();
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
      const answer = await call(`v1/streams/${encodeURIComponent(stream)}/events`, rows, signal, headers);
      return { rows: answer.rows, isDuplicate: answer.duplicate };
    },
    async idle() {
      const opened = [...queries].filter(({ id }) => id !== "");
      const progress: Progress = await call("v1/idle", { queries: opened.map(({ id }) => id) });
      await Promise.all(opened.map((pages) => pages.catchUp(progress[pages.id])));
      await new Promise(setImmediate);
    },
    advance: async () => fail("usage", "a server's clock cannot be advanced"),
    async close() {
      isClosed = true;
      for (const pages of queries) pages.close();
    },
  });
}
