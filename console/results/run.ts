import { signal } from "@preact/signals";
import { useEffect, useMemo } from "preact/hooks";
import type { ErrorDetails } from "../../src/data/errors.ts";
import type { QueryStats } from "../../src/database/query.ts";
import type { Opening } from "../../src/database/wire.ts";
import { answerTo, detailsOf, isOutage, RETRY_MS } from "../api.ts";
import { pause } from "../hooks.ts";
import { KeptRows } from "./kept-rows.ts";

const REDRAW_MS = 150;
/** Reading gives way to input and painting this often. */
const SLICE_MS = 25;

/** One run of a script. However fast its rows come, `version` changes a few times a second. */
export class Run {
  readonly sql: string;
  readonly version = signal(0);
  status: "running" | "live" | "reconnecting" | "done" | "stopped" | "failed" = "running";
  kept = new KeptRows([], false);
  stats: QueryStats = { late: 0, rejected: 0 };
  isLive = false;
  error: ErrorDetails | undefined;
  private cursor: string | undefined;
  private isRedrawDue = false;
  private readonly stopper = new AbortController();

  constructor(sql: string) {
    this.sql = sql;
    void this.follow();
  }

  get isActive(): boolean {
    return this.status === "running" || this.status === "live" || this.status === "reconnecting";
  }

  stop(): void {
    if (this.isActive) this.become("stopped");
    this.stopper.abort();
  }

  private become(status: Run["status"]): void {
    this.status = status;
    this.version.value++;
  }

  private async follow(): Promise<void> {
    // To send a script again would repeat what its earlier statements did.
    const isOneStatement = !/;\s*\S/.test(this.sql);
    while (this.isActive) {
      try {
        await this.read();
        this.become("done");
      } catch (error) {
        if (!this.isActive) return;
        const retries = this.isLive && isOneStatement && isOutage(error);
        if (!retries) this.error = detailsOf(error);
        this.become(retries ? "reconnecting" : "failed");
        await pause(RETRY_MS);
      }
    }
  }

  private async read(): Promise<void> {
    let restedAt = performance.now();
    for await (const message of answerTo({ sql: this.sql, cursor: this.cursor }, this.stopper.signal)) {
      this.stopper.signal.throwIfAborted();
      if ("columns" in message) this.open(message);
      else {
        this.kept.add(message.rows, message.characters);
        this.stats = message.stats;
        this.cursor = message.cursors?.at(-1) ?? this.cursor;
        this.redrawSoon();
      }
      // A hidden page's timers are too slow for this.
      if (performance.now() - restedAt > SLICE_MS && !document.hidden) {
        await pause(0);
        restedAt = performance.now();
      }
    }
  }

  /** A query that has no cursor to resume from starts over. */
  private open({ columns, isLive, cursor }: Opening): void {
    if (this.cursor === undefined) this.kept = new KeptRows(columns, isLive);
    [this.isLive, this.cursor] = [isLive, cursor];
    this.become(isLive ? "live" : "running");
  }

  private redrawSoon(): void {
    if (this.isRedrawDue) return;
    this.isRedrawDue = true;
    setTimeout(() => {
      this.isRedrawDue = false;
      this.version.value++;
    }, REDRAW_MS);
  }
}

/** Runs the SQL for as long as the component shows. */
export function useRun(sql: string): Run {
  const run = useMemo(() => new Run(sql), [sql]);
  useEffect(() => () => run.stop(), [run]);
  return watched(run);
}

/** Makes the component that calls it render again when the run changes. */
export function watched(run: Run): Run {
  void run.version.value;
  return run;
}
