/**
 * The catalog, in a compacted topic of one partition. Each message is all of it, under a key of its own.
 *
 * Invariants:
 * 1. A change has the number after that of the catalog which it changes. Of those with one number, the first in the topic wins.
 * 2. Only a message that has lost, or been succeeded, is deleted. So a reader finds the same winner whenever it starts.
 */

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Message } from "../connectors/kafka/record-batches.ts";
import { unreachable } from "../connectors/outages.ts";
import type { CatalogRecord } from "../storage/catalog-store.ts";
import { EMPTY_RECORD } from "../storage/catalog-store.ts";
import { checkVersion, FORMAT_VERSION } from "../storage/whole-files.ts";
import { Tail } from "./tail.ts";
import type { Topics } from "./topics.ts";

interface Entry {
  readonly format: number;
  readonly number: number;
  readonly catalog: CatalogRecord;
}

export class CatalogTopic {
  record = EMPTY_RECORD;
  private number = 0;
  private key: string | undefined;
  /** This node's changes that are on their way, and whether each has won. */
  private readonly own = new Map<string, { readonly record: CatalogRecord; hasWon: boolean }>();
  private readonly topics: Topics;
  private readonly topic: string;
  private readonly tail: Tail;
  private reached = 0;
  private failure: unknown;

  constructor(topics: Topics, onChange: () => void) {
    this.topics = topics;
    this.topic = topics.named("catalog");
    this.tail = new Tail(topics, this.topic, 0, 0, true);
    const onCaughtUp = () => {
      this.reached = this.tail.offset;
      onChange();
    };
    this.tail.follow((message) => this.hear(message), onCaughtUp).catch((error) => (this.failure = error));
  }

  private hear({ key, value }: Message): void {
    const entry: Entry | undefined = value && JSON.parse(value.toString());
    if (entry === undefined || entry.number <= this.number) return;
    checkVersion(this.topic, entry.format);
    const own = this.own.get(key);
    if (own !== undefined) own.hasWon = true;
    [this.record, this.number, this.key] = [own?.record ?? entry.catalog, entry.number, key];
  }

  private async reach(offset: number): Promise<void> {
    for (; this.reached < offset; await sleep(1)) {
      if (this.failure !== undefined) throw this.failure;
      if (this.tail.trouble !== undefined) throw unreachable("the catalog", this.tail.trouble);
    }
  }

  async sync(): Promise<void> {
    await this.reach(await this.topics.client.offsetAt(this.topic, 0, "latest"));
  }

  /** Returns whether it has won. */
  async propose(record: CatalogRecord, before: CatalogRecord): Promise<boolean> {
    const { topics, topic, key: previous } = this;
    if (before !== this.record) return false;
    const [key, own] = [randomUUID(), { record, hasWon: false }];
    const entry: Entry = { format: FORMAT_VERSION, number: this.number + 1, catalog: record };
    this.own.set(key, own);
    try {
      await this.reach(1 + (await topics.post(topic, 0, key, Buffer.from(JSON.stringify(entry)))));
    } finally {
      this.own.delete(key);
    }
    const stale = own.hasWon ? previous : key;
    if (stale !== undefined) await topics.post(topic, 0, stale, undefined).catch(() => {});
    return own.hasWon;
  }

  close(): void {
    this.tail.close();
  }
}
