import { Activity } from "./activity.ts";
import type { Clock } from "./clock.ts";
import type { Stream } from "./stream.ts";
import type { StreamJob } from "./stream-job.ts";

/** Work that goes on in the background: it runs steps while any is due, and then waits for rows or for its timer. */
export abstract class Task {
  /** Set while it has steps to run. */
  running: Promise<void> | undefined;
  readonly activity = new Activity();
  job: StreamJob | undefined;
  protected readonly clock: Clock;
  private watched: readonly Stream[] = [];
  private timer: { readonly at: number; readonly cancel: () => void } | undefined;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** When the next step is due; Infinity if that waits for something else. */
  protected abstract get dueAt(): number;

  /** It handles its own failures. */
  protected abstract step(): Promise<void>;

  /** Whether it has work that `idle` is to wait for. */
  get isBusy(): boolean {
    return this.running !== undefined;
  }

  /** Why it cannot read or write a service for now. */
  get trouble(): string | undefined {
    return this.job?.trouble;
  }

  get streams(): readonly Stream[] {
    return this.watched;
  }

  protected watch(streams: readonly Stream[]): void {
    for (const { log } of this.watched) log.listeners.delete(this.wake);
    for (const { log } of streams) log.listeners.add(this.wake);
    this.watched = streams;
    this.wake();
  }

  readonly wake = (): void => {
    this.running ??= this.run();
  };

  private async run(): Promise<void> {
    await undefined;
    while (this.dueAt <= this.clock.now()) {
      await this.step();
      // A step that had nothing to read awaits no I/O, and must not keep the sockets from their turn.
      if (this.job?.hasServices) await new Promise(setImmediate);
    }
    this.running = undefined;
    const at = this.dueAt;
    if (at === this.timer?.at) return;
    this.timer?.cancel();
    const fire = () => {
      this.timer = undefined;
      this.wake();
    };
    this.timer = at < Infinity ? { at, cancel: this.clock.at(at, fire) } : undefined;
  }
}
