import type { WindowGrid } from "../data/windows.ts";
import type { Correction } from "../plan/nodes.ts";
import type { States } from "./aggregate-states.ts";
import type { Archive, WindowRun } from "./archive.ts";
import type { ClosedWindows } from "./closed-windows.ts";
import type { Host } from "./operator.ts";

/** Beyond this, the oldest runs of flushed windows are taken for one, which only costs some look-ups. */
const MOST_RUNS = 100;

/** The watermark by which the windows had closed that a row with this verdict can no longer correct. */
export const beyondCorrection = ({ withinMs }: Correction, { archive }: Host, watermark: number): number =>
  Math.max(watermark - withinMs, (archive as Archive).terms.floor - 1);

/** The closed windows of a grid. A window's slot is the watermark that closes it. */
export class ClosedGrid {
  readonly windows: ClosedWindows;
  private readonly grid: WindowGrid;
  private own: WindowRun[] | undefined;

  constructor(windows: ClosedWindows, grid: WindowGrid) {
    this.windows = windows;
    this.grid = grid;
  }

  /** The windows that gave their results before the watermark closed them, in order. */
  private get flushed(): WindowRun[] {
    this.own ??= [...(this.windows.archive.terms.flushed[this.windows.correction.ordinal] ?? [])];
    return this.own;
  }

  private hasFlushed(first: number, last: number): boolean {
    const { flushed } = this;
    for (let i = flushed.length - 1; i >= 0 && flushed[i][1] >= first; i--) if (flushed[i][0] <= last) return true;
    return false;
  }

  /** Whether a row is to go straight into one of these windows, although the watermark has not closed it. */
  takesEarly(first: number, last: number): boolean {
    return this.windows.archive.terms.amendsAtOnce && this.hasFlushed(first, last);
  }

  noteFlushed(windows: Iterable<number>): void {
    const runs: [number, number][] = [];
    const all = [...this.flushed, ...Array.from(windows, (window) => [window, window])].sort(([a], [b]) => a - b);
    for (const [first, last] of all) {
      const run = runs.at(-1);
      if (run && first <= run[1] + 1) run[1] = Math.max(run[1], last);
      else runs.push([first, last]);
    }
    const oldest = runs.splice(0, Math.max(0, runs.length - MOST_RUNS));
    if (oldest.length > 0) runs[0][0] = oldest[0][0];
    this.own = runs;
  }

  /** The state to add to, whose result has been taken back; -1 if it is no longer kept. */
  amend(group: number, window: number, mayBeStored = true): number {
    const { windows, grid } = this;
    const slot = grid.closesAt(window);
    if (mayBeStored && slot < windows.archive.terms.floor) return -1;
    const id = mayBeStored ? windows.find(group, slot, slot) : -1;
    if (id < 0) return windows.create(group, slot, grid.start(window), grid.end(window));
    windows.retract(id);
    return id;
  }

  close(group: number, window: number, states: States, state: number): void {
    const id = this.amend(group, window, this.hasFlushed(window, window));
    if (id >= 0) this.windows.merge(this.windows.states, id, states, state);
  }

  store(watermark: number): void {
    this.own = this.flushed.filter(([, last]) => this.grid.closesAt(last) > watermark);
    this.windows.store(watermark - this.windows.correction.withinMs, this.own);
  }
}
