/**
 * Results on their way out of a job. They are stored with its checkpoint, and written afterwards.
 *
 * Invariants:
 * 1. Shipments are numbered from 1, never change once sealed, and are written one at a time, in order.
 * 2. A shipment may be written again after a crash or a lost answer. Its writer makes that harmless, by the
 *    outbox's id and the shipment's number.
 */

import { fail } from "../data/errors.ts";
import type { EncodingSpec } from "./lane-connectors.ts";
import { Outages } from "./outages.ts";

export interface Shipment<Part = Uint8Array> {
  readonly number: number;
  readonly shards: ReadonlyMap<number, readonly Part[]>;
  readonly bytes: number;
  /** What the writer's `noteOf` gave when it was sealed. */
  readonly note: unknown;
}

export interface Writer<Part = Uint8Array> {
  /** What it will need to know of a shipment besides its rows, given its note of the one before. */
  noteOf?(shards: Shipment<Part>["shards"], watermark: number, last: unknown): unknown;
  /** Throws `unreachable` if it is to be tried again. */
  write(shipment: Shipment<Part>): Promise<void>;
  /** Once the last shipment is written. `isForgotten` says that none can ever be written again. */
  finish?(isForgotten: boolean): Promise<void>;
  close?(): void;
}

export interface Refusal {
  readonly reason: string;
  readonly text: string;
}

/** What a writer is made with. */
export interface Sender {
  readonly id: string;
  /** The number of the last shipment that the checkpoint knows of. */
  readonly sealed: number;
  /** Keeps rows that the service will never take. It is awaited before they count as written. */
  setAside(rows: readonly Refusal[]): Promise<void>;
}

/** An output that has been checked, and can be written to. */
export interface ServiceOutput {
  readonly encoding: EncodingSpec;
  writerFor(sender: Sender): Writer;
}

export interface OutboxState<Part = unknown> {
  readonly id: string;
  readonly sealed: number;
  readonly note: unknown;
  readonly unwritten: readonly Shipment<Part>[];
}

export const newOutboxState = <Part>(id: string): OutboxState<Part> => ({
  id,
  sealed: 0,
  note: undefined,
  unwritten: [],
});

/** A service that knows of a shipment which the checkpoint does not has been written to by a later run. */
export function refuseOldCheckpoint(label: string): never {
  return fail(
    "old_checkpoint",
    `${label} has results of this job that are newer than its checkpoint`,
    undefined,
    "go on from the latest checkpoint, or remove those results and start anew",
  );
}

export class Outbox<Part> {
  readonly writer: Writer<Part>;
  failure: unknown;
  /** Of the rows that are not yet sealed. */
  openBytes = 0;
  private readonly outages: Outages;
  private readonly onChange: () => void;
  private saved: OutboxState<Part>;
  private open = new Map<number, Part[]>();
  private released = 0;
  private writing: Promise<void> | undefined;

  constructor(writer: Writer<Part>, saved: OutboxState<Part>, onChange: () => void) {
    this.writer = writer;
    this.saved = saved;
    this.onChange = onChange;
    this.outages = new Outages(onChange);
  }

  get state(): OutboxState<Part> {
    return this.saved;
  }

  get sealedBytes(): number {
    return this.saved.unwritten.reduce((total, { bytes }) => total + bytes, 0);
  }

  get trouble(): string | undefined {
    return this.outages.trouble;
  }

  add(shard: number, part: Part, bytes: number): void {
    const parts = this.open.get(shard) ?? [];
    this.open.set(shard, parts);
    parts.push(part);
    this.openBytes += Math.max(1, bytes);
  }

  seal(watermark = -Infinity): void {
    const { id, sealed, unwritten, note: last } = this.saved;
    if (this.openBytes === 0) return;
    const note = this.writer.noteOf?.(this.open, watermark, last);
    const shipment = { number: sealed + 1, shards: this.open, bytes: this.openBytes, note };
    this.saved = { id, sealed: sealed + 1, note, unwritten: [...unwritten, shipment] };
    [this.open, this.openBytes] = [new Map(), 0];
  }

  /** Lets what is sealed be written. */
  release(): void {
    this.released = this.saved.sealed;
    if (this.saved.unwritten.length > 0 && this.failure === undefined) this.writing ??= this.writeAll();
  }

  private async writeAll(): Promise<void> {
    try {
      for (let [next] = this.saved.unwritten; next?.number <= this.released; [next] = this.saved.unwritten) {
        const shipment = next;
        await this.outages.outlast(() => this.writer.write(shipment));
        this.saved = { ...this.saved, unwritten: this.saved.unwritten.slice(1) };
      }
    } catch (error) {
      this.failure = error;
    }
    this.writing = undefined;
    if (!this.outages.isStopped) this.onChange();
  }

  /** Resolves when what has been released is written. */
  async written(): Promise<void> {
    await this.writing;
    if (this.failure !== undefined) throw this.failure;
  }

  async finish(isForgotten: boolean): Promise<void> {
    await this.written();
    await this.outages.outlast(async () => this.writer.finish?.(isForgotten));
  }

  async stop(): Promise<void> {
    this.outages.stop();
    this.writer.close?.();
    await this.writing;
  }
}
