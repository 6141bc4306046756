/** A 96-bit hash, for where equal hashes are taken to mean equal keys. Its seed must be unknown to whoever sends them. */

/** Every bit of the input moves every bit of the output, so that no two changes of a key cancel for most seeds. */
function mixed(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x7feb352d);
  const twice = Math.imul(once ^ (once >>> 15), 0x846ca68b);
  return twice ^ (twice >>> 16);
}

export const FINGERPRINT_WORDS = 3;

export const seededFingerprint = (seed: number): Int32Array =>
  Int32Array.from({ length: FINGERPRINT_WORDS }, (_, i) => mixed(mixed(seed) + i + 1));

/** Puts in `out` the fingerprint that follows from the one at `at` in `before`, and these words. */
export function extendFingerprint(
  before: Int32Array,
  at: number,
  words: Int32Array,
  length: number,
  out: Int32Array,
): void {
  let a = before[at];
  let b = before[at + 1];
  let c = before[at + 2];
  for (let i = 0; i < length; i++) {
    a = mixed(a + words[i]);
    b = mixed(b + words[i]) ^ a;
    c = mixed(c + words[i]) ^ b;
  }
  out[0] = a ^ mixed(c);
  out[1] = b;
  out[2] = c;
}
