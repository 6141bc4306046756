export const round = (value, digits) => Number(value.toFixed(digits));

/** The best of several runs of each, taken in turn so that all see the same machine. */
export async function best(contenders, runs) {
  const results = contenders.map(() => ({ seconds: Infinity, megabytes: 0 }));
  for (let run = 0; run < runs; run++) {
    for (const [i, contender] of contenders.entries()) {
      const { seconds, megabytes = 0 } = await contender();
      results[i] = {
        seconds: Math.min(seconds, results[i].seconds),
        megabytes: Math.max(megabytes, results[i].megabytes),
      };
    }
  }
  return results;
}
