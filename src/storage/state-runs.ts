/**
 * A run is a file of states, sorted by key and slot, that never changes. It holds doubles: the format's version,
 * blocks of entries, and an index with each block's first entry, place and checksum.
 */

import { crc32 } from "node:zlib";
import { resized } from "../data/heap.ts";
import type { Disk } from "./disk.ts";
import { checkVersion, damaged, FORMAT_VERSION, replaceFile } from "./whole-files.ts";

/** An entry starts with these, and `LENGTH` counts all its doubles. Its numbers follow, and then its objects' bytes. */
export const [HIGH, LOW, SLOT, LENGTH, NUMBER_COUNT, ENTRY_HEAD] = [0, 1, 2, 3, 4, 5];
const [OFFSET, CHECKSUM, INDEX_STRIDE] = [3, 4, 5];

/** A look-up reads and checks one block, so they are small. */
const BLOCK_DOUBLES = 256;
const BLOCKS_READ_AHEAD = 256;

export interface RunInfo {
  readonly name: string;
  /** In doubles, as is `length`. */
  readonly indexAt: number;
  readonly length: number;
  readonly indexChecksum: number;
  readonly leastSlot: number;
  readonly greatestSlot: number;
  /** When its newest state was stored. */
  readonly writtenAt: number;
}

export const bytesOfDoubles = (doubles: Float64Array): Uint8Array =>
  new Uint8Array(doubles.buffer, doubles.byteOffset, doubles.byteLength);

/** Below 0 if the entry at `at` comes before this key and slot. */
export const compareEntry = (entries: Float64Array, at: number, high: number, low: number, slot: number): number =>
  entries[at + HIGH] - high || entries[at + LOW] - low || entries[at + SLOT] - slot;

/** Each of `chunks` is whole entries, and all are in order. */
export async function writeRun(
  disk: Disk,
  name: string,
  chunks: Iterable<Float64Array> | AsyncIterable<Float64Array>,
  writtenAt: number,
): Promise<RunInfo> {
  const info = {
    name,
    indexAt: 1,
    length: 0,
    indexChecksum: 0,
    leastSlot: Infinity,
    greatestSlot: -Infinity,
    writtenAt,
  };
  const index: number[] = [];
  const addBlocks = (entries: Float64Array): void => {
    for (let start = 0, at = 0; start < entries.length; start = at) {
      for (; at < entries.length && at - start < BLOCK_DOUBLES; at += entries[at + LENGTH]) {
        info.leastSlot = Math.min(info.leastSlot, entries[at + SLOT]);
        info.greatestSlot = Math.max(info.greatestSlot, entries[at + SLOT]);
      }
      const checksum = crc32(bytesOfDoubles(entries.subarray(start, at)));
      index.push(entries[start + HIGH], entries[start + LOW], entries[start + SLOT], info.indexAt + start, checksum);
    }
    info.indexAt += entries.length;
  };
  async function* parts() {
    yield bytesOfDoubles(Float64Array.of(FORMAT_VERSION));
    for await (const entries of chunks) {
      addBlocks(entries);
      yield bytesOfDoubles(entries);
    }
    const bytes = bytesOfDoubles(Float64Array.from(index));
    [info.length, info.indexChecksum] = [info.indexAt + index.length, crc32(bytes)];
    yield bytes;
  }
  await replaceFile(disk, name, parts());
  return info;
}

export class RunReader {
  readonly info: RunInfo;
  /** The blocks last read, and the entry in them that `seek` or `next` has come to. */
  entries = new Float64Array(0);
  at = 0;
  private readonly disk: Disk;
  private readonly index: Float64Array;
  private readonly blockCount: number;
  private firstBlock = 0;
  private nextBlock = 0;
  private end = 0;

  constructor(disk: Disk, info: RunInfo) {
    this.disk = disk;
    this.info = info;
    this.index = new Float64Array(info.length - info.indexAt);
    this.blockCount = this.index.length / INDEX_STRIDE;
    if (!disk.names().includes(info.name)) damaged(info.name, "it is missing");
    disk.read(info.name, bytesOfDoubles(this.index), 8 * info.indexAt);
    if (crc32(bytesOfDoubles(this.index)) !== info.indexChecksum) damaged(info.name, "its index fails its checksum");
  }

