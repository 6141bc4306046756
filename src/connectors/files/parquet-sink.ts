/**
 * Writes Parquet through another sink.
 *
 * Invariants:
 * 1. No byte of Parquet is written before the last row has come. So a column's type holds all of its values, and is
 *    the same in every shard. Until then the rows wait on disk, and memory holds one row group at most.
 * 2. The file that they wait in has no name, so it goes with the process however that ends.
 */

import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { fail } from "../../data/errors.ts";
import { ParquetEncoder } from "../../formats/parquet-encoder.ts";
import { StagedRows, stagedColumns } from "../../formats/parquet-staging.ts";
import { TypeChooser } from "../../formats/parquet-types.ts";
import type { OutputColumn } from "../../plan/nodes.ts";
import { readInto } from "./file-bytes.ts";
import type { FileSink, SinkOptions } from "./file-sinks.ts";

/** The library makes objects for each value, and larger groups would keep more of them past a garbage collection. */
const GROUP = { leastRows: 2 ** 15, mostRows: 2 ** 16, bytes: 16 * 2 ** 20 };

interface Extent {
  readonly start: number;
  readonly length: number;
}

export class ParquetSink implements FileSink {
  private readonly target: FileSink;
  private readonly columns: readonly { readonly name: string; readonly chooser: TypeChooser }[];
  private readonly rows: StagedRows;
  /** Where each shard's rows wait. */
  private readonly shards = new Map<number, Extent[]>();
  private descriptor: number | undefined;
  private size = 0;
  private failure: unknown;

  /** The first `shardCount` shards get a file even if they get no rows. */
  constructor(open: () => FileSink, columns: readonly OutputColumn[], shardCount: number, { isLive }: SinkOptions) {
    if (isLive)
      fail(
        "usage",
        "Parquet cannot be written with --follow, as a file is readable only once it is complete",
        undefined,
        "write JSON Lines or CSV",
      );
    this.columns = stagedColumns(columns).map(({ name, type }) => ({ name, chooser: new TypeChooser(type) }));
    this.rows = new StagedRows(this.columns.length);
    for (let shard = 0; shard < shardCount; shard++) this.shards.set(shard, []);
    this.target = open();
  }

  write(shard: number, bytes: Uint8Array, done?: () => void): void {
    const { rows } = this;
    try {
      this.descriptor ??= openNameless();
      writeFileSync(this.descriptor, bytes);
    } catch (error) {
      this.failure ??= error;
    }
    const extents = this.shards.get(shard) ?? [];
    this.shards.set(shard, extents);
    extents.push({ start: this.size, length: bytes.length });
    this.size += bytes.length;
    rows.add(bytes);
    for (const [i, { chooser }] of this.columns.entries()) chooser.observe(rows.columns[i], rows.length);
    rows.clear();
    done?.();
  }

  drained(): Promise<void> | undefined {
    return this.failure === undefined ? undefined : Promise.reject(this.failure);
  }

  async finish(): Promise<void> {
    await this.drained();
    for (const [shard, extents] of this.shards) {
      for (const bytes of this.encode(extents)) {
        this.target.write(shard, bytes);
        // A turn of the event loop lets Ctrl-C be heard.
        await Promise.all([this.target.drained(), nextTurn()]);
      }
    }
    await this.target.finish();
  }

  private *encode(extents: readonly Extent[]): Iterable<Uint8Array> {
    const { rows } = this;
    const encoder = new ParquetEncoder(this.columns.map(({ name, chooser }) => ({ name, type: chooser.chosen })));
    for (const [i, { start, length }] of extents.entries()) {
      rows.add(readInto(Buffer.allocUnsafe(length), this.descriptor as number, start, "a temporary file"));
      if (rows.length < GROUP.leastRows && rows.heap.used < GROUP.bytes && i + 1 < extents.length) continue;
      const groupCount = Math.max(Math.ceil(rows.length / GROUP.mostRows), Math.floor(rows.heap.used / GROUP.bytes));
      const step = Math.ceil(rows.length / groupCount);
      for (let from = 0; from < rows.length; from += step)
        yield encoder.group(rows, from, Math.min(rows.length, from + step));
      rows.clear();
    }
    yield encoder.footer();
  }

  commit(): void {
    this.close();
    this.target.commit();
  }

  discard(): void {
    this.close();
    this.target.discard();
  }

  private close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
  }
}

function openNameless(): number {
  const path = join(tmpdir(), `tidemark-${crypto.randomUUID()}`);
  const descriptor = openSync(path, "wx+", 0o600);
  rmSync(path);
  return descriptor;
}
