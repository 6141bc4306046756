import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fail } from "../data/errors.ts";
import { TOKEN_FILE } from "../storage/file-names.ts";

export const tokenPath = (folder: string): string => join(folder, TOKEN_FILE);

/** TIDEMARK_TOKEN, or else what the data folder holds. */
export function readToken(folder: string | undefined): string {
  const path = folder && tokenPath(folder);
  const token = (process.env.TIDEMARK_TOKEN || (path && existsSync(path) ? readFileSync(path, "utf8") : "")).trim();
  if (token === "")
    fail("usage", "there is no token", undefined, "set TIDEMARK_TOKEN, or name the server's folder with --data");
  return /^[!-~]+$/.test(token) ? token : fail("usage", "a token is printable ASCII, without spaces");
}
