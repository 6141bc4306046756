import type { Batch } from "../data/batch.ts";
import { cellValue } from "../data/cells.ts";
import type { Column } from "../data/column.ts";
import { jsonText } from "../data/convert.ts";
import { TEXT_TAG } from "../data/tags.ts";
import type { Ref } from "../plan/expr.ts";
import type { Routing } from "../plan/nodes.ts";
import { Router } from "./router.ts";

/** How many rows have gone to each shard, and with each key, which is given as text. */
export interface Load {
  readonly shards: Map<number, number>;
  readonly keys: Map<string, number>;
}

export const emptyLoad = (): Load => ({ shards: new Map(), keys: new Map() });

export const addTo = <Key>(counts: Map<Key, number>, key: Key, count: number): void =>
  void counts.set(key, (counts.get(key) ?? 0) + count);

export function keyText(columns: readonly Column[], indexes: readonly number[], row: number): string {
  return indexes
    .map((index) =>
      columns[index].tags[row] === TEXT_TAG ? columns[index].text(row) : jsonText(cellValue(columns[index], row)),
    )
    .join(", ");
}

/** So many rows of a round are looked at one by one. After that, the gaps between samples double every few. */
const [EXACT_SAMPLES, SAMPLES_PER_GAP] = [128, 32];

/** Samples the rows that go into an exchange. */
export class ShardLoad {
  private readonly router: Router;
  private load = emptyLoad();
  private samples = 0;
  private gap = 1;
  /** Rows since the last sample, which count for the next. */
  private carried = 0;

  constructor(routing: Routing, columns: readonly Ref[]) {
    this.router = new Router(routing, columns);
  }

  /** The row stands for `weight` rows. */
  note(columns: readonly Column[], row: number, weight: number): void {
    this.carried += weight;
    if (this.carried < this.gap) return;
    addTo(this.load.shards, this.router.shardOf(columns, row), this.carried);
    addTo(this.load.keys, keyText(columns, this.router.keyIndexes, row), this.carried);
    this.carried = 0;
    // An odd gap does not fall into step with keys that take turns.
    if (++this.samples >= EXACT_SAMPLES && this.samples % SAMPLES_PER_GAP === 0) this.gap = 2 * this.gap + 1;
  }

  noteAll({ columns, length }: Batch): void {
    for (let row = 0; row < length; ) {
      const weight = Math.min(length - row, Math.max(1, this.gap - this.carried));
      row += weight;
      this.note(columns, row - 1, weight);
    }
  }

  /** What it has seen since the last call. */
  take(): Load {
    const { load } = this;
    [this.load, this.samples, this.gap] = [emptyLoad(), 0, 1];
    return load;
  }
}
