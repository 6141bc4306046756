import type { SavedFrame } from "./frames.ts";
import { Frames } from "./frames.ts";
import type { WindowKind, WindowTools } from "./key-windows.ts";

/** ASA's sliding window, `(end - size, end]`: a result at each instant at which a row enters or leaves. */
export function slidingWindows(
  sizeMs: number,
  { inputs, keys, layout, results }: WindowTools,
): WindowKind<[number, SavedFrame]> {
  const frames = new Frames(layout, inputs);
  /** By key, when rows entered for which no result is out yet. */
  const enteredAt: number[] = [];
  const nextEnd = (key: number) => Math.min(enteredAt[key], frames.firstMark(key) + sizeMs);
  return {
    open(key) {
      frames.open(key);
      enteredAt[key] = Infinity;
    },
    add(key, { columns }, row, time) {
      frames.add(key, time, columns, row);
      enteredAt[key] = time;
    },
    closeBy(key, watermark) {
      for (let end = nextEnd(key); end < watermark; end = nextEnd(key)) {
        if (end === enteredAt[key]) enteredAt[key] = Infinity;
        frames.dropBefore(key, end - sizeMs + 1);
        if (frames.firstMark(key) < Infinity) results.emit(keys, key, frames.totalOf(key), 0, end - sizeMs, end);
      }
      return nextEnd(key) + 1;
    },
    // Every change is a result already.
    emitOpen() {},
    save: (key) => [enteredAt[key], frames.save(key)],
    load(key, [entered, frame]) {
      enteredAt[key] = entered;
      frames.load(key, frame);
    },
    byteSize: () => frames.byteSize,
  };
}
