import { isoTime } from "../data/iso-time.ts";
import type { WindowGrid } from "../data/windows.ts";
import type { Correction } from "../plan/nodes.ts";
import { beyondCorrection } from "./closed-grid.ts";
import type { Host } from "./operator.ts";

/** For a row whose first window had closed: the first that is still open, and what to tell the user. */
function lateWindows(
  grid: WindowGrid,
  watermark: number,
  first: number,
  last: number,
): { open: number; reason: string } {
  const open = Math.max(first + 1, grid.first(watermark));
  const reason =
    open > last
      ? `its ${first < last ? "last " : ""}window, which ends at ${isoTime(grid.end(last))}, had closed`
      : `${open - first} of its ${last - first + 1} windows had closed; it counts in the others`;
  return { open, reason };
}

/** Counts a row whose first window had closed as corrected or as late, and returns the first window that it counts in. */
export function judgeLateRow(
  grid: WindowGrid,
  correction: Correction | undefined,
  host: Host,
  { watermark, first, last }: { watermark: number; first: number; last: number },
  late: (reason: string) => void,
): number {
  const gone = correction ? beyondCorrection(correction, host, watermark) : watermark;
  if (grid.closesAt(first) > gone) {
    host.count("corrected", 1);
    return first;
  }
  const { open, reason } = lateWindows(grid, gone, first, last);
  late(correction ? reason.replace("had closed", "had closed too long ago to be corrected") : reason);
  return open;
}
