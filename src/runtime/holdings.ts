import type { Batch } from "../data/batch.ts";
import type { StatefulOperator } from "../operators/operator.ts";
import type { Router } from "../operators/router.ts";
import { addTo, keyText } from "../operators/shard-load.ts";
import type { Node } from "../plan/nodes.ts";
import { indexOf, inputsOf } from "../plan/nodes.ts";
import type { Report } from "./messages.ts";

/** What one lane's operators hold. */
export interface Holdings {
  /** By the index of the exchange's node, and then by shard: the groups, keys or rows, and their share of the memory. */
  readonly stages: Map<number, Map<number, { entries: number; bytes: number }>>;
  /** What has not been reported yet. */
  readonly loads: Report["loads"];
  /** The keys that have a watermark of their own. */
  readonly timelines: { readonly time: string; readonly key: string; readonly watermark: number }[];
}

export interface Holder {
  readonly node: Node;
  readonly operator: Pick<StatefulOperator, "snapshot" | "byteSize">;
  /** The exchange by whose shards it counts. */
  readonly stage: Node | undefined;
  readonly router: Router;
  readonly shards: number;
}

export function holdingsOf(holders: readonly Holder[], nodes: readonly Node[]): Omit<Holdings, "loads"> {
  const holdings: Omit<Holdings, "loads"> = { stages: new Map(), timelines: [] };
  for (const { node, operator, router, shards, stage: exchange } of holders) {
    const clock = node.kind === "stateful" && node.spec.kind === "clock" ? node.spec : undefined;
    const counts = new Map<number, number>();
    const saveRows = (batch: Batch): void => {
      router.split(batch, shards, (shard, rows) => addTo(counts, shard, rows.length));
      const keys = clock?.keys.map((key) => indexOf(inputsOf(node)[0].columns, key)) ?? [];
      for (let row = 0; clock && row < batch.length; row++) {
        const [watermark] = [batch.columns[batch.columns.length - 1].objects[row]].flat() as number[];
        holdings.timelines.push({ time: clock.time.label, key: keyText(batch.columns, keys, row), watermark });
      }
    };
    operator.snapshot({ saveRows, saveProgress() {} });
    const stage = nodes.indexOf(exchange as Node);
    const own = holdings.stages.get(stage) ?? new Map();
    holdings.stages.set(stage, own);
    const bytesEach = operator.byteSize() / [...counts.values()].reduce((total, count) => total + count, 0);
    for (const [shard, count] of counts) {
      const { entries = 0, bytes = 0 } = own.get(shard) ?? {};
      own.set(shard, { entries: entries + count, bytes: bytes + Math.round(count * bytesEach) });
    }
  }
  return holdings;
}
