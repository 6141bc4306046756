import { TidemarkError } from "../data/errors.ts";
import type { Database } from "../database/database.ts";
import { HttpClient } from "../database/http-client.ts";
import type { ImportPart, ImportProgress } from "../database/imports.ts";
import { importRows } from "../database/imports.ts";
import { databaseOf, openEngine } from "../database/local.ts";
import { connect } from "../database/remote.ts";
import { DEFAULT_DATA_FOLDER, DEFAULT_URL, type ServerFlags } from "./flags.ts";
import { readToken } from "./token-file.ts";

/** The token of a server here is not sent to another host unasked. */
export function tokenFor({ url = DEFAULT_URL, data }: ServerFlags): string {
  const isLocal = /^https?:\/\/(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(\/|$)/.test(url);
  return readToken(data ?? (isLocal ? DEFAULT_DATA_FOLDER : undefined));
}

export interface Connection {
  readonly db: Database;
  importRows(stream: string, part: ImportPart, body: Buffer): Promise<ImportProgress>;
}

/** To the server, or with --data alone, to that folder if no server has it open. */
export async function connectionFor(flags: ServerFlags): Promise<Connection> {
  const { url = DEFAULT_URL, data } = flags;
  const isLocked = (error: unknown) =>
    error instanceof TidemarkError && error.code === "locked" ? undefined : Promise.reject(error);
  const local =
    data !== undefined && flags.url === undefined ? await openEngine({ dir: data }).catch(isLocked) : undefined;
  if (local !== undefined) {
    const { engine, close } = local;
    return {
      db: databaseOf(engine, close),
      importRows: (text, part, body) => importRows(engine.writable({ text }), part, body),
    };
  }
  const token = tokenFor(flags);
  const client = new HttpClient(url, token);
  return {
    db: await connect(url, { token }),
    importRows: (stream, { id, from, to, restarts = false }, body) =>
      client.call(
        `v1/streams/${encodeURIComponent(stream)}/imports/${id}?from=${from}&to=${to}&restart=${restarts}`,
        body,
      ),
  };
}
