/** A seeded source of choices, so that a failure can be repeated from its seed. */
export function randomOf(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const float = () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  };
  const below = (count) => Math.floor(float() * count);
  const pick = (items) => items[below(items.length)];
  return {
    float,
    below,
    pick,
    chance: (share) => float() < share,
    many: (count, make) => Array.from({ length: count }, (_, i) => make(i)),
    shuffled: (items) =>
      items
        .map((item) => [float(), item])
        .sort((a, b) => a[0] - b[0])
        .map(([, item]) => item),
  };
}

/** The seeds to run. `SEEDS=500 npm test` runs that many more. */
export const seeds = (count) => Array.from({ length: count + Number(process.env.SEEDS ?? 0) }, (_, i) => i);
