import type { Load } from "../operators/shard-load.ts";
import { addTo, emptyLoad } from "../operators/shard-load.ts";
import type { Incident } from "../runtime/interfaces.ts";
import type { Counts, Report } from "../runtime/messages.ts";
import { addCounts, noCounts } from "../runtime/messages.ts";

const [MOST_KEYS, KEPT_KEYS, KEPT_LATE_ROWS] = [2048, 256, 1000];

/** What has become of the rows of one query or view. */
export class Activity {
  counts: Counts & { rejected: number } = { ...noCounts(), rejected: 0 };
  /** By the index of the exchange's node. Only the commonest keys stay. */
  readonly loads = new Map<number, Load>();
  /** The latest. */
  lateRows: Incident[] = [];

  hear({ counts, loads, late }: Report): void {
    addCounts(this.counts, counts);
    if (late.length > 0) this.lateRows = this.lateRows.concat(late).slice(-KEPT_LATE_ROWS);
    this.addLoads(loads);
  }

  addLoads(loads: Report["loads"]): void {
    for (const [exchange, { shards, keys }] of loads) {
      const own = this.loads.get(exchange) ?? emptyLoad();
      this.loads.set(exchange, own);
      for (const [shard, rows] of shards) addTo(own.shards, shard, rows);
      for (const [key, rows] of keys) addTo(own.keys, key, rows);
      if (own.keys.size > MOST_KEYS) for (const [key] of hottestOf(own).slice(KEPT_KEYS)) own.keys.delete(key);
    }
  }
}

export const hottestOf = ({ keys }: Load): [key: string, rows: number][] => [...keys].sort(([, a], [, b]) => b - a);
