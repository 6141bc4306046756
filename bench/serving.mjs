// What the benchmarks of the library and the server share.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../dist/library/index.js";
import { LINES, readingsOf } from "./readings.mjs";
import { CLI } from "./tidemark.mjs";

export const TOKEN = "benchmark";
export const STREAM = `create stream r (ts datetime64(3), device string, region string, visitor int64, reading float64,
  status int32, path string) settings event_time_column = 'ts'`;
export const BATCH_ROWS = 5000;

export const secondsOf = async (work) => {
  const begun = performance.now();
  await work();
  return (performance.now() - begun) / 1000;
};
export const firstValue = async (db, sql) => (await (await db.query(sql, { rowMode: "array" })).toArray())[0][0];
export const batchesOf = (count, size) => {
  const next = readingsOf();
  return Array.from({ length: count / size }, () => Array.from({ length: size }, next));
};
export const bodyOf = (rows) => Buffer.from(rows.map(LINES.json).join("\n"));

export async function inParallel(width, items, send) {
  const queue = items.values();
  await Promise.all(
    Array.from({ length: width }, async () => {
      for (const item of queue) await send(item);
    }),
  );
}

/** Sends the items at even intervals, whether or not the earlier ones are answered. */
export async function paced(items, gapMs, send) {
  const [begun, sent] = [performance.now(), []];
  for (const [i, item] of items.entries()) {
    const wait = begun + i * gapMs - performance.now();
    if (wait > 0) await sleep(wait);
    sent.push(send(item, i));
  }
  await Promise.all(sent);
}

export async function withServer(folder, work, options = []) {
  const env = { ...process.env, TIDEMARK_TOKEN: TOKEN };
  const args = [CLI, "serve", "--data", folder, "--port", "0", "--log-level", "error", ...options];
  const child = spawn(process.execPath, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  try {
    const [url] =
      /http:[^;]+/.exec(await Promise.race([once(child.stdout, "data"), exited])) ??
      assert.fail("the server did not start");
    const post = async (body) => {
      const sent = request(`${url}/v1/streams/r/events`, {
        method: "POST",
        headers: { authorization: `Bearer ${TOKEN}` },
      });
      const [response] = await once(sent.end(body), "response");
      assert.equal(response.resume().statusCode, 200);
    };
    return await work({ db: await connect(url, { token: TOKEN }), post, url, pid: child.pid });
  } finally {
    child.kill("SIGKILL");
    await exited;
  }
}
