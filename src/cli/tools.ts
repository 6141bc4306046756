/** The commands that work on a server's streams. They are one bundle. */

import type { Replay } from "../collector/replay.ts";
import { HttpClient } from "../database/http-client.ts";
import { tokenFor } from "./connection.ts";
import type { ServerFlags } from "./flags.ts";
import { DEFAULT_URL, REJECTED_ROWS, SUCCEEDED } from "./flags.ts";
import { counted, reportFailure, say } from "./messages.ts";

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
