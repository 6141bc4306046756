import { windowGrid } from "../data/windows.ts";
import { indexOf } from "../plan/nodes.ts";
import type { GridShape } from "../plan/stateful-nodes.ts";
import type { SavedGroup } from "./aggregate-states.ts";
import { States } from "./aggregate-states.ts";
import { ClosedGrid } from "./closed-grid.ts";
import type { WindowKind, WindowTools } from "./key-windows.ts";
import { judgeLateRow } from "./late-windows.ts";
import { IdPool } from "./row-store.ts";

interface OpenWindow {
  readonly index: number;
  readonly group: number;
  isChanged: boolean;
}

/** Tumbling and hopping windows under a watermark for each key. A row is added to each of its windows. */
export function gridWindows(
  { spec: window, rowStart }: GridShape,
  { spec, inputs, keys, layout, results, host, closed: kept, late }: WindowTools,
): WindowKind<[number, SavedGroup][]> {
  const grid = windowGrid(window);
  const [states, addRow, groups] = [new States(layout), layout.compileAdd(inputs), new IdPool()];
  /** By key, in order. */
  const opened: OpenWindow[][] = [];
  const startAt = rowStart ? indexOf(inputs, rowStart) : -1;
  let addCount = 0;
  const emit = (key: number, { index, group }: OpenWindow) =>
    results.emit(keys, key, states, group, grid.start(index), grid.end(index));
  const closed = kept && new ClosedGrid(kept, grid);
  const flushed = new Set<number>();
  const close = (key: number, window: OpenWindow): void => {
    if (closed) closed.close(closed.windows.groupOf(keys, key), window.index, states, window.group);
    else if (spec.emission?.what !== "changed") emit(key, window);
    states.dropObjects(window.group);
    groups.give(window.group);
  };
  const newWindow = (index: number): OpenWindow => {
    const group = groups.take();
    states.reset(group);
    return { index, group, isChanged: false };
  };
  return {
    open(key) {
      opened[key] = [];
    },
    add(key, batch, row, time, watermark) {
      const windows = opened[key];
      const last = grid.last(startAt < 0 ? time : batch.columns[startAt].numbers[row]);
      let first = startAt < 0 ? grid.first(time) : last;
      if (grid.closesAt(first) <= watermark)
        first = judgeLateRow(grid, spec.correction, host, { watermark, first, last }, (reason) =>
          late(batch, row, { reason, time, watermark }),
        );
      for (let index = last, at = windows.length; index >= first; index--) {
        if (closed && (grid.closesAt(index) <= watermark || closed.takesEarly(index, index))) {
          const state = closed.amend(closed.windows.groupOf(keys, key), index);
          if (state >= 0) addRow(closed.windows.states, state, batch.columns, row);
          continue;
        }
        while (at > 0 && windows[at - 1].index >= index) at--;
        if (at === windows.length || windows[at].index !== index) windows.splice(at, 0, newWindow(index));
        windows[at].isChanged = true;
        addRow(states, windows[at].group, batch.columns, row);
        addCount++;
      }
    },
    closeBy(key, watermark) {
      const windows = opened[key];
      while (windows.length > 0 && grid.closesAt(windows[0].index) <= watermark)
        close(key, windows.shift() as OpenWindow);
      return windows.length > 0 ? grid.closesAt(windows[0].index) : Infinity;
    },
    emitOpen(key, onlyChanged) {
      for (const each of opened[key]) {
        if (each.isChanged || !onlyChanged) emit(key, each);
        each.isChanged = false;
      }
    },
    flush(key) {
      for (const window of opened[key].splice(0)) {
        close(key, window);
        flushed.add(window.index);
      }
    },
    endRound(watermark, pulse) {
      if (pulse === "flush") closed?.noteFlushed(flushed);
      flushed.clear();
      closed?.windows.giveAmended();
      if (pulse === "checkpoint") closed?.store(watermark);
    },
    save: (key) => opened[key].map(({ index, group }) => [index, states.save(group)]),
    load(key, saved) {
      opened[key] = saved.map(([index]) => newWindow(index));
      for (const [i, [, state]] of saved.entries()) states.load(opened[key][i].group, state);
    },
    byteSize: () => states.byteSize(addCount) + 100 * (opened.length + groups.limit),
  };
}
