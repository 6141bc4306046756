import type { Column } from "../data/column.ts";
import { ColumnBuilder } from "./column-codec.ts";
import type { AppendInfo } from "./frames.ts";
import { type FrameInfo, type Memo, TIME_COLUMN } from "./frames.ts";
import { timeRange } from "./segment.ts";

export interface StoredRows {
  readonly length: number;
  /** By id. The time column is always there, and has no NULL. */
  readonly columns: ReadonlyMap<number, Column>;
}

export interface Append extends StoredRows {
  readonly arrival: number;
  readonly stamp: number;
  readonly key?: string | undefined;
  readonly marks?: Memo["marks"];
  readonly hasOwnTimes?: boolean;
  /** On a cluster, the values of the stream's sharding expression. */
  readonly shards?: Column | undefined;
}

/** The appends that will share the next write and sync. */
export class FrameDraft {
  readonly builders: Map<number, ColumnBuilder>;
  readonly keys: string[] = [];
  readonly durable: Promise<void>;
  resolve = (): void => {};
  reject = (_: unknown): void => {};
  /** The earliest of its appends'. */
  arrival = Infinity;
  stamp = Infinity;
  private rows = 0;
  private readonly appends: AppendInfo[] = [];
  private range = timeRange(new Float64Array(0), 0);
  private marks: Memo["marks"];
  private hasOwnTimes: true | undefined;

  /** `builders` are empty ones to use again. */
  constructor(builders = new Map<number, ColumnBuilder>()) {
    this.builders = builders;
    this.durable = new Promise((resolve, reject) => Object.assign(this, { resolve, reject }));
  }

  add({ length, columns, arrival, stamp, key, marks, hasOwnTimes }: Append): void {
    for (const id of columns.keys()) {
      if (!this.builders.has(id)) this.builders.set(id, new ColumnBuilder()).get(id)?.add(undefined, this.rows);
    }
    for (const [id, builder] of this.builders) builder.add(columns.get(id), length);
    const { minTime, maxTime } = timeRange((columns.get(TIME_COLUMN) as Column).numbers, length);
    this.range = { minTime: Math.min(minTime, this.range.minTime), maxTime: Math.max(maxTime, this.range.maxTime) };
    this.rows += length;
    this.arrival = Math.min(this.arrival, arrival);
    this.stamp = Math.min(this.stamp, stamp);
    this.appends.push([this.rows, arrival, stamp]);
    if (key !== undefined) this.keys.push(key);
    if (marks !== undefined) this.marks = { ...this.marks, ...marks };
    if (hasOwnTimes) this.hasOwnTimes = true;
  }

  get byteSize(): number {
    let size = 32 * this.appends.length;
    for (const builder of this.builders.values()) size += builder.byteSize;
    return size;
  }

  infoAt(first: number): FrameInfo {
    const { rows, marks, hasOwnTimes, keys } = this;
    const appends = this.appends.map(([end, arrival, stamp]) => [first + end, arrival, stamp] as const);
    return {
      first,
      end: first + rows,
      rows,
      ...this.range,
      appends,
      marks,
      hasOwnTimes,
      keys: keys.length > 0 ? keys : undefined,
    };
  }
}
