/**
 * The files that hold the states of one view's closed windows.
 *
 * Invariants:
 * 1. A checkpoint holds the manifest, so it says just which states there were. Any other run is removed at a start.
 * 2. A run is synced before a manifest names it, and is removed only once a stored manifest has ceased to.
 * 3. Runs are merged in the background, and the merged one takes their place at a later checkpoint.
 */

import { setImmediate as yieldToOthers } from "node:timers/promises";
import { TidemarkError } from "../data/errors.ts";
import type { Disk } from "./disk.ts";
import { RUN_NAME } from "./file-names.ts";
import type { ArchiveAdditions, Manifest } from "./lane-archive.ts";
import type { RunInfo } from "./state-runs.ts";
import { mergedEntries, NUMBER_COUNT, RunReader, SLOT, writeRun } from "./state-runs.ts";

/** Merging so many runs at a time writes each state a few times, and leaves a look-up about ten runs to try. */
const RUNS_PER_MERGE = 4;

export const emptyManifest = (seed: number): Manifest => ({
  seed,
  floor: -Infinity,
  amendsAtOnce: false,
  flushed: {},
  runs: [],
});

const runsOf = (disk: Disk, view: number): string[] =>
  disk.names().filter((name) => RUN_NAME.exec(name)?.[1] === String(view));

export function removeRuns(disk: Disk, view: number, kept: readonly RunInfo[] = []): void {
  for (const name of runsOf(disk, view)) if (!kept.some((run) => run.name === name)) disk.remove(name);
}

export class ViewArchive {
  manifest: Manifest;
  private readonly disk: Disk;
  private readonly view: number;
  private runCount: number;
  private replaced: RunInfo[] = [];
  private merge:
    | { readonly sources: readonly RunInfo[]; readonly done: Promise<void>; result?: RunInfo | Error }
    | undefined;
  private isStopped = false;
  /** The least slot that the operators still need, as of the last checkpoint. */
  private neededFrom = -Infinity;

  constructor(disk: Disk, view: number, manifest: Manifest) {
    this.disk = disk;
    this.view = view;
    this.manifest = manifest;
    removeRuns(disk, view, manifest.runs);
    this.runCount = Math.max(0, ...manifest.runs.map(({ name }) => Number(RUN_NAME.exec(name)?.[2])));
  }

  private newName(): string {
    return `v${this.view}-${++this.runCount}.states`;
  }

  async add(additions: readonly ArchiveAdditions[], now: number): Promise<void> {
    const runs = [...this.manifest.runs];
    for (const { entries } of additions)
      if (entries.length > 0) runs.unshift(await writeRun(this.disk, this.newName(), [entries], now));
    this.neededFrom = Math.min(...additions.map(({ floor }) => floor));
    this.manifest = { ...this.manifest, runs, flushed: additions[0].flushed };
  }

  /** For a manifest that is about to be stored. The view's rows have expired if both their time and their writing are before `expiry`. */
  revise(expiry: number, amendsAtOnce: boolean): void {
    const { merge, manifest } = this;
    let { runs } = manifest;
    const expired = runs
      .filter(({ writtenAt }) => writtenAt < expiry)
      .map((run) => Math.min(run.greatestSlot + 1, expiry));
    const floor = Math.max(manifest.floor, this.neededFrom, ...expired);
    if (merge?.result !== undefined) {
      const { sources, result } = merge;
      this.merge = undefined;
      if (result instanceof TidemarkError) throw result;
      // A merge that found no room is tried again.
      if (!(result instanceof Error)) runs = runs.toSpliced(runs.indexOf(sources[0]), sources.length, result);
    }
    const kept = this.merge
      ? runs
      : runs.filter(({ greatestSlot }) => greatestSlot >= Math.max(floor, -Number.MAX_VALUE));
    this.replaced.push(...new Set([...manifest.runs, ...runs].filter((run) => !kept.includes(run))));
    this.manifest = { ...manifest, runs: kept, floor, amendsAtOnce };
  }

  /** Once the manifest is stored. */
  tidy(): void {
    for (const { name } of this.replaced.splice(0)) this.disk.remove(name);
    const { runs } = this.manifest;
    // The newest runs are merged with each older one that is not far larger than they are together.
    let [count, total] = [0, 0];
    while (count < runs.length && (count === 0 || runs[count].length <= 2 * total)) total += runs[count++].length;
    if (runs.length > 4 * RUNS_PER_MERGE) count = Math.max(count, runs.length - 3 * RUNS_PER_MERGE);
    if (this.merge === undefined && count >= RUNS_PER_MERGE)
      this.startMerge(runs.slice(0, count), count === runs.length);
  }

  private startMerge(sources: readonly RunInfo[], hasOldest: boolean): void {
    const writtenAt = Math.max(...sources.map((run) => run.writtenAt));
    const done = writeRun(this.disk, this.newName(), this.chunksOf(sources, hasOldest), writtenAt)
      .catch((error: Error) => error)
      .then((result) => void Object.assign(this.merge ?? {}, { result }));
    this.merge = { sources, done };
  }

  private async *chunksOf(sources: readonly RunInfo[], hasOldest: boolean): AsyncIterable<Float64Array> {
    const { floor } = this.manifest;
    const isKept = (entries: Float64Array, at: number) =>
      entries[at + SLOT] >= floor && !(hasOldest && entries[at + NUMBER_COUNT] === 0);
    for (const chunk of mergedEntries(
      sources.map((run) => new RunReader(this.disk, run)),
      isKept,
    )) {
      yield chunk;
      await yieldToOthers();
      if (this.isStopped) throw new Error("the merge was stopped");
    }
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await this.merge?.done;
  }
}
