import { closeSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { fail } from "../data/errors.ts";

/** Returns what releases the lock. The system releases it too, however the process ends. */
export function lockFolder(folder: string): () => void {
  const { tryLock } = createRequire(import.meta.url)("fs-native-extensions") as {
    tryLock(descriptor: number): boolean;
  };
  const descriptor = openSync(join(folder, "lock"), "a", 0o600);
  if (tryLock(descriptor)) return () => closeSync(descriptor);
  closeSync(descriptor);
  return fail(
    "locked",
    `the data folder ${folder} is in use`,
    undefined,
    "stop the other process, or reach it with connect() or tidemark sql",
  );
}
