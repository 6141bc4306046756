// Real servers and data folders, which go when their test ends.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { start } from "./cli.mjs";

export const TOKEN = "a-token-for-tests";

export function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function serve(folder, { args = [], token = TOKEN, env, cli } = {}) {
  const server = start(folder, ["serve", "--port", "0", ...args], { TIDEMARK_TOKEN: token, ...env }, cli);
  const stop = (signal = "SIGKILL") => {
    server.child.kill(signal);
    return server.done;
  };
  onTestFinished(() => stop());
  const failed = server.done.then(({ stderr }) => Promise.reject(new Error(stderr)));
  const [url, collectorUrl = url] = (await Promise.race([server.until((text) => text.includes("\n")), failed])).match(
    /http:[^;]+/g,
  );
  const post = (path, body, headers = {}) =>
    fetch(url + path, { method: "POST", body, headers: { authorization: `Bearer ${token}`, ...headers } });
  const rows = async (sql) => (await (await post("/v1/sql", sql)).text()).split("\n").filter(Boolean).map(JSON.parse);
  return { url, collectorUrl, post, rows, stop, child: server.child, seen: server.seen };
}

export const rowsOf = async (db, sql, params) => (await db.query(sql, { params, rowMode: "array" })).toArray();

/** What a live query has given once all input is processed. */
export async function rowsSoFar(db, query) {
  await db.idle();
  await query.close();
  return query.toArray();
}
