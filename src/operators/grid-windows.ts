import { windowGrid } from "../data/windows.ts";
import { indexOf } from "../plan/nodes.ts";
import type { GridShape } from "../plan/stateful-nodes.ts";
import type { SavedGroup } from "./aggregate-states.ts";
import { States } from "./aggregate-states.ts";
import type { WindowKind, WindowTools } from "./key-windows.ts";
import { lateWindows } from "./partial-aggregate.ts";
import { IdPool } from "./row-store.ts";

interface OpenWindow {
  readonly index: number;
  readonly group: number;
  isChanged: boolean;
}

/** Tumbling and hopping windows under a watermark for each key. A row is added to each of its windows. */
export function gridWindows(
  { spec: window, rowStart }: GridShape,
  { spec, inputs, keys, layout, results, late }: WindowTools,
): WindowKind<[number, SavedGroup][]> {
  const grid = windowGrid(window);
  const [states, addRow, groups] = [new States(layout), layout.compileAdd(inputs), new IdPool()];
  /** By key, in order. */
  const opened: OpenWindow[][] = [];
  const startAt = rowStart ? indexOf(inputs, rowStart) : -1;
  let addCount = 0;
  const emit = (key: number, { index, group }: OpenWindow) =>
    results.emit(keys, key, states, group, grid.start(index), grid.end(index));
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
      if (grid.closesAt(first) <= watermark) {
        const { open, reason } = lateWindows(grid, watermark, first, last);
        late(batch, row, { reason, time, watermark });
        first = open;
      }
      for (let index = last, at = windows.length; index >= first; index--) {
        while (at > 0 && windows[at - 1].index >= index) at--;
        if (at === windows.length || windows[at].index !== index) windows.splice(at, 0, newWindow(index));
        windows[at].isChanged = true;
        addRow(states, windows[at].group, batch.columns, row);
        addCount++;
      }
    },
    closeBy(key, watermark) {
      const windows = opened[key];
      while (windows.length > 0 && grid.closesAt(windows[0].index) <= watermark) {
        const closed = windows.shift() as OpenWindow;
        if (spec.emission?.what !== "changed") emit(key, closed);
        states.dropObjects(closed.group);
        groups.give(closed.group);
      }
      return windows.length > 0 ? grid.closesAt(windows[0].index) : Infinity;
    },
    emitOpen(key, onlyChanged) {
      for (const each of opened[key]) {
        if (each.isChanged || !onlyChanged) emit(key, each);
        each.isChanged = false;
      }
    },
    save: (key) => opened[key].map(({ index, group }) => [index, states.save(group)]),
    load(key, saved) {
      opened[key] = saved.map(([index]) => newWindow(index));
      for (const [i, [, state]] of saved.entries()) states.load(opened[key][i].group, state);
    },
    byteSize: () => states.byteSize(addCount) + 100 * (opened.length + groups.limit),
  };
}
