/** The folder of `--checkpoint`, which holds one job. Without that flag, a temporary one holds closed windows. */

import { createHash } from "node:crypto";
import { closeSync, mkdtempSync, openSync, readSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { deserialize, serialize } from "node:v8";
import type { Origin } from "../../connectors/files/origin.ts";
import { fail } from "../../data/errors.ts";
import type { InputProfile } from "../../plan/catalog.ts";
import type { Settings } from "../../plan/settings.ts";
import type { Disk } from "../../storage/disk.ts";
import { createFolder, folderDisk } from "../../storage/disk.ts";
import { lockFolder } from "../../storage/folder-lock.ts";
import { readChecked, writeChecked } from "../../storage/whole-files.ts";
import type { FilePlan } from "./file-plan.ts";
import type { FileRequest } from "./file-request.ts";
import { isUrl } from "./file-request.ts";
import { addressOfUrl } from "./service-plan.ts";

export const RUN_ID = 1;
const [JOB_FILE, HEAD_BYTES] = ["job", 1024];

interface JobRecord {
  /** By what a user calls it, all that must stay the same. */
  readonly identity: Readonly<Record<string, unknown>>;
  readonly profiles: readonly InputProfile[];
  /** By path, a followed file's first bytes. */
  readonly heads: ReadonlyMap<string, { readonly length: number; readonly digest: string }>;
}

function headOf(path: string, length: number): { length: number; digest: string } {
  const [descriptor, bytes] = [openSync(path, "r"), Buffer.alloc(length)];
  const read = readSync(descriptor, bytes);
  closeSync(descriptor);
  return { length: read, digest: createHash("sha256").update(bytes.subarray(0, read)).digest("hex") };
}

function identityOf(
  { sql, inputs, outputs, settings, isLive, format }: FileRequest,
  logs: readonly (string | undefined)[],
): JobRecord["identity"] {
  const placeOf = (path: string) => {
    const address = isUrl(path) ? addressOfUrl(path) : undefined;
    if (address === undefined) return resolve(path);
    if (address.service === "webhook") return address.service;
    return address.service === "kafka"
      ? [address.topic, address.format, address.key]
      : [address.database, address.schema, address.table, address.key, address.writers];
  };
  const fileOf = ({ label, file, snapshot }: Origin) => {
    if (file === undefined && snapshot === undefined)
      fail("usage", `--checkpoint cannot go back in ${label}`, undefined, "read a file or a topic");
    return [resolve(label), file?.size, file && statSync(file.path).mtimeMs];
  };
  const lasting = ({ memory_limit: _, batch_bytes: __, ...rest }: Settings = {}) => rest;
  return {
    "its SQL": sql.trim(),
    "an input": inputs.map(({ name, url, origins, isReference, eventTime }) => [
      name,
      url && placeOf(url),
      origins.map(fileOf),
      isReference,
      eventTime,
    ]),
    "an output": [
      format,
      [...outputs].map(([name, path]) => [name, placeOf(path)]),
      logs.map((path) => path && resolve(path)),
    ],
    "a setting": [isLive, lasting(settings), inputs.map((input) => lasting(input.settings))],
  };
}

export class RunFolder {
  readonly disk: Disk;
  readonly isKept: boolean;
  private readonly path: string;
  private readonly identity: JobRecord["identity"];
  private readonly record: JobRecord | undefined;

  /** `logs` are the paths of the rejected and the late rows. */
  static async open(
    path: string | undefined,
    request: FileRequest,
    logs: readonly (string | undefined)[],
  ): Promise<RunFolder> {
    const identity = path === undefined ? {} : identityOf(request, logs);
    if (path !== undefined) {
      await createFolder(resolve(path));
      lockFolder(resolve(path));
      return new RunFolder(path, true, identity);
    }
    const folder = mkdtempSync(join(tmpdir(), "tidemark-"));
    process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
    return new RunFolder(folder, false, identity);
  }

  private constructor(path: string, isKept: boolean, identity: JobRecord["identity"]) {
    this.path = path;
    this.disk = folderDisk(resolve(path));
    this.isKept = isKept;
    this.identity = identity;
    const names = this.disk.names();
    if (names.includes("catalog"))
      fail("usage", `${path} is a server's data folder`, undefined, "give --checkpoint a folder of its own");
    this.record = names.includes(JOB_FILE) ? deserialize(readChecked(this.disk, JOB_FILE)) : undefined;
    for (const [what, own] of Object.entries(this.record?.identity ?? {}))
      if (!isDeepStrictEqual(own, identity[what])) this.refuse(`${what} has changed`);
    for (const [file, head] of this.record?.heads ?? [])
      if (!isDeepStrictEqual(headOf(file, head.length), head)) this.refuse(`${file} has been replaced`);
  }

  refuse(cause: string): never {
    return fail(
      "changed_job",
      `this job cannot go on from ${this.path}, as ${cause}`,
      undefined,
      "run it as it was; or give it a new folder, where it starts anew from the start of its files and the option start of its topics",
    );
  }

  get isNew(): boolean {
    return this.record === undefined;
  }

  get profiles(): readonly InputProfile[] {
    return this.record?.profiles ?? [];
  }

  /** Once its first checkpoint is stored. */
  async keep({ inputs }: FilePlan): Promise<void> {
    const followed = inputs.flatMap(({ parts }) => parts).filter(({ origin }) => origin.file === undefined);
    const heads = new Map(followed.map(({ origin }) => [resolve(origin.label), headOf(origin.label, HEAD_BYTES)]));
    const record: JobRecord = { identity: this.identity, profiles: inputs.map(({ profile }) => profile), heads };
    await writeChecked(this.disk, JOB_FILE, serialize(record));
  }
}
