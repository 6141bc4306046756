/** Runs pieces of work one at a time, in the order given. One that fails does not stop the next. */
export class Turns {
  /** Resolves when all the work given so far has ended. */
  ended: Promise<unknown> = Promise.resolve();

  take<T>(work: () => T | Promise<T>): Promise<T> {
    const result = this.ended.then(work);
    this.ended = result.catch(() => {});
    return result;
  }
}

/** Unlike `Promise.all`, it fails only once none of the work is still under way. */
export async function allDone<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
