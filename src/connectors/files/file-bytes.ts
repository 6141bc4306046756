import { closeSync, openSync, readSync } from "node:fs";
import { fail } from "../../data/errors.ts";

export function withFile<T>(path: string, use: (descriptor: number) => T): T {
  const descriptor = openSync(path, "r");
  try {
    return use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Fills the buffer with the file's bytes from `start` on. */
export function readInto(buffer: Uint8Array, descriptor: number, start: number, label: string): Uint8Array {
  for (let filled = 0; filled < buffer.length; ) {
    filled +=
      readSync(descriptor, buffer, filled, buffer.length - filled, start + filled) ||
      fail("input_changed", `${label} became shorter while it was read`);
  }
  return buffer;
}
