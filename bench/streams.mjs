// The library and the server under load, with the load generator on the same cores. docs/performance.md has the figures.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { open } from "../dist/library/index.js";
import { COLLECTOR_CASES } from "./collector.mjs";
import { CORRECTION_CASES } from "./corrections.mjs";
import { QUERIES } from "./queries.mjs";
import { LINES, readingsOf } from "./readings.mjs";
import {
  BATCH_ROWS,
  batchesOf,
  bodyOf,
  firstValue,
  inParallel,
  paced,
  STREAM,
  secondsOf,
  withServer,
} from "./serving.mjs";

const CASES = {
  "HTTP ingest": (folder) =>
    withServer(folder, async ({ db, post }) => {
      await db.exec(STREAM);
      const bodies = batchesOf(3e6, BATCH_ROWS).map(bodyOf);
      const seconds = await secondsOf(() => inParallel(4, bodies, post));
      assert.equal(await firstValue(db, "select count() from table(r)"), 3e6);
      return `${Math.round(3e6 / seconds)} rows/s`;
    }),

  async "db.insert"(dir) {
    const db = await open({ dir });
    await db.exec(STREAM);
    const batches = batchesOf(2e6, BATCH_ROWS).map((rows) => rows.map((row) => JSON.parse(LINES.json(row))));
    const seconds = await secondsOf(() => inParallel(1, batches, (rows) => db.insert("r", rows)));
    assert.equal(await firstValue(db, "select count() from table(r)"), 2e6);
    await db.close();
    return `${Math.round(2e6 / seconds)} rows/s`;
  },

  latency: (folder) =>
    withServer(folder, async ({ db, post }) => {
      await db.exec(STREAM);
      const [size, warmUp, total] = [20, 30_000, 130_000];
      const query = await db.query("select device, reading from r", { rowMode: "array" });
      const [sentAt, delays] = [[], []];
      const sending = paced(batchesOf(total, size).map(bodyOf), 2, (body, i) => {
        sentAt[i] = performance.now();
        return post(body);
      });
      for await (const _ of query)
        if (delays.push(performance.now() - sentAt[Math.floor(delays.length / size)]) === total) break;
      await sending;
      const sorted = Float64Array.from(delays.slice(warmUp)).sort();
      const at = (share) => sorted[Math.floor(share * sorted.length)].toFixed(1);
      return `p50 ${at(0.5)} ms, p99 ${at(0.99)} ms at 10,000 events/s`;
    }),

  "100 views": (folder) =>
    withServer(folder, async ({ db, post }) => {
      await db.exec(STREAM);
      for (let i = 0; i < 100; i++) {
        await db.exec(`create materialized view v${i} as select window_end, region, avg(reading) as a, count() as n
          from tumble(r, 10s) where reading >= ${i / 2} group by window_end, region emit after window close with delay 2s`);
      }
      const batches = batchesOf(1e6, BATCH_ROWS);
      const bodies = batches.map(bodyOf);
      // Requests that overtook each other would make rows late.
      let last = Promise.resolve();
      const inOrder = (body) => (last = last.then(() => post(body)));
      const seconds = await secondsOf(() => paced(bodies, 100, inOrder).then(() => db.idle()));
      const end = (await firstValue(db, "select max(window_end) from table(v99)")).toISOString();
      const expected = batches.flat().filter(({ ts, reading }) => ts < end && Number(reading) >= 49.5).length;
      assert.equal(await firstValue(db, "select sum(n) from table(v99)"), expected);
      return `done ${(seconds - 19.9).toFixed(2)} s after 20 s at 50,000 events/s`;
    }),

  async "stored history"(folder, rows) {
    const figures = [];
    await withServer(folder, async ({ db, post }) => {
      await db.exec(STREAM);
      const next = readingsOf();
      await inParallel(4, Array(rows / BATCH_ROWS), () => post(bodyOf(Array.from({ length: BATCH_ROWS }, next))));
    });
    const begun = performance.now();
    await withServer(folder, async ({ db, pid }) => {
      figures.push(`restart after SIGKILL ${((performance.now() - begun) / 1000).toFixed(2)} s`);
      const ticks = () =>
        readFileSync(`/proc/${pid}/stat`, "utf8")
          .split(" ")
          .slice(13, 15)
          .reduce((a, b) => a + Number(b), 0);
      await sleep(2000);
      const before = ticks();
      await sleep(10_000);
      const kilobytes = /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1];
      figures.push(`idle ${Math.round(kilobytes / 1024)} MB and ${(ticks() - before) / 10}% of a core`);
      const sql = `select sum(n) from (${QUERIES.tumble.tidemark.replace("(r,", "(table(r),")})`;
      const runs = [];
      for (let run = 0; run < 3; run++)
        runs.push(await secondsOf(async () => assert.equal(await firstValue(db, sql), rows)));
      figures.push(`tumble ${(rows / Math.min(...runs) / 1e6).toFixed(1)} million rows/s`);
    });
    return `${rows} rows: ${figures.join("; ")}`;
  },
  ...COLLECTOR_CASES,
  ...CORRECTION_CASES,
};

export async function benchStreams(data, storedRows, isChosen) {
  const folder = join(data, "streams");
  for (const [name, measure] of Object.entries(CASES).filter(([each]) => isChosen(`streams ${each}`))) {
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder);
    console.log(`${name}: ${await measure(folder, storedRows)}`);
    rmSync(folder, { recursive: true });
  }
}
