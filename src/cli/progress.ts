import type { SingleBar } from "cli-progress";
import type { Totals } from "../runtime/job.ts";
import { counted } from "./messages.ts";

const QUIET_START_MS = 700;

/** A bar on standard error, for runs that take long enough to need one. */
export class Progress {
  private bar: SingleBar | undefined;
  private readonly timer: NodeJS.Timeout;
  private isStopped = false;

  /** `totalBytes` is undefined where the size is not known beforehand. */
  constructor(totalBytes: number | undefined) {
    this.timer = setTimeout(async () => {
      const { SingleBar, Presets } = (await import("cli-progress")).default;
      if (this.isStopped) return;
      const format =
        totalBytes === undefined
          ? "{rows} read in {duration_formatted}"
          : "{bar} {percentage}%  {rows}  {eta_formatted} left";
      this.bar = new SingleBar({ format, clearOnComplete: true, linewrap: true, barsize: 30 }, Presets.shades_classic);
      this.bar.start(totalBytes ?? Number.MAX_SAFE_INTEGER, 0, { rows: counted(0, "row") });
    }, QUIET_START_MS);
  }

  update({ bytes, read }: Totals): void {
    this.bar?.update(bytes, { rows: counted(read, "row") });
  }

  /** Clears the line, so that something else can be printed. */
  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
    this.bar?.stop();
  }
}
