import { setTimeout as sleep } from "node:timers/promises";
import { JSON_LINES } from "../../formats/layout.ts";
import type { TopicAddress } from "../addresses.ts";
import { noSuchTopic, withClient } from "./client.ts";
import { FetchedPartition, Fetcher } from "./fetcher.ts";
import { NO_MESSAGES, TopicReader } from "./topic-reader.ts";

const [SAMPLED_PARTITIONS, SAMPLED_MESSAGES, PATIENCE_MS] = [8, 200, 5000];

/** Some of a topic's rows as JSON Lines, from which its fields are learnt: the first of some partitions. */
export function sampleTopic(address: TopicAddress): Promise<Buffer> {
  const { topic, label } = address;
  return withClient(address, async (client) => {
    const count = (await client.partitionCount(topic)) ?? noSuchTopic(address);
    const fetcher = new Fetcher(client, (_, first) => first);
    for (let index = 0; index < count && fetcher.partitions.size < SAMPLED_PARTITIONS; index++) {
      const [first, end] = [
        await client.offsetAt(topic, index, "earliest"),
        await client.offsetAt(topic, index, "latest"),
      ];
      const partition = new FetchedPartition(topic, index, first, () => {});
      partition.limit = Math.min(end, first + SAMPLED_MESSAGES);
      if (first < end) fetcher.partitions.add(partition);
    }
    const partitions = [...fetcher.partitions];
    fetcher.fill();
    for (const until = Date.now() + PATIENCE_MS; Date.now() < until; await sleep(5))
      if (partitions.every(({ fetched, limit, bytes, failure }) => fetched >= limit || bytes > 0 || failure)) break;
    fetcher.stop();
    const inputs = [{ name: "", givenName: "", columns: [], read: undefined, waitsFor: [] }];
    const reader = new TopicReader({ inputs }, { kind: "topic", input: 0, label, layout: JSON_LINES }, Date.now);
    const lines = partitions.flatMap(({ queue, index, failure }) => {
      if (failure) throw failure;
      const batches = Buffer.concat(queue.flatMap(({ bytes }) => bytes ?? []).slice(0, SAMPLED_MESSAGES));
      const { batch, placeOf } = reader.read(
        { part: 0, ticket: 0, number: 0, payload: { ...NO_MESSAGES, partition: index, batches } },
        () => {},
      );
      return Array.from({ length: Math.min(batch.length, SAMPLED_MESSAGES) }, (_, row) => `${placeOf(row).text}\n`);
    });
    return Buffer.from(lines.join(""));
  });
}
