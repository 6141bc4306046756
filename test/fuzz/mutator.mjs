// The one mutator. It works on arrays, so the items may be bytes, characters or tokens.

/** Makes one to four changes. `words` are runs of items that mean something to the reader under test. */
export function mutated(random, original, words) {
  let items = [...original];
  for (let left = 1 + random.below(1 + random.below(4)); left > 0; left--) {
    const at = random.below(items.length + 1);
    const length = 1 + random.below(random.pick([1, 1, 4, 32]));
    const from = random.below(items.length);
    const word = [...random.pick(words)];
    const [removed, added] = random.pick([
      () => [word.length, word],
      () => [word.length, word],
      () => [length, word],
      () => [0, word],
      () => [length, []],
      () => [random.pick([0, length]), items.slice(from, from + length)],
      () => [0, random.many(random.pick([1, 1, 3, 300]), () => items.slice(at, at + length)).flat()],
      () => [random.chance(0.2) ? Infinity : 1, []],
    ])();
    items = items.slice(0, at).concat(added, items.slice(at + removed));
  }
  return items;
}

const EXTREME_BYTES = ["00", "ff", "7f", "80", "00000000", "ffffffff", "ffffff7f", "feffffff07", "feffffffffffffff7f"];

export const mutatedBytes = (random, bytes, texts = []) =>
  Buffer.from(
    mutated(random, bytes, [
      ...EXTREME_BYTES.map((hex) => Buffer.from(hex, "hex")),
      ...random.many(9, () => [random.below(256)]),
      ...texts.map((text) => Buffer.from(text)),
    ]),
  );

/** Values at the edges of their types, and names that JavaScript's objects have already. */
export const ODD_VALUES =
  `0 -1 0.5 1e308 1e999 1e-999 2147483648 9007199254740993 18446744073709551616 null true [] {} ""
  [[]] {"toString":1} "__proto__" "constructor" "\\ud800" "\\u0000" "é😀" "%" "9999-12-31T23:59:59.9999Z" "0000-00-00"`.split(
    /\s+/,
  );

export const tokensOf = (text) => text.match(/'[^']*'|"(?:[^"\\]|\\.)*"|[\w.]+|\S/gu) ?? [];

export const mutatedJson = (random, text) =>
  mutated(
    random,
    tokensOf(text),
    [...ODD_VALUES, ...'{}[],:"\n'].map((word) => [word]),
  ).join("");
