// A folder in which a user's program imports the package.
import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { newFolder } from "./server.mjs";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Gives the standard output. A failure shows it too, as that is where tsc complains. */
export const outputOf = (cwd, command, ...args) =>
  promisify(execFile)(command, args, { cwd }).then(
    ({ stdout }) => stdout,
    ({ message, stdout }) => Promise.reject(new Error(message + stdout)),
  );

export function newProject() {
  const folder = newFolder();
  writeFileSync(join(folder, "package.json"), '{"type":"module"}');
  return folder;
}

/** With this checkout in place of an installed package. */
export function linkedProject() {
  const folder = newProject();
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(ROOT, join(folder, "node_modules/tidemark"), "junction");
  return folder;
}

export const LIBRARY_EXAMPLE_OUTPUT = "2026-03-02T09:00:00.000Z lab 22.5\n1 late\n";

/** Compiles it strictly, without Node's types and without skipLibCheck, and runs it. */
export async function runLibraryExample(project) {
  copyFileSync(join(ROOT, "examples/library.ts"), join(project, "library.ts"));
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  await outputOf(
    project,
    process.execPath,
    tsc,
    "--strict",
    "--module",
    "nodenext",
    "--target",
    "es2022",
    "library.ts",
  );
  return outputOf(project, process.execPath, "library.js");
}
