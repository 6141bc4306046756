import type { Database, OpenOptions } from "./database.ts";
import { databaseOf, openEngine } from "./local.ts";

/** Opens a database in this process. */
export async function open(options: OpenOptions = {}): Promise<Database> {
  const { engine, close } = await openEngine(options);
  return databaseOf(engine, close);
}
