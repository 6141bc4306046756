import { closeSync, existsSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { fail } from "../data/errors.ts";

const lockPath = (folder: string): string => join(folder, "lock");

/** Returns what releases the lock. The system releases it too, however the process ends. */
export const lockFolder = (folder: string): (() => void) => lock(folder, false);

/** Until the process ends. It makes no file, so the folder may be read-only. */
export function lockFolderToRead(folder: string): void {
  if (existsSync(lockPath(folder))) lock(folder, true);
}

function lock(folder: string, shared: boolean): () => void {
  const { tryLock } = createRequire(import.meta.url)("fs-native-extensions") as {
    tryLock(descriptor: number, options: { shared: boolean }): boolean;
  };
  const descriptor = openSync(lockPath(folder), shared ? "r" : "a", 0o600);
  if (tryLock(descriptor, { shared })) return () => closeSync(descriptor);
  closeSync(descriptor);
  return fail(
    "locked",
    `the data folder ${folder} is in use`,
    undefined,
    shared
      ? "stop its server, or check a backup of it"
      : "stop the other process, or reach it with connect() or tidemark sql",
  );
}
