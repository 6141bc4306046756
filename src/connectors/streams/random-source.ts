import { floorTo, SECOND } from "../../data/calendar.ts";
import type { Offer } from "../../runtime/interfaces.ts";
import type { RandomPayload } from "./stream-reader.ts";
import type { Readable, ReadRange } from "./stream-source.ts";
import { StreamSource } from "./stream-source.ts";

/** Rows come in bursts so far apart. */
const BURST_MS = 5;

/** A random stream. It gives rows a position and a time, and the plan works their columns out. */
export class RandomSource extends StreamSource {
  private readonly rowsPerMs: number;
  private readonly now: () => number;
  private readonly startedAt: number;

  /** A rate of 0 is as fast as the rows are read. */
  constructor(
    input: number,
    stream: Readable,
    range: ReadRange,
    pieceRows: number,
    rowsPerSecond: number,
    now: () => number,
  ) {
    super(input, stream, range, pieceRows);
    this.rowsPerMs = rowsPerSecond === 0 || range.end < Infinity ? Infinity : rowsPerSecond / SECOND;
    this.now = now;
    this.startedAt = now();
  }

  protected override get available(): number {
    if (this.rowsPerMs === Infinity) return Number.MAX_SAFE_INTEGER;
    return this.range.position + Math.floor(floorTo(this.now() - this.startedAt, BURST_MS) * this.rowsPerMs + 1e-6);
  }

  override get dueAt(): number {
    return (
      this.startedAt +
      Math.ceil((this.position + 1 - this.range.position) / this.rowsPerMs / BURST_MS - 1e-9) * BURST_MS
    );
  }

  override wantedRows(): number {
    return 0;
  }

  override next(): Offer | undefined {
    const { position: from, range } = this;
    if (from < range.end && (this.rowsLeft <= 0 || from >= this.limit)) return undefined;
    this.position = Math.max(from, Math.min(this.limit, from + this.pieceRows));
    this.rowsLeft -= this.position - from;
    this.greatestTime = this.now();
    const payload: RandomPayload = { from, to: this.position, now: this.greatestTime };
    return { payload, bytes: 64 * (this.position - from), isLast: this.position >= range.end };
  }
}
