/** CityHash64 in version 1.0.2, at which ClickHouse and Timeplus have stayed. Sums wrap where they are next used. */

const [K0, K1, K2, K3] = [0xc3a5c85c97cb3127n, 0xb492b66fbe98f273n, 0x9ae16a3b2f90404fn, 0xc949d7c7509e6557n];
const PAIR_FACTOR = 0x9ddfea08eb382d69n;

type Word = (offset: number) => bigint;

const wrapped = (value: bigint): bigint => BigInt.asUintN(64, value);
const rotated = (value: bigint, bits: bigint): bigint => wrapped((wrapped(value) >> bits) | (value << (64n - bits)));
const mixed = (value: bigint): bigint => wrapped(value) ^ (wrapped(value) >> 47n);

function ofPair(low: bigint, high: bigint): bigint {
  return wrapped(mixed((high ^ mixed((low ^ high) * PAIR_FACTOR)) * PAIR_FACTOR) * PAIR_FACTOR);
}

function upTo64(word: Word, length: number): bigint {
  const half = (start: bigint, second: bigint, third: bigint, last: bigint) => {
    const sum = start + second + third;
    return [
      sum + last,
      rotated(start + last, 52n) + rotated(sum, 31n) + rotated(start, 37n) + rotated(start + second, 7n),
    ];
  };
  const front = half(word(0) + (BigInt(length) + word(length - 16)) * K0, word(8), word(16), word(24));
  const back = half(word(16) + word(length - 32), word(length - 24), word(length - 16), word(length - 8));
  return mixed(mixed((front[0] + back[1]) * K2 + (back[0] + front[1]) * K0) * K0 + front[1]) * K2;
}

function ofBlocks(word: Word, length: number): bigint {
  const block = (at: number, seed: bigint, other: bigint) => {
    const start = seed + word(at);
    const sum = start + word(at + 8) + word(at + 16);
    return [sum + word(at + 24), rotated(other + start + word(at + 24), 21n) + rotated(sum, 44n) + start];
  };
  let y = word(length - 16) ^ K1;
  let v = block(length - 64, BigInt(length), y);
  let w = block(length - 32, BigInt(length) * K1, K0);
  let z = (word(length - 56) ^ K0) + mixed(v[1]) * K1;
  let x = rotated(z + word(0), 39n) * K1;
  y = rotated(y, 33n) * K1;
  for (let at = 0; at + 64 < length; at += 64) {
    x = (rotated(x + y + v[0] + word(at + 16), 37n) * K1) ^ w[1];
    y = (rotated(y + v[1] + word(at + 48), 42n) * K1) ^ v[0];
    z = rotated(z ^ w[0], 33n);
    v = block(at, wrapped(v[1] * K1), x + w[0]);
    w = block(at + 32, wrapped(z + w[1]), y);
    [x, z] = [z, x];
  }
  return ofPair(ofPair(v[0], w[0]) + mixed(y) * K1 + z, ofPair(v[1], w[1]) + x);
}

export function cityHash64(bytes: Buffer): bigint {
  const { length } = bytes;
  const size = BigInt(length);
  const word: Word = (offset) => bytes.readBigUInt64LE(offset);
  if (length > 64) return ofBlocks(word, length);
  if (length > 32) return wrapped(upTo64(word, length));
  if (length > 16) {
    const [a, b, c] = [word(0) * K1, word(8), word(length - 8) * K2];
    return ofPair(rotated(a - b, 43n) + rotated(c, 30n) + word(length - 16) * K0, a + rotated(b ^ K3, 20n) - c + size);
  }
  if (length > 8) return ofPair(word(0), rotated(word(length - 8) + size, size)) ^ word(length - 8);
  if (length > 3) return ofPair(size + 8n * BigInt(bytes.readUInt32LE(0)), BigInt(bytes.readUInt32LE(length - 4)));
  if (length === 0) return K2;
  const [low, high] = [bytes[0] + 256 * bytes[length >> 1], length + 4 * bytes[length - 1]].map(BigInt);
  return wrapped(mixed((low * K2) ^ (high * K3)) * K2);
}
