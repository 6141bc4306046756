/** The server's public HTTP API. Paths are relative, so that a proxy may serve it under a prefix. */

import { type ErrorDetails, TidemarkError } from "../src/data/errors.ts";
import type { HostValue } from "../src/data/host-values.ts";
import { type Ending, fromWire, type Opening, TYPED_JSON, type WirePage } from "../src/database/wire.ts";
import { isOnline, signOut, token } from "./session.ts";

export const RETRY_MS = 1000;
const GATEWAY_STATUSES = [502, 503, 504];

export const detailsOf = (error: unknown): ErrorDetails =>
  error instanceof TidemarkError ? error : { code: "internal", message: String(error) };

/** Whether the same request may work once the server is back. */
export const isOutage = (error: unknown): boolean => ["unreachable", "closed"].includes(detailsOf(error).code);

function unreachable(signal?: AbortSignal | null): never {
  signal?.throwIfAborted();
  isOnline.value = false;
  throw new TidemarkError({ code: "unreachable", message: "the connection to the server was lost" });
}

async function request(path: string, init: RequestInit): Promise<Response> {
  const headers = { authorization: `Bearer ${token.peek()}`, ...init.headers };
  const response = await fetch(path, { method: "POST", ...init, headers }).catch(() => unreachable(init.signal));
  const refusal = response.ok ? undefined : (await response.json().catch(() => undefined))?.error;
  if (!refusal?.code && GATEWAY_STATUSES.includes(response.status)) unreachable();
  isOnline.value = true;
  if (response.ok) return response;
  if (response.status === 401) signOut(refusal?.message);
  throw new TidemarkError(
    refusal?.code ? refusal : { code: "http", message: `the server answered ${response.status}` },
  );
}

export const call = async <T>(path: string, init: RequestInit = {}): Promise<T> => (await request(path, init)).json();

export type Message = Opening | (WirePage & { readonly characters: number });

export interface Statement {
  readonly sql: string;
  readonly params?: readonly (string | number)[];
  readonly cursor?: string | undefined;
}

/** The opening of an answer, and then its pages. The server sends no faster than they are taken. */
export async function* answerTo(statement: Statement, signal: AbortSignal | null = null): AsyncGenerator<Message> {
  const headers = { accept: TYPED_JSON, "content-type": "application/json" };
  const { body } = await request("v1/sql", { headers, signal, body: JSON.stringify(statement) });
  const reader = (body as NonNullable<typeof body>).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value = unreachable(signal) } = await reader.read().catch(() => unreachable(signal));
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() as string;
    for (const line of lines) {
      const message: Opening | WirePage | Ending = JSON.parse(line);
      if ("columns" in message) yield message;
      else if ("rows" in message) yield { ...message, characters: line.length };
      else if (message.error) throw new TidemarkError(message.error);
      else {
        // Reading to the end frees the connection for the next request.
        await reader.read();
        return;
      }
    }
  }
}

/** The rows of a query that ends. Values go in as parameters, never as SQL. */
export async function rowsOf<Row = Record<string, HostValue>>(sql: string, ...params: (string | number)[]) {
  const rows: Row[] = [];
  let names: string[] = [];
  for await (const message of answerTo({ sql, params })) {
    if ("columns" in message) names = message.columns.map(({ name }) => name);
    else
      for (const row of message.rows) rows.push(Object.fromEntries(row.map((v, i) => [names[i], fromWire(v)])) as Row);
  }
  return rows;
}
