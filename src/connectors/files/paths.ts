import { accessSync, constants, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { fail } from "../../data/errors.ts";
import { LIMITS } from "../../data/limits.ts";
import type { FORMATS } from "../../plan/settings.ts";
import { fileOrigin, growingOrigin, type Origin, pipeOrigin, readNamedPipe } from "./origin.ts";

export type FileFormat = (typeof FORMATS)[number];

export const STANDARD_STREAM = "-";

const EXTENSIONS = new Map<string, FileFormat>([
  ["ndjson", "ndjson"],
  ["jsonl", "ndjson"],
  ["json", "json"],
  ["csv", "csv"],
  ["tsv", "tsv"],
  ["tab", "tsv"],
  ["parquet", "parquet"],
]);

export const formatOfPath = (path: string): FileFormat | undefined =>
  EXTENSIONS.get(/\.(\w+)(?:\.gz)?$/.exec(path.toLowerCase())?.[1] ?? "");

/** Numbers in names count as numbers, so that part-2 comes before part-10, whatever the host's locale. */
function byName(a: string, b: string): number {
  const [left, right] = [a, b].map((name) => name.replace(/\d+/g, (digits) => digits.padStart(20, "0")));
  return left < right ? -1 : left > right ? 1 : 0;
}

/** Hidden files, markers such as _SUCCESS, and notes are not data. */
const isData = (name: string): boolean =>
  !/^\.|^readme(\.|$)|\.(md|crc)$/i.test(name) && (!name.startsWith("_") || formatOfPath(name) !== undefined);

function filesIn(folder: string): string[] {
  return readdirSync(folder)
    .filter(isData)
    .flatMap((name) => (statSync(join(folder, name)).isDirectory() ? filesIn(join(folder, name)) : join(folder, name)));
}

/** The files that a path names, in the order in which they count as having arrived. */
export async function originsOf(path: string, follows: boolean): Promise<Origin[]> {
  if (path === STANDARD_STREAM) return [pipeOrigin("standard input", () => process.stdin)];
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isFIFO() || stats?.isSocket())
    return [pipeOrigin(path, () => (path === "/dev/stdin" ? process.stdin : readNamedPipe(path)))];
  let paths = [path];
  if (stats?.isDirectory()) paths = filesIn(path);
  else if (stats === undefined)
    paths = /[*?[{]/.test(path)
      ? (await import("tinyglobby")).globSync(path, { expandDirectories: false, absolute: path.startsWith("/") })
      : [];
  if (paths.length === 0) fail("no_such_file", stats ? `the folder ${path} has no files` : `there is no file ${path}`);
  if (paths.length > LIMITS.filesPerRun) fail("too_many_files", `${path} has more than ${LIMITS.filesPerRun} files`);
  return paths.sort(byName).map((each) => {
    accessSync(each, constants.R_OK);
    return follows && !/\.gz$/i.test(each) ? growingOrigin(each) : fileOrigin(each, statSync(each).size);
  });
}