  private offsetOf(block: number): number {
    return block < this.blockCount ? this.index[INDEX_STRIDE * block + OFFSET] : this.info.indexAt;
  }

  private load(first: number, count: number): void {
    const last = Math.min(this.blockCount, first + count);
    this.at = 0;
    if (first === this.firstBlock && last === this.nextBlock) return;
    const start = this.offsetOf(first);
    this.end = this.offsetOf(last) - start;
    if (this.entries.length < this.end) this.entries = new Float64Array(2 * this.end);
    const { buffer } = this.entries;
    this.disk.read(this.info.name, new Uint8Array(buffer, 0, 8 * this.end), 8 * start);
    for (let block = first; block < last; block++) {
      const from = this.offsetOf(block);
      const bytes = new Uint8Array(buffer, 8 * (from - start), 8 * (this.offsetOf(block + 1) - from));
      if (crc32(bytes) !== this.index[INDEX_STRIDE * block + CHECKSUM])
        damaged(this.info.name, `the block at byte ${8 * from} fails its checksum`);
    }
    this.firstBlock = first;
    this.nextBlock = last;
  }

  checkAll(): void {
    const version = new Float64Array(1);
    this.disk.read(this.info.name, bytesOfDoubles(version), 0);
    checkVersion(this.info.name, version[0]);
    for (let block = 0; block < this.blockCount; block += BLOCKS_READ_AHEAD) this.load(block, BLOCKS_READ_AHEAD);
  }

  /** Goes to the first entry that is not before this one. False if there is none. */
  seek(high: number, low: number, slot: number): boolean {
    const { index } = this;
    let [from, to] = [0, this.blockCount];
    while (to - from > 1) {
      const middle = (from + to) >> 1;
      if (compareEntry(index, INDEX_STRIDE * middle, high, low, slot) <= 0) from = middle;
      else to = middle;
    }
    this.load(from, 1);
    let isThere = this.end > 0;
    while (isThere && compareEntry(this.entries, this.at, high, low, slot) < 0) isThere = this.next(1);
    return isThere;
  }

  next(blocks = BLOCKS_READ_AHEAD): boolean {
    this.at += this.entries[this.at + LENGTH];
    if (this.at >= this.end && this.nextBlock < this.blockCount) this.load(this.nextBlock, blocks);
    return this.at < this.end;
  }
}

const CHUNK_DOUBLES = 2 ** 16;

/** The entries of runs, newest run first, with only the newest of each slot and only those that `isKept` wants. */
export function* mergedEntries(
  readers: readonly RunReader[],
  isKept: (entries: Float64Array, at: number) => boolean,
): Generator<Float64Array> {
  let open = readers.filter((reader) => reader.seek(-1, 0, 0));
  let [chunk, used] = [new Float64Array(2 * CHUNK_DOUBLES), 0];
  for (let seen = 1; open.length > 0; seen++) {
    let least = open[0];
    for (const reader of open) {
      const { entries, at } = least;
      if (compareEntry(reader.entries, reader.at, entries[at + HIGH], entries[at + LOW], entries[at + SLOT]) < 0)
        least = reader;
    }
    const { entries, at } = least;
    const [high, low, slot, length] = [entries[at + HIGH], entries[at + LOW], entries[at + SLOT], entries[at + LENGTH]];
    if (isKept(entries, at)) {
      if (used + length > chunk.length) chunk = resized(chunk, used + length);
      copyEntry(entries, at, chunk, used);
      used += length;
    }
    for (const reader of open) {
      if (compareEntry(reader.entries, reader.at, high, low, slot) === 0 && !reader.next())
        open = open.filter((each) => each !== reader);
    }
    if (used < CHUNK_DOUBLES && open.length > 0 && seen % CHUNK_DOUBLES !== 0) continue;
    yield chunk.subarray(0, used);
    used = 0;
  }
}

/** The bytes of objects may spell a NaN, which a copy of doubles one by one need not keep. */
export function copyEntry(from: Float64Array, at: number, to: Float64Array, place: number): void {
  const length = from[at + LENGTH];
  if (length > ENTRY_HEAD + from[at + NUMBER_COUNT]) to.set(from.subarray(at, at + length), place);
  else for (let i = 0; i < length; i++) to[place + i] = from[at + i];
}
