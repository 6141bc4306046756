/** The database's time. It never goes back, whatever the host's clock does. */
export interface Clock {
  readonly isManual: boolean;
  now(): number;
  /** Returns what cancels the timer. */
  at(time: number, fire: () => void): () => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function systemClock(): Clock {
  let latest = 0;
  const now = (): number => {
    latest = Math.max(latest, Date.now());
    return latest;
  };
  return {
    isManual: false,
    now,
    at(time, fire) {
      const timer = setTimeout(fire, Math.min(LONGEST_TIMER_MS, Math.max(0, time - now()))).unref();
      return () => clearTimeout(timer);
    },
  };
}

/** Starts at the real time, and moves only when told. */
export class ManualClock implements Clock {
  readonly isManual = true;
  private time = Date.now();
  private readonly timers = new Set<{ readonly time: number; readonly fire: () => void }>();

  readonly now = (): number => this.time;

  startNoEarlierThan(time: number): void {
    this.time = Math.max(this.time, time);
  }

  at(time: number, fire: () => void): () => void {
    const timer = { time, fire };
    this.timers.add(timer);
    return () => this.timers.delete(timer);
  }

  /** Fires the timers in order, and lets each one's work finish before the next. */
  async advance(ms: number, settle: () => Promise<void>): Promise<void> {
    const target = this.time + ms;
    for (;;) {
      await settle();
      const [next] = [...this.timers].filter(({ time }) => time <= target).sort((a, b) => a.time - b.time);
      this.time = Math.max(this.time, next?.time ?? target);
      if (next === undefined) return;
      this.timers.delete(next);
      next.fire();
    }
  }
}
