/**
 * A task's files, in one partition of a compacted topic. They are cut where their content says, so a change in one place
 * gives new chunks only there, and only new chunks are written.
 *
 * Invariants:
 * 1. A commit ends with the manifest, so the partition's last committed message is the current one.
 * 2. A chunk's key is its hash. It is deleted in the commit after which nothing names it.
 * 3. `open` fences the task's last owner before it reads.
 */

import { hash } from "node:crypto";
import type { KafkaClient } from "../connectors/kafka/client.ts";
import { Producer } from "../connectors/kafka/producer.ts";
import type { Message } from "../connectors/kafka/record-batches.ts";
import { fail } from "../data/errors.ts";
import { decoded, encoded } from "./messages.ts";
import { Tail } from "./tail.ts";
import type { Topics } from "./topics.ts";
import { Transaction } from "./transaction.ts";

interface Chunk {
  readonly key: string;
  readonly offset: number;
}

/** By the file's name: the chunk that lists its chunks. */
type Manifest = ReadonlyMap<string, Chunk>;

/** A function stands for a file that never changes, and is read only if it is new. */
export type Files = ReadonlyMap<string, Uint8Array | (() => Uint8Array)>;

const MANIFEST = "manifest";
const [LEAST_CHUNK, MOST_CHUNK, CUT_MASK] = [8192, 2 ** 17, 0xfff80000 | 0];
const GEARS = Int32Array.from({ length: 256 }, (_, byte) => hash("md5", Uint8Array.of(byte), "buffer").readInt32LE(0));
/** Further than this, a new fetch is sooner than reading on. */
const NEAR_OFFSETS = 200;

function* chunksOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    const last = Math.min(bytes.length, start + MOST_CHUNK);
    end = Math.min(last, start + LEAST_CHUNK);
    for (let rolling = -1; end < last && (rolling & CUT_MASK) !== 0; end++)
      rolling = ((rolling << 1) + GEARS[bytes[end]]) | 0;
    yield bytes.subarray(start, end);
  }
}

export class StateStore {
  /** Of the last commit. */
  writtenBytes = 0;
  private readonly topics: Topics;
  private readonly topic: string;
  private readonly partition: number;
  private readonly client: KafkaClient;
  private readonly producer: Producer;
  private files = new Map<string, { readonly list: Chunk; readonly chunks: readonly Chunk[] }>();

  constructor(topics: Topics, topic: string, partition: number) {
    this.topics = topics;
    this.topic = topic;
    this.partition = partition;
    this.client = topics.newClient();
    this.producer = new Producer(this.client, `${topic}-${partition}`);
  }

  private async *messagesFrom(offset: number, end: number): AsyncGenerator<Message & { readonly fetched: number }> {
    const tail = new Tail(this.topics, this.topic, this.partition, offset, true);
    try {
      while (tail.offset < end)
        for (const message of await tail.next(false)) yield { ...message, fetched: tail.fetched };
    } finally {
      tail.close();
    }
  }

  /** An aborted transaction may lie after it, so it looks ever further back. */
  private async lastManifest(end: number): Promise<Manifest> {
    for (let back = 4; ; back *= 8) {
      let found: Buffer | undefined;
      for await (const { key, value } of this.messagesFrom(Math.max(0, end - back), end))
        if (key === MANIFEST) found = value;
      if (found !== undefined || back >= end) return found ? decoded(found, this.topic) : new Map();
    }
  }

  private async read(chunks: readonly Chunk[]): Promise<(chunk: Chunk) => Buffer> {
    const offsets = [...new Set(chunks.map(({ offset }) => offset))].sort((a, b) => b - a);
    const values = new Map<string, Buffer>();
    while (offsets.length > 0) {
      const count = offsets.length;
      for await (const { offset, key, value, fetched } of this.messagesFrom(offsets[count - 1], offsets[0] + 1)) {
        if (offset === offsets.at(-1) && value !== undefined && offsets.pop() !== undefined)
          values.set(key, Buffer.from(value));
        if (!((offsets.at(-1) ?? Infinity) <= fetched + NEAR_OFFSETS)) break;
      }
      if (offsets.length === count)
        fail("damaged", `partition ${this.partition} of ${this.topic} has lost its offset ${offsets.at(-1)}`);
    }
    return ({ key }) => values.get(key) as Buffer;
  }

  /** Hands `take` each file of the last commit. */
  async open(take: (name: string, bytes: Buffer) => void | Promise<void>): Promise<void> {
    await this.producer.start();
    const manifest = await this.lastManifest(await this.topics.settledEnd(this.topic, this.partition));
    const listOf = await this.read([...manifest.values()]);
    this.files = new Map(
      [...manifest].map(([name, list]) => [name, { list, chunks: decoded<Chunk[]>(listOf(list), this.topic) }]),
    );
    for (const [name, { chunks }] of this.files) await take(name, Buffer.concat(chunks.map(await this.read(chunks))));
  }

  /** Writes the files, and what `transaction` holds, as one. After a failure it must be opened again. */
  async commit(files: Files, transaction: Transaction): Promise<void> {
    const { topic, partition, producer } = this;
    const known = new Map(
      [...this.files.values()].flatMap(({ list, chunks }) => [list, ...chunks]).map((chunk) => [chunk.key, chunk]),
    );
    const before = [...known.keys()];
    this.writtenBytes = 0;
    const write = async (own: Transaction, contents: readonly (readonly Uint8Array[])[]): Promise<Chunk[][]> => {
      const fresh = new Set<string>();
      const keys = contents.map((parts) =>
        parts.map((bytes) => {
          const key = hash("sha256", bytes, "base64url").slice(0, 27);
          if (known.has(key) || fresh.has(key)) return key;
          fresh.add(key);
          own.addMessage(topic, partition, key, bytes);
          this.writtenBytes += bytes.length;
          return key;
        }),
      );
      const offsets = (await own.send(producer)).get(`${topic} ${partition}`) ?? [];
      for (const [i, key] of [...fresh].entries()) known.set(key, { key, offset: offsets[i] });
      return keys.map((own) => own.map((key) => known.get(key) as Chunk));
    };
    const changed = [...files].filter(([name, content]) => typeof content !== "function" || !this.files.has(name));
    const chunks = await write(
      transaction,
      changed.map(([, content]) => [...chunksOf(typeof content === "function" ? content() : content)]),
    );
    const lists = await write(
      new Transaction(),
      chunks.map((own) => [encoded(own)]),
    );
    const next = new Map([...this.files].filter(([name]) => files.has(name)));
    for (const [i, [name]] of changed.entries()) next.set(name, { list: lists[i][0], chunks: chunks[i] });
    const used = new Set([...next.values()].flatMap(({ list, chunks: own }) => [list, ...own]).map(({ key }) => key));
    const last = new Transaction();
    for (const key of before) if (!used.has(key)) last.addMessage(topic, partition, key, undefined);
    last.addMessage(topic, partition, MANIFEST, encoded(new Map([...next].map(([name, { list }]) => [name, list]))));
    await last.send(producer);
    await producer.commit();
    this.files = next;
  }

  close(): void {
    this.client.close();
  }
}
