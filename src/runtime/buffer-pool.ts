/**
 * Buffers that pass between threads without being copied. A shared buffer is freed only when every thread has collected
 * its view of it, so they are used again instead.
 *
 * Invariants:
 * 1. A buffer's last word counts its holders. Only the pool's thread raises it, and only from 0.
 * 2. A holder reads nothing of a buffer once it has given it back.
 */

import { ownBuffer } from "../data/packing.ts";

const COUNT_BYTES = 4;
/** Below this, a copy costs less than a place in the pool. */
const LEAST_SHARED_BYTES = 2 ** 15;

const holdersOf = (buffer: SharedArrayBuffer) => new Int32Array(buffer, buffer.byteLength - COUNT_BYTES);

export class BufferPool {
  private readonly counts: Int32Array<SharedArrayBuffer>[] = [];

  /** It may be longer than asked for. Each of its holders is to give it back. */
  take(length: number, holderCount = 1): SharedArrayBuffer {
    let count = this.counts.find((each) => each.byteOffset >= length && Atomics.load(each, 0) === 0);
    if (count === undefined) {
      count = holdersOf(new SharedArrayBuffer(2 ** Math.ceil(Math.log2(length + 2 * COUNT_BYTES))));
      this.counts.push(count);
    }
    Atomics.store(count, 0, holderCount);
    return count.buffer;
  }
}

/** From the pool if there is one and the length is worth it. */
export const bufferFrom = (pool: BufferPool | undefined, length: number, holderCount = 1): ArrayBufferLike =>
  pool && length >= LEAST_SHARED_BYTES ? pool.take(length, holderCount) : ownBuffer(length);

export function giveBack(buffer: ArrayBufferLike): void {
  if (buffer instanceof SharedArrayBuffer) Atomics.sub(holdersOf(buffer), 0, 1);
}
