/** From an origin's raw bytes to UTF-8 with `\n` line breaks. */

import { isUtf8 } from "node:buffer";
import { pipeline, Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { fail } from "../../data/errors.ts";
import { NEWLINE } from "../../data/json-scan.ts";
import { LIMITS } from "../../data/limits.ts";
import { hasParquetMagic } from "../../formats/parquet-footer.ts";
import type { Origin } from "./origin.ts";

export interface Coding {
  readonly isGzip: boolean;
  /** Undefined for UTF-8. */
  readonly encoding: string | undefined;
  /** Lines end with a carriage return alone. */
  readonly hasBareReturns: boolean;
}

export const isPlain = (coding: Coding): boolean =>
  !coding.isGzip && coding.encoding === undefined && !coding.hasBareReturns;

export async function* readText(
  origin: Origin,
  { isGzip, encoding, hasBareReturns }: Coding,
  final: boolean,
): AsyncIterable<Buffer> {
  let chunks = origin.read(final);
  if (isGzip)
    chunks = pipeline(
      Readable.from(chunks),
      (await import("node:zlib")).createGunzip({ chunkSize: 256 * 1024 }),
      () => {},
    );
  const decoder = encoding === undefined ? undefined : (await import("iconv-lite")).default.getDecoder(encoding);
  try {
    for await (const chunk of chunks) {
      const text = decoder ? Buffer.from(decoder.write(chunk)) : chunk;
      yield hasBareReturns ? (text.map((byte) => (byte === 13 ? NEWLINE : byte)) as Buffer) : text;
    }
  } catch (error) {
    if (!String((error as NodeJS.ErrnoException).code).startsWith("Z_")) throw error;
    fail("bad_gzip", `${origin.label} is damaged or cut short: ${(error as Error).message}`);
  }
  if (decoder) yield Buffer.from(decoder.end() ?? "");
}

export interface Head {
  readonly bytes: Buffer;
  /** Whether the input ends here. */
  readonly isWhole: boolean;
}

const LIVE_WAIT_MS = 30;

/** At least `length` bytes and what `suffices`. Once a live input suffices, it gets only a moment to send more. */
async function readHead(
  chunks: AsyncIterable<Buffer>,
  length: number,
  isLive: boolean,
  suffices: (bytes: Buffer) => boolean,
): Promise<Head> {
  const iterator = chunks[Symbol.asyncIterator]();
  const parts: Buffer[] = [];
  let [total, isEnough, checkedAt] = [0, false, 0];
  let deadline: Promise<undefined> | undefined;
  for (;;) {
    if (isLive && isEnough) deadline ??= sleep(LIVE_WAIT_MS, undefined);
    const next = await (deadline ? Promise.race([iterator.next(), deadline]) : iterator.next());
    if (next?.done === false) total += parts[parts.push(next.value) - 1].length;
    if (!isEnough && (isLive || total > 2 * checkedAt)) [isEnough, checkedAt] = [suffices(Buffer.concat(parts)), total];
    if (next === undefined || next.done || (isEnough && total >= length) || total > LIMITS.recordBytes) {
      iterator.return?.().catch(() => {});
      return { bytes: Buffer.concat(parts), isWhole: next?.done === true };
    }
  }
}

const BINARY_FORMATS = new Map([
  ["PK\x03\x04", "a zip archive or an Excel workbook"],
  ["\xd0\xcf\x11\xe0", "an Excel workbook"],
  ["BZh9", "compressed with bzip2"],
  ["\xfd7zX", "compressed with xz"],
  ["PAR1", "Parquet inside gzip"],
  ["\x28\xb5\x2f\xfd", "compressed with zstd"],
]);

/** Whether the text has a record of JSON, or a header and a row. */
function hasRow(bytes: Buffer): boolean {
  const text = bytes.toString("latin1").trimStart();
  if (/^[{[]/.test(text)) return text.includes("}");
  return text.split(/[\r\n]+/, 3).length === 3;
}

/** How the origin is encoded, and its start as text. The start of Parquet is left as it is. */
export async function sniffText(
  origin: Origin,
  length: number,
  given: string | undefined,
  isLive: boolean,
): Promise<{ coding: Coding; head: Head }> {
  const isGzip = (bytes: Buffer) => bytes[0] === 0x1f && bytes[1] === 0x8b;
  let head = await readHead(origin.read(false), length, isLive, (bytes) => isGzip(bytes) || hasRow(bytes));
  const coding = { isGzip: isGzip(head.bytes), encoding: undefined as string | undefined, hasBareReturns: false };
  if (hasParquetMagic(head.bytes)) return { coding, head };
  const reread = () => readHead(readText(origin, coding, false), length, isLive, hasRow);
  if (coding.isGzip) head = await reread();
  const binary = BINARY_FORMATS.get(head.bytes.toString("latin1", 0, 4));
  if (binary)
    fail(
      "bad_format",
      `${origin.label} is ${binary}, which is not supported`,
      undefined,
      "save it as CSV or JSON Lines; gzip is fine",
    );
  coding.encoding = given === undefined ? await detectEncoding(head) : /^utf-?8$/i.test(given) ? undefined : given;
  if (coding.encoding !== undefined) {
    if (!(await import("iconv-lite")).default.encodingExists(coding.encoding)) {
      fail(
        "bad_encoding",
        `${origin.label} cannot be read as ${coding.encoding}`,
        undefined,
        "name an encoding such as utf-8, utf-16le or windows-1252 with --encoding",
      );
    }
    head = await reread();
  }
  const firstReturn = head.bytes.indexOf(13);
  coding.hasBareReturns = firstReturn >= 0 && !head.bytes.subarray(0, firstReturn + 3).includes(NEWLINE);
  return { coding, head: coding.hasBareReturns ? await reread() : head };
}

async function detectEncoding({ bytes, isWhole }: Head): Promise<string | undefined> {
  // The head may end within a character.
  const whole = isWhole ? bytes : bytes.subarray(0, bytes.findLastIndex((byte) => byte < 128) + 1);
  const isWide = whole.subarray(0, 4).includes(0) || whole[0] >= 0xfe;
  if (!isWide) {
    if (isUtf8(whole)) return undefined;
    // Damaged UTF-8 costs only the damaged rows.
    const beyondAscii = whole.toString().match(/\P{ASCII}/gu) ?? [];
    if (beyondAscii.filter((character) => character === "\ufffd").length <= beyondAscii.length / 2) return undefined;
    // A few accents among Latin letters are too little for a detector, which then names any encoding at all.
    if (!/[\x80-\xff]{3}/.test(whole.toString("latin1"))) return "windows-1252";
  }
  return (await import("chardet")).detect(whole) ?? "an unknown encoding";
}
