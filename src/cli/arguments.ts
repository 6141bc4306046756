/** From the command line's words to a request. */

import { existsSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { originsOf, STANDARD_STREAM } from "../connectors/files/paths.ts";
import { fail, TidemarkError } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { matchName, suggestion } from "../data/suggest.ts";
import type { FileRequest, InputRequest } from "../database/files/file-request.ts";
import { isUrl } from "../database/files/file-request.ts";
import { parseSetting, type Settings } from "../plan/settings.ts";
import { type Flags, SETTING_FLAGS } from "./flags.ts";

const misuse = (message: string, hint?: string): never => fail("usage", message, undefined, hint);

export function sqlOf(file: string | undefined, flags: Flags): string {
  const { execute } = flags;
  if ((file === undefined) === (execute === undefined))
    misuse("give either a file of SQL or -e SQL", "tidemark run --help has examples");
  if (file === undefined) return execute as string;
  if (!existsSync(file))
    fail("no_such_file", `there is no file ${file}`, undefined, /\s/.test(file) ? "put -e before SQL" : undefined);
  if (
    [...(flags.output ?? []), flags.rejected, flags.late].some(
      (word) => word && resolve(word.replace(/^[^=/]+=/, "")) === resolve(file),
    )
  ) {
    misuse(`an output would overwrite ${file}`, "write to another path");
  }
  const bytes = readFileSync(file);
  return new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);
}

/** `name=value`. Without a name, the value is for `usual`. */
function pairs(flag: string, words: readonly string[] | undefined, usual: string): Map<string, string> {
  const named = new Map<string, string>();
  for (const word of words ?? []) {
    const [, name = usual, value] = /^(?:([^=/\\]+)=)?(.*)$/s.exec(word) as RegExpExecArray;
    if (value === "") misuse(`${flag} ${word} has nothing after the =`);
    if (matchName(name, [...named.keys()], String).length > 0)
      misuse(`${flag} is given twice for "${name}"`, "one input can be a folder, or a glob in quotes");
    named.set(name, value);
  }
  return named;
}

function setting(name: string, value: string): Settings {
  try {
    return parseSetting(name, value);
  } catch (error) {
    throw error instanceof TidemarkError ? misuse(error.message, error.hint) : error;
  }
}

export async function requestOf(sql: string, flags: Flags): Promise<FileRequest> {
  const paths = pairs("-i", [...(flags.input ?? []), ...(flags.reference ?? [])], "input");
  const names = [...paths.keys()];
  if ([...paths.values()].filter((path) => path === STANDARD_STREAM).length > 1)
    misuse("only one input can be standard input");
  const inputNamed = (flag: string, name: string): string =>
    matchName(name, names, String)[0] ??
    misuse(
      `${flag} names "${name}", which is not an input`,
      names.length > 0 ? suggestion(name, names, "inputs") : `add -i ${name}=PATH`,
    );

  const eventTimes = new Map(
    [...pairs("--event-time", flags.eventTime, "")].map(([name, column]) => [
      name && inputNamed("--event-time", name),
      column,
    ]),
  );
  const settings = new Map<string, Settings>();
  const set = (input: string, key: string, value: string) =>
    settings.set(input, { ...settings.get(input), ...setting(key, value) });
  for (const flag of SETTING_FLAGS) {
    const value = flags[flag];
    if (value !== undefined)
      set(
        "",
        flag.replace(/[A-Z]/, (letter) => `_${letter}`),
        value,
      );
  }
  for (const word of flags.set ?? []) {
    const [, input, key, value] =
      /^(?:([^=]+)\.)?([^=.]+)=(.*)$/s.exec(word) ?? misuse(`--set takes KEY=VALUE, not "${word}"`);
    set(input === undefined ? "" : inputNamed("--set", input), key, value.replace(/^'(.+)'$/, "$1"));
  }

  const isLive = flags.follow ?? false;
  const references = pairs("--reference", flags.reference, "input");
  const inputs: InputRequest[] = [];
  for (const [name, path] of paths) {
    const url = isUrl(path) ? path : undefined;
    const origins = url ? [] : await originsOf(path, isLive && !references.has(name));
    inputs.push({
      name,
      origins,
      url,
      isReference: references.has(name),
      eventTime: eventTimes.get(name) ?? eventTimes.get(""),
      settings: settings.get(name),
    });
  }
  const format = flags.format === undefined || flags.format === "table" ? "ndjson" : flags.format;
  return {
    sql,
    inputs,
    outputs: pairs("-o", flags.output, "output"),
    settings: settings.get("") ?? {},
    format,
    isLive,
  };
}

/** Below this, one thread is done before another has started. */
const BYTES_PER_THREAD = 16 * 2 ** 20;
const MOST_THREADS_UNASKED = 16;
const USUAL_COMPRESSION = 8;

/** Undefined if it depends on how much a pipe turns out to hold. */
export function threadCountOf(
  { threads }: Flags,
  { inputs, isLive }: FileRequest,
  pipedBytes?: number,
): number | undefined {
  if (threads !== undefined) {
    const count = Number(threads);
    return Number.isInteger(count) && count >= 1 && count <= LIMITS.threads
      ? count
      : misuse(`--threads takes a number from 1 to ${LIMITS.threads}`);
  }
  const origins = inputs.flatMap((input) => input.origins);
  const sizes = origins.map(({ file, label }) =>
    file ? file.size * (/\.(gz|parquet)$/i.test(label) ? USUAL_COMPRESSION : 1) : (pipedBytes ?? NaN),
  );
  const wanted = isLive ? 1 : Math.ceil(sizes.reduce((total, size) => total + size, 1) / BYTES_PER_THREAD);
  return Number.isNaN(wanted) ? undefined : Math.min(wanted, availableParallelism(), MOST_THREADS_UNASKED);
}
