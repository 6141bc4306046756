/** One partition of an exchange's topic. Its watermark is the least of its writers', each of which comes after that writer's rows. */

import type { Message } from "../connectors/kafka/record-batches.ts";
import type { SourceRange, SteppedSource } from "../connectors/stepped-source.ts";
import type { PackedBatch } from "../data/packing.ts";
import type { Feed } from "../database/feeds.ts";
import type { Offer } from "../runtime/interfaces.ts";
import { decoded } from "./messages.ts";
import { Tail } from "./tail.ts";
import type { Topics } from "./topics.ts";

export interface ExchangeMessage {
  readonly writer: number;
  readonly watermark?: number;
  readonly batch?: PackedBatch;
}

export interface ExchangeRange extends SourceRange {
  readonly offset: number;
  readonly watermarks: readonly number[];
}

class ExchangeSource implements SteppedSource {
  readonly input: number;
  readonly timelineIds = [];
  readonly isEndless = true;
  readonly dueAt = Infinity;
  readonly firstUnreadArrival = Infinity;
  position: number;
  private readonly topic: string;
  private readonly tail: Tail;
  private readonly watermarks: number[];
  /** Taken from the tail and not yet given, the next one last. */
  private taken: Message[] = [];
  private rowsLeft = 0;

  constructor(input: number, topic: string, tail: Tail, { position, watermarks }: ExchangeRange) {
    this.input = input;
    this.topic = topic;
    this.tail = tail;
    this.position = position;
    this.watermarks = [...watermarks];
  }

  get watermark(): number {
    return Math.min(...this.watermarks);
  }

  get backlog(): number {
    return this.tail.backlog + this.taken.length;
  }

  get trouble(): string | undefined {
    return this.tail.trouble;
  }

  get rest(): ExchangeRange {
    return {
      position: this.position,
      offset: this.taken.at(-1)?.offset ?? this.tail.offset,
      watermarks: [...this.watermarks],
    };
  }

  wantedRows(): number {
    return 0;
  }

  allow(rows: number, limit: number): void {
    this.rowsLeft = limit > 0 ? rows : 0;
  }

  open(): void {}

  next(): Offer | undefined {
    while (this.rowsLeft > 0) {
      const message = this.taken.pop();
      if (message === undefined) {
        const more = this.tail.take();
        if (more === undefined) return undefined;
        this.taken = more.reverse();
        continue;
      }
      const { writer, watermark = -Infinity, batch } = decoded<ExchangeMessage>(message.value as Buffer, this.topic);
      this.watermarks[writer] = Math.max(this.watermarks[writer], watermark);
      if (batch === undefined) continue;
      this.position += batch.length;
      this.rowsLeft -= batch.length;
      return { payload: batch, bytes: batch.buffer.byteLength, isLast: false };
    }
    return undefined;
  }

  close(): void {
    this.tail.close();
  }
}

export const exchangeFeed = (
  topics: Topics,
  topic: string,
  partition: number,
  input: number,
  writers: number,
): Feed => ({
  name: topic,
  reader: { kind: "batches" },
  rangeAt: (): ExchangeRange => ({ position: 0, offset: 0, watermarks: Array(writers).fill(-Infinity) }),
  open: (range, { wake }) =>
    new ExchangeSource(
      input,
      topic,
      new Tail(topics, topic, partition, (range as ExchangeRange).offset, false, wake),
      range as ExchangeRange,
    ),
});
