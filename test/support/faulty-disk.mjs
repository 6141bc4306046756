/**
 * A disk in memory that keeps only what the `Disk` interface promises. `onChange` hears of every change before it is
 * made, and may throw; a write that it refuses is made in part.
 */
export function faultyDisk(random, contents = new Map(), onChange = () => {}) {
  const names = new Map([...contents].map(([name, bytes]) => [name, { bytes, synced: bytes }]));
  let syncedNames = new Map(names);
  let nameChanges = [];
  const changeNames = (change) => {
    onChange();
    change(names);
    nameChanges.push(change);
  };
  const later = () => new Promise(setImmediate);

  function leftOf({ bytes, synced }) {
    if (bytes === synced || random.chance(0.25)) return synced;
    const shortest = Math.min(bytes.length, synced.length);
    const left = Buffer.from(
      random.chance(0.5) ? bytes : bytes.subarray(0, shortest + random.below(bytes.length - shortest + 1)),
    );
    if (left.length > synced.length && random.chance(0.5)) {
      const from = synced.length + random.below(left.length - synced.length);
      left.fill(random.pick([0, random.below(256)]), from, Math.min(left.length, from + 1 + random.below(64)));
    }
    return left;
  }

  return {
    folder: undefined,
    names: () => [...names.keys()],
    size: (name) => names.get(name).bytes.length,
    read: (name, buffer, position) => names.get(name).bytes.subarray(position).copy(buffer),
    open(name, isNew) {
      const file = isNew ? { bytes: Buffer.alloc(0), synced: Buffer.alloc(0) } : names.get(name);
      if (isNew) changeNames((each) => each.set(name, file));
      const put = (bytes, position) => {
        file.bytes = Buffer.concat([file.bytes], Math.max(file.bytes.length, position + bytes.length));
        file.bytes.set(bytes, position);
      };
      return {
        write(bytes, position) {
          put(bytes.subarray(0, random.below(bytes.length + 1)), position);
          onChange();
          put(bytes, position);
        },
        truncate(length) {
          onChange();
          file.bytes = Buffer.concat([file.bytes], length);
        },
        async sync() {
          const { bytes } = file;
          await later();
          onChange();
          file.synced = bytes;
        },
        close() {},
      };
    },
    rename(from, to) {
      const file = names.get(from);
      changeNames((each) => each.set(to, file).delete(from));
    },
    remove: (name) => changeNames((each) => each.delete(name)),
    async syncNames() {
      await later();
      onChange();
      [syncedNames, nameChanges] = [new Map(names), []];
    },
    /** What a power cut now might leave. */
    afterCrash() {
      const left = new Map(syncedNames);
      for (const change of nameChanges) if (random.chance(0.5)) change(left);
      return new Map([...left].map(([name, file]) => [name, leftOf(file)]));
    },
  };
}
