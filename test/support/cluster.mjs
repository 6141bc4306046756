// Nodes of one cluster, as processes.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { newFolder, serve } from "./server.mjs";

export function clusterOn(kafka, args = [], env = {}) {
  const name = `c${randomUUID().slice(0, 8)}`;
  const nodes = new Set();
  return {
    name,
    nodes,
    async add() {
      const server = await serve(newFolder(), {
        args: ["--kafka", `kafka://${kafka.brokers}/${name}`, "--shards", "3", ...args],
        env,
      });
      const values = async (sql) => (await server.rows(sql)).map((row) => row.error?.message ?? Object.values(row));
      const node = {
        ...server,
        values,
        stop(signal) {
          nodes.delete(node);
          return server.stop(signal);
        },
      };
      nodes.add(node);
      return node;
    },
    /** As a client would: the same key to one node after another, until one answers. */
    async send(stream, rows, key) {
      const body = rows.map((row) => JSON.stringify(row)).join("\n");
      for (let tries = Math.floor(Math.random() * 6); ; tries++) {
        const node = [...nodes][tries % nodes.size];
        const answer = await Promise.race([
          node?.post(`/v1/streams/${stream}/events`, body, { "idempotency-key": key }).catch(() => {}),
          sleep(2000),
        ]);
        if (answer?.status === 200) return answer.json();
        if (answer?.status < 429) throw new Error(await answer.text());
        await sleep(100);
      }
    },
  };
}
