import { fail } from "../../data/errors.ts";
import { LIMITS } from "../../data/limits.ts";
import type { Decoder } from "../../formats/decoder.ts";

export function refuseLongRecord(label: string, line?: number): never {
  const where = line === undefined ? "a record" : `the record at line ${line}`;
  return fail(
    "record_too_long",
    `${where} of ${label} is longer than ${LIMITS.recordBytes / 2 ** 20} MB`,
    undefined,
    "put each event in a record of its own",
  );
}

/** Cuts a stream of text into runs of whole records. */
export class Framer {
  length = 0;
  /** How many bytes are known to hold no whole record. */
  incomplete = 0;
  private chunks: Buffer[] = [];
  private toSkip: number;
  private readonly label: string;
  private readonly decoder: Decoder;

  constructor(label: string, toSkip: number, decoder: Decoder) {
    this.label = label;
    this.toSkip = toSkip;
    this.decoder = decoder;
  }

  add(chunk: Buffer): void {
    const kept = chunk.subarray(Math.min(this.toSkip, chunk.length));
    this.toSkip -= chunk.length - kept.length;
    this.chunks.push(kept);
    this.length += kept.length;
  }

  /** Takes about `wanted` bytes of whole records, or more for one long one. With `isEnd`, nothing more will be added. */
  take(wanted: number, isEnd: boolean): Buffer | undefined {
    return this.cut(wanted, isEnd, (bytes, isLast) => (isLast ? bytes.length : this.decoder.wholeLength(bytes)));
  }

  /** Takes all the whole records, and leaves them decoded in the decoder. */
  decode(isEnd: boolean): boolean {
    const measure = (bytes: Buffer, isLast: boolean): number => {
      this.decoder.decodeBytes(bytes, isLast);
      return this.decoder.position;
    };
    return this.cut(Infinity, isEnd, measure) !== undefined;
  }

  private cut(wanted: number, isEnd: boolean, measure: (bytes: Buffer, isLast: boolean) => number): Buffer | undefined {
    while (isEnd || this.length > this.incomplete) {
      const length = Math.min(this.length, Math.max(wanted, 2 * this.incomplete));
      const bytes = this.first(length);
      const isLast = isEnd && length === this.length;
      const whole = measure(bytes, isLast);
      this.incomplete = whole === 0 ? length : 0;
      if (this.incomplete > LIMITS.recordBytes) refuseLongRecord(this.label);
      if (whole > 0 || isLast) {
        this.chunks[0] = this.chunks[0].subarray(whole);
        this.length -= whole;
        return bytes.subarray(0, whole);
      }
    }
    return undefined;
  }

  /** Joins chunks until the first holds this many bytes. */
  private first(length: number): Buffer {
    let [count, joined] = [0, 0];
    while (joined < length) joined += this.chunks[count++].length;
    if (count !== 1) this.chunks.splice(0, count, Buffer.concat(this.chunks.slice(0, count)));
    return this.chunks[0].subarray(0, length);
  }
}
