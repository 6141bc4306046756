/** The commands that work on a server's streams. They are one bundle. */

import type { Replay } from "../collector/replay.ts";
import { HttpClient } from "../database/http-client.ts";
import { connect } from "../database/remote.ts";
import { quotedName } from "../sql/sql-text.ts";
import { tokenFor } from "./connection.ts";
import type { ServerFlags } from "./flags.ts";
import { DEFAULT_URL, REJECTED_ROWS, SUCCEEDED } from "./flags.ts";
import { counted, printable, reportFailure, say } from "./messages.ts";

export { backup } from "./backup.ts";
export { check } from "./check.ts";
export { importFiles } from "./import.ts";
export { lateness } from "./lateness.ts";

export async function replay({ where, payload, ...flags }: Replay & ServerFlags): Promise<number> {
  try {
    const client = new HttpClient(flags.url ?? DEFAULT_URL, tokenFor(flags));
    const { replayed, failed } = await client.call<{ replayed: number; failed: number }>("v1/failed-events/replay", {
      where,
      payload,
    });
    say(`${counted(replayed, "row")} of failed_events replayed, ${failed} still failing`);
    return failed > 0 ? REJECTED_ROWS : SUCCEEDED;
  } catch (error) {
    return reportFailure(error, "", "");
  }
}

export async function explainView(name: string, flags: ServerFlags): Promise<number> {
  try {
    const db = await connect(flags.url ?? DEFAULT_URL, { token: tokenFor(flags) });
    const lines = await (await db.query<string[]>(`explain view ${quotedName(name)}`, { rowMode: "array" })).toArray();
    process.stdout.write(lines.map(([line]) => `${printable(line)}\n`).join(""));
    return SUCCEEDED;
  } catch (error) {
    return reportFailure(error, "", "");
  }
}
