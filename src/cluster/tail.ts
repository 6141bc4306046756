import type { KafkaClient } from "../connectors/kafka/client.ts";
import { FetchedPartition, Fetcher } from "../connectors/kafka/fetcher.ts";
import type { Message } from "../connectors/kafka/record-batches.ts";
import { messagesOf } from "../connectors/kafka/record-batches.ts";
import { unreachable } from "../connectors/outages.ts";
import { fail } from "../data/errors.ts";
import type { Topics } from "./topics.ts";

/** Follows one partition, and gives its committed messages in order. */
export class Tail {
  /** Every message before this has been taken. */
  offset: number;
  private readonly client: KafkaClient;
  private readonly fetcher: Fetcher;
  private readonly partition: FetchedPartition;
  private readonly waiting = new Set<() => void>();
  private isClosed = false;

  /** With `mayLose`, it passes over messages that Kafka has deleted. */
  constructor(
    topics: Topics,
    topic: string,
    index: number,
    offset: number,
    mayLose = false,
    onChange = (): void => {},
  ) {
    this.offset = offset;
    this.client = topics.newClient();
    this.fetcher = new Fetcher(this.client, ({ fetched }, first) =>
      mayLose
        ? first
        : fail(
            "damaged",
            `partition ${index} of ${topic} has lost its offset ${fetched}`,
            undefined,
            "nothing but Tidemark may delete from its topics",
          ),
    );
    this.partition = new FetchedPartition(topic, index, offset, () => {
      this.notify();
      onChange();
    });
    this.fetcher.partitions.add(this.partition);
    this.fetcher.fill();
  }

  /** In offsets. It is above 0 unless it is certain that nothing is left. */
  get backlog(): number {
    const { end, fetched, isFresh } = this.partition;
    return Math.max(Number(!isFresh), Math.max(end, fetched) - this.offset);
  }

  /** Every message before this is in memory, or has been taken. */
  get fetched(): number {
    return this.partition.fetched;
  }

  get trouble(): string | undefined {
    return this.fetcher.trouble;
  }

  private notify(): void {
    for (const resolve of this.waiting) resolve();
    this.waiting.clear();
  }

  /** About so many bytes of those that have come; undefined if none has. */
  take(bytes = 2 ** 22): Message[] | undefined {
    const { partition, offset } = this;
    if (partition.queue.length === 0 && partition.failure !== undefined) throw partition.failure;
    if (partition.queue.length === 0) return undefined;
    const batches = this.fetcher.takeBatches(partition, bytes);
    this.offset = batches[batches.length - 1].nextOffset;
    return messagesOf(batches, partition.topic).filter((message) => message.offset >= offset);
  }

  /** Waits for the next. Unless it is `patient`, it fails while Kafka cannot be reached. */
  async next(isPatient = true): Promise<Message[]> {
    for (;;) {
      if (this.isClosed || (this.trouble && !isPatient))
        throw unreachable(this.partition.topic, this.trouble ?? "its reader has stopped");
      const messages = this.take();
      if (messages !== undefined) return messages;
      await new Promise<void>((resolve) => this.waiting.add(resolve));
    }
  }

  /** Until it is closed. */
  async follow(visit: (message: Message) => void, onCaughtUp = (): void => {}): Promise<void> {
    try {
      for (;;) {
        for (const message of await this.next()) visit(message);
        onCaughtUp();
      }
    } catch (error) {
      if (!this.isClosed) throw error;
    }
  }

  close(): void {
    this.isClosed = true;
    this.fetcher.stop();
    this.client.close();
    this.notify();
  }
}
