import { existsSync } from "node:fs";
import { fail } from "../data/errors.ts";
import { checkFolder } from "../database/folder-check.ts";
import { folderDisk } from "../storage/disk.ts";
import { lockFolderToRead } from "../storage/folder-lock.ts";
import { FAILED, SUCCEEDED } from "./flags.ts";
import { counted, printable, reportFailure } from "./messages.ts";

const print = (line: string): boolean => process.stdout.write(`${printable(line)}\n`);

export function check(folder: string): number {
  try {
    if (!existsSync(folder)) fail("usage", `there is no folder ${folder}`, undefined, "name it with --data");
    lockFolderToRead(folder);
    const { problems, catalog, logs } = checkFolder(folderDisk(folder));
    for (const problem of problems) print(problem);
    if (catalog === undefined) print("without a catalog, the other files cannot be checked");
    if (catalog === undefined || problems.length > 0) return FAILED;
    const rows = logs.reduce((total, log) => total + log.rows, 0);
    print(
      `${folder} is sound: ${counted(logs.length, "stream")}, ${counted(rows, "row")}, ${counted(catalog.views.length, "view")}`,
    );
    const torn = logs.filter(({ isTorn }) => isTorn).length;
    if (torn > 0) print(`the next start cuts off ${counted(torn, "torn last write")}`);
    return SUCCEEDED;
  } catch (error) {
    return reportFailure(error, "", "");
  }
}
