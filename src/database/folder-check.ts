/** Verifies a data folder without changing it. What the catalog does not name is passed over, as a start removes it. */

import { TidemarkError } from "../data/errors.ts";
import {
  type CatalogRecord,
  type MaterializationRecord,
  readCatalog,
  type StreamRecord,
  type ViewRecord,
} from "../storage/catalog-store.ts";
import type { Disk } from "../storage/disk.ts";
import { CATALOG, checkpointName } from "../storage/file-names.ts";
import { type Attempt, type CheckedLog, checkLog } from "../storage/log-check.ts";
import { RunReader } from "../storage/state-runs.ts";
import { damaged } from "../storage/whole-files.ts";
import { readCheckpoint, type Saved } from "./durable-task.ts";
import type { Mark } from "./marked-delivery.ts";
import { hasRetention } from "./retention.ts";
import { defineStream } from "./stream-definition.ts";

export interface FolderReport {
  /** Each names a file. */
  readonly problems: readonly string[];
  /** Undefined if it cannot be read, and then nothing else can. */
  readonly catalog: CatalogRecord | undefined;
  readonly logs: readonly CheckedLog[];
}

/** A stream whose newest segments are gone looks sound by itself. Only a plan says which position is whose, so the longest counts. */
function checkPositions(name: string, { reads }: ViewRecord, saved: Saved, logs: Map<StreamRecord, CheckedLog>): void {
  const sources = [...logs].filter(([record]) => reads.includes(record.name));
  const ends = sources.map(([{ isExternal, isRandom }, { end = Infinity }]) =>
    isExternal || isRandom ? Infinity : end,
  );
  const position = Math.max(...saved.ranges.map((range) => range.position));
  if (!saved.isComplete && position > Math.max(...ends))
    damaged(
      name,
      `it has read ${position} rows, so segments of ${sources.map(([own]) => own.name).join(" or ")} are missing`,
    );
}

function checkResults(
  name: string,
  { id, target }: MaterializationRecord,
  { step = 0 }: Saved,
  logs: Map<StreamRecord, CheckedLog>,
): void {
  for (const [record, { end, marks }] of logs)
    if (record.id === target && end !== undefined && ((marks[id] as Mark | undefined)?.step ?? 0) < step)
      damaged(name, `it has written more than ${record.name} has, so segments of that are missing`);
}

export function checkFolder(disk: Disk): FolderReport {
  const problems: string[] = [];
  const attempt: Attempt = (name, check) => {
    try {
      return check();
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      if (error instanceof TidemarkError) problems.push(message);
      else problems.push(`the file ${name} ${code === "ENOENT" ? "is missing" : `cannot be read: ${message}`}`);
      return undefined;
    }
  };
  const catalog = attempt(CATALOG, () => readCatalog(disk) ?? damaged(CATALOG, "it is missing"));
  const logs = new Map<StreamRecord, CheckedLog>();
  for (const record of catalog?.streams ?? []) {
    const mayHaveGaps = record.hadRetention || hasRetention({ record, definition: defineStream(record) });
    logs.set(record, checkLog(disk, record, mayHaveGaps, attempt));
  }
  for (const view of catalog?.views ?? []) {
    const { materialized } = view;
    if (materialized === undefined) continue;
    const name = checkpointName(materialized.id);
    const saved = attempt(name, () => readCheckpoint(disk, materialized.id));
    if (saved === undefined) continue;
    attempt(name, () => checkPositions(name, view, saved, logs));
    attempt(name, () => checkResults(name, materialized, saved, logs));
    for (const run of saved.manifest?.runs ?? []) attempt(run.name, () => new RunReader(disk, run).checkAll());
  }
  return { problems, catalog, logs: [...logs.values()] };
}
