import {
  closeSync,
  fdatasync,
  fsync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  writeSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";

/** A file that is open for writing. What is written may be lost, torn or garbled by a crash until `sync` resolves. */
export interface DiskFile {
  write(bytes: Uint8Array, position: number): void;
  truncate(length: number): void;
  sync(): Promise<void>;
  close(): void;
}

/** One flat folder. A new name, a rename or a removal may be undone by a crash until `syncNames` resolves. */
export interface Disk {
  /** Set if other threads can open the same folder. */
  readonly folder: string | undefined;
  names(): string[];
  size(name: string): number;
  /** Fills as much of the buffer as the file allows, and returns how much that is. */
  read(name: string, buffer: Uint8Array, position: number): number;
  /** With `isNew`, the file starts empty. */
  open(name: string, isNew: boolean): DiskFile;
  rename(from: string, to: string): void;
  remove(name: string): void;
  syncNames(): Promise<void>;
}

async function syncFolder(folder: string): Promise<void> {
  // Windows cannot open a folder, and needs no sync of it.
  if (process.platform === "win32") return;
  const descriptor = openSync(folder, "r");
  await promisify(fsync)(descriptor).finally(() => closeSync(descriptor));
}

export async function createFolder(folder: string): Promise<void> {
  if (mkdirSync(folder, { recursive: true, mode: 0o700 }) !== undefined) await syncFolder(dirname(folder));
}

const MOST_OPEN_FILES = 32;

export function folderDisk(folder: string): Disk {
  const pathOf = (name: string) => join(folder, name);
  // Reads in a row share a descriptor, as opening a file costs as much as reading a column.
  const descriptors = new Map<string, number>();
  const forget = () => {
    for (const descriptor of descriptors.values()) closeSync(descriptor);
    descriptors.clear();
  };
  return {
    folder,
    names: () => readdirSync(folder),
    size: (name) => statSync(pathOf(name)).size,
    read(name, buffer, position) {
      let descriptor = descriptors.get(name);
      if (descriptor === undefined) {
        if (descriptors.size >= MOST_OPEN_FILES) forget();
        descriptor = openSync(pathOf(name), "r");
        descriptors.set(name, descriptor);
        queueMicrotask(forget);
      }
      let filled = 0;
      for (let last = 1; last > 0 && filled < buffer.length; filled += last) {
        last = readSync(descriptor, buffer, filled, buffer.length - filled, position + filled);
      }
      return filled;
    },
    open(name, isNew) {
      const descriptor = openSync(pathOf(name), isNew ? "w" : "r+", 0o600);
      return {
        write(bytes, position) {
          for (let done = 0; done < bytes.length; )
            done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
        },
        truncate: (length) => ftruncateSync(descriptor, length),
        sync: () => promisify(fdatasync)(descriptor),
        close: () => closeSync(descriptor),
      };
    },
    rename(from, to) {
      forget();
      renameSync(pathOf(from), pathOf(to));
    },
    remove(name) {
      forget();
      rmSync(pathOf(name), { force: true });
    },
    syncNames: () => syncFolder(folder),
  };
}
