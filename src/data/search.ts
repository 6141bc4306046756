/** The first index at which the test holds, given that it holds from there on. */
export function firstIndex<T>(items: ArrayLike<T>, test: (item: T, index: number) => boolean): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (test(items[middle], middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
