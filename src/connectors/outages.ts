/** Waits out a service that is down. */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { TidemarkError } from "../data/errors.ts";

const [FIRST_WAIT_MS, LONGEST_WAIT_MS] = [100, 5000];

/** A failure that may pass by itself. Any other `TidemarkError` would only be met anew. */
export const unreachable = (label: string, cause: string): TidemarkError =>
  new TidemarkError({ code: "unreachable", message: `${label}: ${cause}` });

export const isPassing = (error: unknown): boolean => error instanceof TidemarkError && error.code === "unreachable";

export class Outages {
  /** Set while a service is being waited for. */
  trouble: string | undefined;
  private readonly stopping = new AbortController();
  private readonly onChange: () => void;

  constructor(onChange: () => void) {
    this.onChange = onChange;
    setMaxListeners(0, this.stopping.signal);
  }

  get isStopped(): boolean {
    return this.stopping.signal.aborted;
  }

  /** Tries until it works, fails for good, or `stop` is called. */
  async outlast<T>(work: () => Promise<T>): Promise<T> {
    for (let waitMs = FIRST_WAIT_MS; ; waitMs = Math.min(2 * waitMs, LONGEST_WAIT_MS)) {
      this.stopping.signal.throwIfAborted();
      try {
        const result = await work();
        this.note(undefined);
        return result;
      } catch (error) {
        if (!isPassing(error)) throw error;
        this.note((error as Error).message);
      }
      await this.wait(waitMs * (0.5 + Math.random() / 2));
    }
  }

  /** Throws once it has been stopped. */
  wait(ms: number): Promise<void> {
    return sleep(Math.min(ms, 2 ** 31 - 1), undefined, { signal: this.stopping.signal });
  }

  private note(trouble: string | undefined): void {
    if (trouble === this.trouble || this.isStopped) return;
    this.trouble = trouble;
    this.onChange();
  }

  stop(): void {
    this.stopping.abort();
  }
}
