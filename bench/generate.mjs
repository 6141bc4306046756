// What the generators of input share.
import { closeSync, existsSync, openSync, renameSync, writeFileSync } from "node:fs";

/** Each call of the result gives a number in [0, 1). */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let t = Math.imul(state ^ (state >>> 15), 1 | state);
    t = (t + Math.imul(t ^ (t >>> 7), 61 | t)) ^ t;
    return ((t ^ (t >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** The file gets its name on closing, so that an interrupted run leaves nothing that passes for complete. */
export function openLines(path) {
  const descriptor = openSync(`${path}.part`, "w");
  const lines = [];
  const flush = () => writeFileSync(descriptor, `${lines.splice(0).join("\n")}\n`);
  return {
    write(line) {
      if (lines.push(line) === 2000) flush();
    },
    close() {
      if (lines.length > 0) flush();
      closeSync(descriptor);
      renameSync(`${path}.part`, path);
    },
  };
}

/** A file that is there already is kept. */
export function writeLines(path, count, lineAt, header) {
  if (existsSync(path)) return path;
  const file = openLines(path);
  if (header) file.write(header);
  for (let i = 0; i < count; i++) file.write(lineAt(i));
  file.close();
  return path;
}
