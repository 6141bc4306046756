import type { Offer, Source } from "../../runtime/interfaces.ts";
import type { SourceRange, SteppedSource } from "../stepped-source.ts";

/** A file's rows are not counted until they are decoded. */
const USUAL_ROW_BYTES = 100;

export interface FileRange extends SourceRange {
  readonly isEnded?: boolean;
}

/** A file that is read in steps. Its position is in bytes; the job's checkpoint has where its next record starts. */
export class SteppedFile implements SteppedSource {
  readonly input: number;
  readonly timelineIds: readonly number[];
  readonly isEndless: boolean;
  readonly dueAt = Infinity;
  readonly firstUnreadArrival = Infinity;
  position: number;
  private readonly file: Source;
  private readonly size: number;
  private readonly onRows: () => void;
  private isEnded: boolean;
  private bytesLeft = 0;

  /** `size` is Infinity if the file is followed, and 0 if it is not known. */
  constructor(file: Source, size: number, { position, isEnded = false }: FileRange, onRows: () => void) {
    this.file = file;
    this.input = file.input;
    this.timelineIds = file.timelineIds;
    this.size = size;
    this.isEndless = size === Infinity;
    this.position = position;
    this.isEnded = isEnded;
    this.onRows = onRows;
  }

  get backlog(): number {
    return this.isEnded || this.isEndless ? 0 : Math.max(1, Math.floor((this.size - this.position) / USUAL_ROW_BYTES));
  }

  get rest(): FileRange {
    return { position: this.position, isEnded: this.isEnded };
  }

  wantedRows(): number {
    return this.backlog;
  }

  allow(rows: number, limit: number): void {
    this.bytesLeft = limit > 0 ? rows * USUAL_ROW_BYTES : 0;
  }

  open(cursor: Float64Array, wake: () => void): void {
    this.file.open(cursor, () => {
      wake();
      this.onRows();
    });
  }

  next(bytes: number): Offer | undefined {
    const offer = this.bytesLeft > 0 ? this.file.next(bytes) : undefined;
    if (offer === undefined) return undefined;
    this.position += Math.max(1, offer.bytes);
    this.bytesLeft -= offer.bytes;
    this.isEnded = offer.isLast;
    return offer;
  }
}
