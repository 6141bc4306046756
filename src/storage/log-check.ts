/** Reads all of one stream's files, and changes none. */

import type { Disk } from "./disk.ts";
import { ownerOf } from "./file-names.ts";
import type { LogIdentity } from "./log.ts";
import { currentSegments, segmentsOf } from "./segment.ts";
import { damaged } from "./whole-files.ts";

/** Runs one check. If that fails, it notes why and gives undefined, so that the others go on. */
export type Attempt = <T>(name: string, check: () => T) => T | undefined;

export interface CheckedLog {
  /** Expired rows count until their space is given back. */
  readonly rows: number;
  /** The position after its last row, unless damage hides that. */
  readonly end: number | undefined;
  /** How far each view that writes here had come. */
  readonly marks: Readonly<Record<string, unknown>>;
  readonly isTorn: boolean;
}

/** With `mayHaveGaps`, retention may have removed whole segments. */
export function checkLog(disk: Disk, stream: LogIdentity, mayHaveGaps: boolean, attempt: Attempt): CheckedLog {
  const names = disk.names().filter((name) => ownerOf(name) === stream.id);
  // An index stands for its segment, which is made before it and removed after it.
  const segments = currentSegments(
    segmentsOf(disk, stream, [...new Set(names.map((name) => name.replace(/index$/, "log")))]),
  );
  const marks = {};
  let [rows, isTorn] = [0, false];
  let [end, expectedFirst]: (number | undefined)[] = [0, 0];
  for (const segment of segments) {
    const { name, indexName, first } = segment;
    const [isLast, hasIndex] = [segment === segments.at(-1), names.includes(indexName)];
    if (!mayHaveGaps && first !== (expectedFirst ?? first))
      attempt(name, () => damaged(name, `the segment before it, from position ${expectedFirst}, is missing`));
    const index = hasIndex ? attempt(indexName, () => segment.readIndex()) : undefined;
    end = attempt(name, () => {
      if (!names.includes(name)) damaged(name, "it is missing");
      let own: number = first;
      segment.scan((frame) => {
        own = frame.end;
        Object.assign(marks, frame.marks);
      });
      if (hasIndex || !isLast) segment.checkSize();
      if (index && index.size !== segment.size) damaged(name, `its index says that it has ${index.size} bytes`);
      if (isLast && hasIndex) damaged(name, `the segment after it, from position ${own}, is missing`);
      isTorn = segment.size < disk.size(name);
      return own;
    });
    // A rewritten segment may have lost its last frames.
    expectedFirst = segment.generation === 0 ? end : undefined;
    rows = segment.extents.reduce((total, extent) => total + extent.rows, rows);
  }
  return { rows, end, marks, isTorn };
}
