import { once } from "node:events";
import { existsSync, renameSync, writeFileSync } from "node:fs";
import { fail } from "../data/errors.ts";
import { openEngine } from "../database/local.ts";
import { newSecret } from "../database/tokens.ts";
import { createServer } from "../server/server.ts";
import { type ServeFlags, SUCCEEDED } from "./flags.ts";
import { reportFailure } from "./messages.ts";
import { readToken, tokenPath } from "./token-file.ts";

function ownerToken(folder: string): string {
  const path = tokenPath(folder);
  if (!process.env.TIDEMARK_TOKEN && !existsSync(path)) {
    writeFileSync(`${path}.draft`, `${newSecret()}\n`, { mode: 0o600, flush: true });
    renameSync(`${path}.draft`, path);
  }
  return readToken(folder);
}

/** Serves until a signal comes, and returns the exit status. */
export async function serve(
  { data, host, port, threads, logLevel, allowJavascript }: ServeFlags,
  version: string,
): Promise<number> {
  const stopping = Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
  try {
    if (!/^\d+$/.test(port) || Number(port) > 65_535) fail("usage", "--port is a number from 0 to 65535");
    const { engine, close } = await openEngine({
      dir: data,
      allowJavaScript: allowJavascript === true,
      threads: threads === undefined ? threads : Number(threads),
    });
    try {
      const app = await createServer(engine, { token: ownerToken(data), version, logLevel });
      const url = await app.listen({ host, port: Number(port) });
      const source = process.env.TIDEMARK_TOKEN ? "TIDEMARK_TOKEN" : tokenPath(data);
      process.stdout.write(`Tidemark is listening on ${url}; its token is in ${source}\n`);
      await stopping;
      app.log.info("shutting down");
      await app.close();
    } finally {
      await close();
    }
    return SUCCEEDED;
  } catch (error) {
    return reportFailure(error, "", "");
  }
}
