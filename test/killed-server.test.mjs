import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { connect } from "../src/index.ts";
import { batchOf, contentsOf, SETUP, uninterrupted } from "./support/crash-workload.mjs";
import { randomOf } from "./support/random.mjs";
import { newFolder, rowsOf, serve, TOKEN } from "./support/server.mjs";

const BATCH_ROWS = 20;

test("after 50 kills, each acknowledged event is there once, and the views are those of one run", async () => {
  const [folder, random] = [newFolder(), randomOf(1)];
  let acknowledged = 0;
  async function restart() {
    const server = await serve(folder, { args: ["--threads", String(1 + random.below(3))] });
    return { ...server, db: await connect(server.url, { token: TOKEN }) };
  }
  async function send(db) {
    await db.insert("s", batchOf(acknowledged, BATCH_ROWS), { idempotencyKey: `batch ${acknowledged}` });
    acknowledged++;
  }

  for (let kill = 0; kill < 50; kill++) {
    const { db, stop } = await restart();
    for (const sql of SETUP) await db.exec(sql);
    const [[stored]] = await rowsOf(db, "select count() from table(s)");
    expect([acknowledged, acknowledged + 1]).toContain(stored / BATCH_ROWS);
    const killed = sleep(random.below(150)).then(() => stop("SIGKILL"));
    try {
      for (;;) {
        await send(db);
        // Pausing takes a checkpoint, which a server this short-lived would not take by itself.
        if (random.chance(0.03)) await db.exec("pause materialized view windows; resume materialized view windows");
      }
    } catch (error) {
      expect(error.code ?? error).toMatch(/disconnected|ECONNRESET/);
    }
    await killed;
  }

  const { db } = await restart();
  await db.exec("resume materialized view windows");
  await send(db);
  expect(acknowledged).toBeGreaterThan(50);
  expect(await contentsOf(db)).toEqual(await uninterrupted(acknowledged, BATCH_ROWS));
}, 400_000);
