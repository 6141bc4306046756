import { type Readable, type ReadRange, StreamSource } from "./stream-source.ts";

/** Gives stored appends as far apart as they arrived, divided by a speed. */
export class PacedSource extends StreamSource {
  private readonly speed: number;
  private readonly now: () => number;
  private readonly startedAt: number;
  private firstArrival: number | undefined;
  private released: number;

  constructor(input: number, stream: Readable, range: ReadRange, pieceRows: number, speed: number, now: () => number) {
    super(input, stream, range, pieceRows);
    this.speed = speed;
    this.now = now;
    this.startedAt = now();
    this.released = range.position;
  }

  protected override get available(): number {
    while (this.released < this.position + this.pieceRows && this.dueAt <= this.now())
      this.released = this.stream.log.appendAt(this.released)?.[0] as number;
    return this.stream.log.appendAt(this.released) ? this.released : this.stream.log.end;
  }

  override get dueAt(): number {
    const arrival = this.stream.log.appendAt(this.released)?.[1];
    if (arrival === undefined) return Infinity;
    this.firstArrival ??= arrival;
    return this.startedAt + Math.ceil((arrival - this.firstArrival) / this.speed);
  }
}
