import { existsSync, readdirSync, writeFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream";
import { extract } from "tar-stream";
import { fail } from "../data/errors.ts";
import { HttpClient } from "../database/http-client.ts";
import { createFolder, type Disk, folderDisk } from "../storage/disk.ts";
import { CATALOG, isBackedUp, UNFINISHED_BACKUP } from "../storage/file-names.ts";
import { replaceFile } from "../storage/whole-files.ts";
import { tokenFor } from "./connection.ts";
import { DEFAULT_URL, type ServerFlags, SUCCEEDED } from "./flags.ts";
import { counted, reportFailure, say } from "./messages.ts";

/** Files get mode 0600 from the disk, whatever the archive says. */
async function unpack(response: IncomingMessage, disk: Disk): Promise<void> {
  const entries = extract();
  // A failure on either side ends the loop below.
  pipeline(response, entries as unknown as NodeJS.WritableStream, () => {});
  let last = "";
  for await (const entry of entries) {
    last = entry.header.name;
    if (!isBackedUp(last)) throw new Error(`${last} is no file of a data folder`);
    await replaceFile(disk, last, entry as AsyncIterable<Uint8Array>);
  }
  if (last !== CATALOG) throw new Error("the answer ended early");
}

export async function backup(path: string, flags: ServerFlags): Promise<number> {
  try {
    const folder = resolve(path);
    if (existsSync(folder) && readdirSync(folder).some((name) => name !== "lost+found"))
      fail("usage", `${path} is not empty`, undefined, "give each backup a new folder");
    const response = await new HttpClient(flags.url ?? DEFAULT_URL, tokenFor(flags)).post("v1/backup", {});
    await createFolder(folder);
    const disk = folderDisk(folder);
    writeFileSync(join(folder, UNFINISHED_BACKUP), "", { flag: "wx" });
    await disk.syncNames();
    await unpack(response, disk).catch(({ message }: Error) =>
      fail("unfinished_backup", `the backup was not finished: ${message}`, undefined, `remove ${path}, and try again`),
    );
    disk.remove(UNFINISHED_BACKUP);
    await disk.syncNames();
    const sizes = disk.names().filter(isBackedUp).map(disk.size);
    say(
      `${counted(sizes.length, "file")} and ${counted(
        sizes.reduce((a, b) => a + b),
        "byte",
      )} backed up to ${path}`,
    );
    return SUCCEEDED;
  } catch (error) {
    return reportFailure(error, "", "");
  }
}
