/**
 * Writers of output files.
 *
 * Invariant: unless the run is live, a file is written under another name and takes its own only at `commit`,
 * after every output is complete. So a failed run leaves what was there before.
 */

import { once } from "node:events";
import {
  chmodSync,
  createWriteStream,
  mkdirSync,
  openSync,
  readdirSync,
  realpathSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
} from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { fail } from "../../data/errors.ts";
import type { Sink } from "../../runtime/interfaces.ts";
import type { FileFormat } from "./paths.ts";

export interface FileSink extends Sink {
  /** Resolves when everything is written. */
  finish(): Promise<void>;
  commit(): void;
  discard(): void;
}

export interface SinkOptions {
  readonly format: FileFormat;
  readonly header: Uint8Array | undefined;
  readonly isLive: boolean;
}

/** Frames the rows of one stream, and remembers its first error until someone waits for it. */
export class StreamSink implements FileSink {
  private readonly open: () => { stream: Writable; done?: Promise<void> };
  private readonly options: SinkOptions;
  private opened: { stream: Writable; done?: Promise<void> } | undefined;
  private failure: Error | undefined;

  /** A stream without a `done`, such as standard output, is left open. */
  constructor(open: StreamSink["open"], options: SinkOptions) {
    this.open = open;
    this.options = options;
  }

  private start(): Writable {
    this.opened = this.open();
    const { stream, done } = this.opened;
    const remember = (error: Error) => (this.failure ??= error);
    stream.on("error", remember);
    done?.catch(remember);
    if (this.options.format === "json") stream.write("[");
    else if (this.options.header) stream.write(this.options.header);
    return stream;
  }

  write(_: number, bytes: Uint8Array, done?: () => void): void {
    // In an array every row comes after a comma, which the first must lose.
    const skipsComma = this.opened === undefined && this.options.format === "json";
    (this.opened?.stream ?? this.start()).write(skipsComma ? bytes.subarray(1) : bytes, done);
  }

  drained(): Promise<void> | undefined {
    if (this.failure !== undefined) return Promise.reject(this.failure);
    return this.opened?.stream.writableNeedDrain ? once(this.opened.stream, "drain").then(() => {}) : undefined;
  }

  async finish(): Promise<void> {
    const stream = this.opened?.stream ?? this.start();
    const last = this.options.format === "json" ? "\n]\n" : "";
    if (this.opened?.done) {
      stream.end(last);
      await this.opened.done;
    } else await new Promise((resolve) => stream.write(last, resolve));
    await this.drained();
  }

  commit(): void {}
  discard(): void {}
}

const BUFFERED_BYTES = 8 * 2 ** 20;
let draftCount = 0;

class OneFileSink extends StreamSink {
  private readonly rename: { readonly from: string; readonly to: string } | undefined;

  constructor(path: string, options: SinkOptions, bufferedBytes = BUFFERED_BYTES) {
    const existing = statSync(path, { throwIfNoEntry: false });
    // /dev/stderr and the like may lead to a file that is somebody's log.
    const isDevice = existing?.isFile() === false || /^\/(?:dev\/(?:std|fd\/)|proc\/)/.test(path);
    const target = existing && !isDevice ? realpathSync(path) : path;
    const isDirect = options.isLive || isDevice;
    const written = isDirect
      ? target
      : join(dirname(target), `.${basename(target).slice(0, 60)}.${process.pid}-${draftCount++}.tmp`);
    if (!statSync(dirname(target), { throwIfNoEntry: false })?.isDirectory())
      fail("no_such_folder", `cannot write ${path}, as there is no folder ${dirname(target)}`);
    // A draft is opened now, so that a path which cannot be written fails before the work and not after it.
    const descriptor = isDirect ? undefined : openSync(written, "wx", existing?.mode);
    if (existing && !isDirect) chmodSync(written, existing.mode);
    super(() => {
      const file = createWriteStream(written, {
        fd: descriptor,
        flags: isDevice ? "a" : "w",
        highWaterMark: bufferedBytes,
      });
      if (!/\.gz$/i.test(path)) return { stream: file, done: once(file, "close").then(() => {}) };
      const { createGzip, constants } = createRequire(import.meta.url)("node:zlib") as typeof import("node:zlib");
      const stream = createGzip({
        chunkSize: 256 * 1024,
        flush: options.isLive ? constants.Z_SYNC_FLUSH : constants.Z_NO_FLUSH,
      });
      return { stream, done: pipeline(stream, file) };
    }, options);
    this.rename = isDirect ? undefined : { from: written, to: target };
  }

  override commit(): void {
    if (this.rename) renameSync(this.rename.from, this.rename.to);
  }

  override discard(): void {
    if (this.rename) rmSync(this.rename.from, { force: true });
  }
}

export const fileSink = (path: string, options: SinkOptions): FileSink => new OneFileSink(path, options);

export const partName = (shard: number, format: FileFormat): string =>
  `part-${String(shard).padStart(5, "0")}.${format}`;

export const PART_NAME = /^part-\d{5}\.(?:ndjson|json|csv|tsv|parquet)$/;

/** A file and a writer for each shard. Part files that an earlier run left, and this one has not replaced, are removed. */
export class FolderSink implements FileSink {
  private readonly folder: string;
  private readonly options: SinkOptions;
  private readonly writers = new Map<string, FileSink>();
  /** Set if this run made the folder. */
  private readonly created: string | undefined;

  /** The first `shardCount` shards get a file even if they get no rows. */
  constructor(folder: string, shardCount: number, options: SinkOptions) {
    this.folder = folder;
    this.options = options;
    this.created = mkdirSync(folder, { recursive: true });
    for (let shard = 0; shard < shardCount; shard++) this.writerOf(shard);
  }

  private writerOf(shard: number): FileSink {
    const name = partName(shard, this.options.format);
    const writer = this.writers.get(name) ?? new OneFileSink(join(this.folder, name), this.options, BUFFERED_BYTES / 8);
    this.writers.set(name, writer);
    return writer;
  }

  write(shard: number, bytes: Uint8Array, done?: () => void): void {
    this.writerOf(shard).write(0, bytes, done);
  }

  async drained(): Promise<void> {
    await Promise.all([...this.writers.values()].map((writer) => writer.drained()));
  }

  async finish(): Promise<void> {
    await Promise.all([...this.writers.values()].map((writer) => writer.finish()));
  }

  commit(): void {
    for (const writer of this.writers.values()) writer.commit();
    for (const name of readdirSync(this.folder))
      if (PART_NAME.test(name) && !this.writers.has(name)) rmSync(join(this.folder, name));
  }

  discard(): void {
    for (const writer of this.writers.values()) writer.discard();
    if (this.created !== undefined && readdirSync(this.folder).length === 0) rmdirSync(this.folder);
  }
}
