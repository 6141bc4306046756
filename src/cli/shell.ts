import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { jsonText } from "../data/convert.ts";
import { fromHost } from "../data/host-values.ts";
import type { Database } from "../database/database.ts";
import { connect } from "../database/remote.ts";
import { DEFAULT_DATA_FOLDER, type ShellFlags, SUCCEEDED } from "./flags.ts";
import { counted, printable, reportFailure } from "./messages.ts";
import { TableSink } from "./table.ts";
import { readToken } from "./token-file.ts";

const HISTORY_LINES = 1000;
const ROWS_PER_WRITE = 1000;
const QUOTED_OR_COMMENT = /'(?:[^'\\]|\\.)*'|"[^"]*"|`[^`]*`|--.*|\/\*[\s\S]*?\*\//g;

/** Whether it ends with a semicolon, and no quote or comment is still open. */
const isComplete = (sql: string): boolean => /^(?!.*\/\*)[^'"`]*;\s*$/s.test(sql.replace(QUOTED_OR_COMMENT, " "));

/** Prints rows as they come, and returns the exit status. */
async function runAndPrint(db: Database, sql: string, asTable: boolean, signal?: AbortSignal): Promise<number> {
  const table = asTable ? new TableSink(true, () => {}) : undefined;
  const lines: string[] = [];
  const flush = () => {
    const bytes = Buffer.from(lines.splice(0).join(""));
    table ? table.write(0, bytes) : process.stdout.write(bytes);
  };
  try {
    const query = await db.query(sql, { signal, rowMode: "array" });
    let count = 0;
    for await (const values of query) {
      const row = new Map(query.columns.map(({ name }, i) => [name, fromHost(values[i])]));
      if (lines.push(`${jsonText(row)}\n`) === 1) setImmediate(flush);
      if (++count % ROWS_PER_WRITE === 0) flush();
    }
    flush();
    if (asTable) process.stderr.write(query.columns.length === 0 ? "ok\n" : `${counted(count, "row")}\n`);
    return SUCCEEDED;
  } catch (error) {
    flush();
    return signal?.aborted ? SUCCEEDED : reportFailure(error, sql, "query");
  }
}

async function converse(db: Database, url: string, asTable: boolean): Promise<void> {
  const historyPath = join(homedir(), ".tidemark_history");
  const history = existsSync(historyPath) ? readFileSync(historyPath, "utf8").split("\n") : [];
  const terminal = createInterface({
    input: process.stdin,
    output: process.stdout,
    history,
    historySize: HISTORY_LINES,
  });
  let sql = "";
  let running: AbortController | undefined;
  const prompt = () => {
    terminal.setPrompt(sql === "" ? "tidemark> " : "       -> ");
    terminal.prompt();
  };
  terminal.on("history", (lines) => writeFileSync(historyPath, lines.join("\n"), { mode: 0o600 }));
  terminal.on("close", () => running?.abort());
  terminal.on("SIGINT", () => {
    if (running) return running.abort();
    sql = "";
    terminal.write(null, { ctrl: true, name: "e" });
    terminal.write(null, { ctrl: true, name: "u" });
    process.stdout.write("\n");
    prompt();
  });
  process.stdout.write(`Connected to ${printable(url)}. End statements with ; Ctrl-C stops a query, Ctrl-D leaves.\n`);
  prompt();
  for await (const line of terminal) {
    if (sql === "" && /^\s*(exit|quit|\\q)\s*;?\s*$/i.test(line)) break;
    sql = `${sql}${line}\n`.trimStart();
    if (isComplete(sql)) {
      running = new AbortController();
      await runAndPrint(db, sql, asTable, running.signal);
      [sql, running] = ["", undefined];
    }
    prompt();
  }
}

export async function shell({ url, data, execute, format }: ShellFlags): Promise<number> {
  // Whoever was reading has had enough, which is no failure.
  const reader = new AbortController();
  process.stdout.on("error", () => reader.abort());
  try {
    // The token of a server here is not sent to another host unasked.
    const isLocal = /^https?:\/\/(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(\/|$)/.test(url);
    const db = await connect(url, { token: readToken(data ?? (isLocal ? DEFAULT_DATA_FOLDER : undefined)) });
    const asTable = format === undefined ? process.stdout.isTTY : format === "table";
    if (execute !== undefined || !process.stdin.isTTY)
      return await runAndPrint(db, execute ?? (await text(process.stdin)), asTable, reader.signal);
    await converse(db, url, asTable);
    return SUCCEEDED;
  } catch (error) {
    return reportFailure(error, "", "");
  }
}
