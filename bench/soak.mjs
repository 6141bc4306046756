// Whether a server under steady load stays the same size. It reads /proc, so it needs Linux.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { seeded } from "./generate.mjs";
import { readingsOf } from "./readings.mjs";
import { bodyOf, STREAM, TOKEN, withServer } from "./serving.mjs";

const [REQUEST_ROWS, REQUEST_GAP_MS, LATE_SHARE, MOST_LATE_MS] = [400, 100, 0.02, 30_000];
const [SLOT_MS, VISITORS_PER_SLOT, SAMPLE_GAP_MS] = [10_000, 1000, 2000];
/** Long enough for a segment to fill, and short enough for many to come and go. */
const TTL = "ttl _tp_time + interval 90 second";
/** By how much the last quarter's mean may exceed the second's. The first quarter is the warm-up. */
const ALLOWED_GROWTH = { "resident MB": 0.1, handles: 0.1, files: 0.2, "disk MB": 0.2 };

const windows = (window, key) =>
  `select window_start, window_end as _tp_time, ${key}, count() as n, avg(reading) as mean from ${window}
   group by window_start, window_end, ${key}`;
/** Visitors never come back, so state that is kept for a key shows as growth. */
const VIEWS = {
  tumbled: windows("tumble(r, 10s)", "visitor"),
  hopped: windows("hop(r, 10s, 20s)", "region"),
  sessions: windows("session(r, 3s)", "visitor"),
  totals: "select window_start, sum(n) as n from tumble(tumbled, window_start, 10s) group by window_start",
  punctual: `${windows("tumble(r, 10s)", "region")} settings late_policy = 'drop'`,
};
const ofSlot = `visitor >= $1 * ${VISITORS_PER_SLOT} and visitor < ($1 + 1) * ${VISITORS_PER_SLOT}`;
const atSlot = `epoch(window_start) * 1000 = $1 * ${SLOT_MS}`;
/** Each query counts the rows of so many slots, from the slot `$1`. */
const COUNTS = [
  [`select count() from table(r) where ${ofSlot}`, 1],
  [`select sum(n) from table(tumbled) where ${atSlot}`, 1],
  [`select sum(n) from table(hopped) where ${atSlot}`, 2],
  [`select sum(n) from table(sessions) where ${ofSlot}`, 1],
  [`select sum(n) from table(totals) where ${atSlot}`, 1],
];
const LIVE_QUERIES = [
  "select * from r where status = 500",
  "select * from tumbled emit changelog",
  "select window_end, device, count() from tumble(r, 1s) group by window_end, device",
  "select region, count() from r group by region emit periodic 1s settings seek_to = 'earliest'",
];

function sampleOf(pid, folder) {
  const sizes = readdirSync(folder).map((name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0);
  return {
    "resident MB": /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024,
    handles: readdirSync(`/proc/${pid}/fd`).length,
    files: sizes.length,
    "disk MB": sizes.reduce((a, b) => a + b) / 2 ** 20,
  };
}

/** Reads for two seconds, and then breaks the connection off. */
async function visit(url, sql) {
  const signal = AbortSignal.timeout(2000);
  try {
    const headers = { authorization: `Bearer ${TOKEN}`, accept: "text/event-stream" };
    const response = await fetch(`${url}/v1/sql`, { method: "POST", body: sql, headers, signal });
    assert.fail(`${sql} ended: ${(await response.text()).slice(-300)}`);
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

async function soak({ db, post, url, pid }, folder, minutes) {
  await db.exec(STREAM.replace("settings", `${TTL} settings`));
  for (const [name, sql] of Object.entries(VIEWS))
    await db.exec(`create materialized view ${name} as ${sql}; alter stream ${name} modify ${TTL}`);
  await db.exec(`alter stream _tp_late modify ${TTL}`);

  const [next, random, sent, samples, begun] = [readingsOf(), seeded(3), new Map(), [], Date.now()];
  const repeat = async (gapMs, work) => {
    let turn = 0;
    for (; Date.now() < begun + minutes * 60_000; await sleep(Math.max(0, begun + ++turn * gapMs - Date.now())))
      await work(turn);
    return turn;
  };
  const nextRow = () => {
    const time = Date.now() - (random() < LATE_SHARE ? Math.floor(random() * MOST_LATE_MS) : 0);
    const slot = Math.floor(time / SLOT_MS);
    sent.set(slot, (sent.get(slot) ?? 0) + 1);
    const visitor = slot * VISITORS_PER_SLOT + Math.floor(random() * VISITORS_PER_SLOT);
    return { ...next(), ts: new Date(time).toISOString(), visitor };
  };
  const checkCounts = async () => {
    // No more rows come for this slot or the next, and neither has expired.
    const slot = Math.floor((Date.now() - MOST_LATE_MS) / SLOT_MS) - 3;
    for (const [sql, slots] of COUNTS) {
      const [[count]] = await (await db.query(sql, { params: [slot], rowMode: "array" })).toArray();
      const expected = Array.from({ length: slots }, (_, i) => sent.get(slot + i) ?? 0).reduce((a, b) => a + b);
      assert.equal(count ?? 0, expected, `${sql}, for ${slot}`);
    }
  };
  const takeSample = (turn) => {
    samples.push(sampleOf(pid, folder));
    const figures = Object.entries(samples.at(-1)).map(([name, value]) => `${Math.round(value)} ${name}`);
    if ((turn * SAMPLE_GAP_MS) % 60_000 === 0)
      console.log(`minute ${(turn * SAMPLE_GAP_MS) / 60_000}: ${figures.join(", ")}`);
  };
  const [requests, checks, , ...visits] = await Promise.all([
    repeat(REQUEST_GAP_MS, () => post(bodyOf(Array.from({ length: REQUEST_ROWS }, nextRow)))),
    repeat(SLOT_MS, checkCounts),
    repeat(SAMPLE_GAP_MS, takeSample),
    ...LIVE_QUERIES.map((sql) => repeat(5000, () => visit(url, sql))),
  ]);
  console.log(`${requests * REQUEST_ROWS} rows, ${visits.reduce((a, b) => a + b)} subscribers, ${checks} checks`);
  return samples;
}

export async function benchSoak(data, minutes) {
  const folder = join(data, "soak");
  rmSync(folder, { recursive: true, force: true });
  const samples = await withServer(folder, (server) => soak(server, folder, minutes));
  const growing = Object.keys(ALLOWED_GROWTH).filter((name) => {
    const values = samples.map((sample) => sample[name]);
    const means = [0, 1, 2, 3].map((i) => {
      const quarter = values.slice((i * values.length) / 4, ((i + 1) * values.length) / 4);
      return quarter.reduce((a, b) => a + b) / quarter.length;
    });
    console.log(
      `${name}: ${means.map((mean) => mean.toFixed(1)).join(", ")} by quarter; peak ${Math.round(Math.max(...values))}`,
    );
    return means[3] > means[1] * (1 + ALLOWED_GROWTH[name]);
  });
  assert.deepEqual(growing, [], "these did not stay flat");
  rmSync(folder, { recursive: true });
}
