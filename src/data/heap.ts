import { fail } from "./errors.ts";

/** Readers take four bytes at a time and may look this far past the last byte in use. */
const PADDING = 16;

/** Spans are 32-bit. */
const MOST_BYTES = 2 ** 31 - 1;

/** A large buffer takes no memory until it is written to, so it grows in strides that spare most of the copying. */
export const grownSize = (size: number): number => Math.ceil(size * (size < 2 ** 21 ? 1.5 : size < 2 ** 28 ? 6 : 2));

/** A growing run of bytes. Offsets stay valid as it grows, but `bytes` and `view` are replaced. */
export class Heap {
  bytes: Buffer;
  view: DataView;
  used = 0;
  /** Text that ends before this lies between the quotes of JSON as it was read, so it needs no escapes. */
  plainEnd = 0;

  constructor(bytes: Buffer = Buffer.allocUnsafeSlow(PADDING)) {
    this.bytes = bytes;
    this.view = viewOf(bytes);
  }

  static paddedSize(length: number): number {
    return length + PADDING;
  }

  /** Makes room for `length` more bytes. */
  reserve(length: number): void {
    if (this.used + length + PADDING > this.bytes.length) this.grow(length);
  }

  private grow(length: number): void {
    const needed = this.used + length + PADDING;
    if (needed > MOST_BYTES)
      fail(
        "memory_limit",
        "one column of a query's state has passed 2 GB on one thread",
        undefined,
        "select fewer rows, or use more threads",
      );
    const bytes = Buffer.allocUnsafeSlow(Math.min(MOST_BYTES, Math.max(needed, grownSize(this.bytes.length), 256)));
    this.bytes.copy(bytes, 0, 0, this.used);
    this.bytes = bytes;
    this.view = viewOf(bytes);
  }

  appendByte(byte: number): void {
    this.reserve(1);
    this.bytes[this.used++] = byte;
  }

  append(source: Heap, start: number, end: number): void {
    const length = end - start;
    this.reserve(length);
    const at = this.used;
    if (length > 256) source.bytes.copy(this.bytes, at, start, end);
    else {
      const from = source.view;
      const to = this.view;
      for (let i = 0; i < length; i += 4) to.setInt32(at + i, from.getInt32(start + i, true), true);
    }
    this.used = at + length;
  }

  appendBytes(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.bytes.set(bytes, this.used);
    this.used += bytes.length;
  }

  appendText(text: string): void {
    const length = text.length;
    this.reserve(length * 3);
    const { bytes, used } = this;
    // For short ASCII, a loop beats the call into Node.
    let i = 0;
    if (length <= 64) for (; i < length && text.charCodeAt(i) < 128; i++) bytes[used + i] = text.charCodeAt(i);
    this.used = used + (i === length ? length : bytes.write(text, used));
  }

  text(start: number, end: number): string {
    return this.bytes.toString("utf8", start, end);
  }

  /** A copy of what has been written, in a buffer of its own. The heap is empty afterwards. */
  take(): Uint8Array<ArrayBuffer> {
    const copy = Buffer.allocUnsafeSlow(this.used);
    this.bytes.copy(copy, 0, 0, this.used);
    this.used = 0;
    return copy;
  }
}

const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export function heapOf(text: string): Heap {
  const heap = new Heap();
  heap.appendText(text);
  heap.appendByte(0);
  heap.used--;
  return heap;
}

/** Masks that keep the first 0 to 3 bytes of a little-endian word. */
export const TAIL_MASKS = Int32Array.of(0, 0xff, 0xffff, 0xffffff);

export function sameBytes(a: Heap, aStart: number, b: Heap, bStart: number, length: number): boolean {
  const left = a.view;
  const right = b.view;
  let i = 0;
  for (; i + 4 <= length; i += 4)
    if (left.getInt32(aStart + i, true) !== right.getInt32(bStart + i, true)) return false;
  return ((left.getInt32(aStart + i, true) ^ right.getInt32(bStart + i, true)) & TAIL_MASKS[length - i]) === 0;
}

type NumberArray = Uint8Array<ArrayBuffer> | Int32Array<ArrayBuffer> | Float64Array<ArrayBuffer>;

export function resized<T extends NumberArray>(array: T, length: number): T {
  const larger = new (array.constructor as new (length: number) => T)(length);
  larger.set(array);
  return larger;
}

/** A copy with room to spare beyond `length`. */
export const grown = <T extends NumberArray>(array: T, length: number): T =>
  resized(array, Math.ceil(grownSize(length * array.BYTES_PER_ELEMENT) / array.BYTES_PER_ELEMENT));

/** The array itself if it has this index. */
export const withRoom = <T extends NumberArray>(array: T, index: number): T =>
  index < array.length ? array : resized(array, Math.ceil(1.5 * index) + 64);
