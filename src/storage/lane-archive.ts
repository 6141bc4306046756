import { deserialize, serialize } from "node:v8";
import { Column } from "../data/column.ts";
import { grown } from "../data/heap.ts";
import { INT_TAG } from "../data/tags.ts";
import type { Archive, Archived, ArchiveTerms, WindowRun } from "../operators/archive.ts";
import { sortedRows } from "../operators/ordering.ts";
import type { Disk } from "./disk.ts";
import type { RunInfo } from "./state-runs.ts";
import {
  bytesOfDoubles,
  compareEntry,
  copyEntry,
  ENTRY_HEAD,
  HIGH,
  LENGTH,
  LOW,
  NUMBER_COUNT,
  RunReader,
  SLOT,
} from "./state-runs.ts";

export interface Manifest extends ArchiveTerms {
  /** Newest first. */
  readonly runs: readonly RunInfo[];
}

/** What one thread has added at a checkpoint. */
export interface ArchiveAdditions {
  /** In the order of a run. */
  readonly entries: Float64Array;
  readonly floor: number;
  readonly flushed: ArchiveTerms["flushed"];
}

const BY_KEY_AND_SLOT = [HIGH, LOW, SLOT].map((index) => ({ index, descending: false, nullsFirst: false }));

/** One thread's side of a view's archive: it reads the runs, and gathers what is to become another. */
export class LaneArchive implements Archive {
  terms: Manifest = { seed: 0, floor: -Infinity, amendsAtOnce: false, flushed: {}, runs: [] };
  private readonly disk: Disk;
  private readonly readers = new Map<string, RunReader>();
  private added = new Float64Array(0);
  private used = 0;
  private starts: number[] = [];
  private floor = Infinity;
  private flushed: Record<number, readonly WindowRun[]> = {};

  constructor(disk: Disk) {
    this.disk = disk;
  }

  use(manifest: Manifest): void {
    this.terms = manifest;
    for (const name of this.readers.keys())
      if (!manifest.runs.some((run) => run.name === name)) this.readers.delete(name);
  }

  private readerOf(run: RunInfo): RunReader {
    const reader = this.readers.get(run.name) ?? new RunReader(this.disk, run);
    this.readers.set(run.name, reader);
    return reader;
  }

  find(high: number, low: number, from: number, to: number): Archived | undefined {
    let found: RunReader | undefined;
    let last = to;
    for (const run of this.terms.runs) {
      if (last < from) break;
      if (run.greatestSlot < from || run.leastSlot > last) continue;
      const reader = this.readerOf(run);
      if (!reader.seek(high, low, from) || compareEntry(reader.entries, reader.at, high, low, last) > 0) continue;
      // An older run counts only for an earlier slot.
      [found, last] = [reader, reader.entries[reader.at + SLOT] - 1];
    }
    if (found === undefined) return undefined;
    const { entries, at } = found;
    const [objectsAt, end] = [at + ENTRY_HEAD + entries[at + NUMBER_COUNT], at + entries[at + LENGTH]];
    const objects = objectsAt < end ? deserialize(bytesOfDoubles(entries.slice(objectsAt, end))) : [];
    return { slot: last + 1, numbers: entries.subarray(at + ENTRY_HEAD, objectsAt), objects };
  }

  add(high: number, low: number, { slot, numbers, objects }: Archived): void {
    const bytes = objects.length > 0 ? serialize(objects) : undefined;
    const [at, length] = [this.used, ENTRY_HEAD + numbers.length + Math.ceil((bytes?.length ?? 0) / 8)];
    if (at + length > this.added.length) this.added = grown(this.added, at + length);
    const { added } = this;
    added[at + HIGH] = high;
    added[at + LOW] = low;
    added[at + SLOT] = slot;
    added[at + LENGTH] = length;
    added[at + NUMBER_COUNT] = numbers.length;
    for (let i = 0; i < numbers.length; i++) added[at + ENTRY_HEAD + i] = numbers[i];
    if (bytes) new Uint8Array(added.buffer).set(bytes, 8 * (at + ENTRY_HEAD + numbers.length));
    this.starts.push(at);
    this.used += length;
  }

  settle(aggregate: number, floor: number, flushed: readonly WindowRun[]): void {
    this.floor = Math.min(this.floor, floor);
    this.flushed[aggregate] = flushed;
  }

  takeAdditions(): ArchiveAdditions {
    const { added, starts, floor, flushed } = this;
    const columns = BY_KEY_AND_SLOT.map(({ index }) => {
      const column = new Column(starts.length);
      for (let row = 0; row < starts.length; row++) column.setScalar(row, INT_TAG, added[starts[row] + index]);
      return column;
    });
    const entries = new Float64Array(this.used);
    let place = 0;
    for (const row of sortedRows(BY_KEY_AND_SLOT, columns, starts.length)) {
      copyEntry(added, starts[row], entries, place);
      place += entries[place + LENGTH];
    }
    [this.added, this.used, this.starts, this.floor, this.flushed] = [new Float64Array(0), 0, [], Infinity, {}];
    return { entries, floor, flushed };
  }
}
