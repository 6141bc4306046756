import { Heap } from "../data/heap.ts";
import type { Disk } from "./disk.ts";

/** The disk of a database that has no folder. */
export function memoryDisk(): Disk {
  const files = new Map<string, Heap>();
  const fileNamed = (name: string) => files.get(name) as Heap;
  return {
    folder: undefined,
    names: () => [...files.keys()],
    size: (name) => fileNamed(name).used,
    read(name, buffer, position) {
      const { bytes, used } = fileNamed(name);
      return bytes.copy(buffer, 0, Math.min(position, used), Math.min(position + buffer.length, used));
    },
    open(name, isNew) {
      if (isNew) files.set(name, new Heap());
      const file = fileNamed(name);
      return {
        write(bytes, position) {
          file.used = position;
          file.appendBytes(bytes);
        },
        truncate(length) {
          file.used = length;
        },
        sync: async () => {},
        close() {},
      };
    },
    rename(from, to) {
      files.set(to, fileNamed(from));
      files.delete(from);
    },
    remove: (name) => files.delete(name),
    syncNames: async () => {},
  };
}
