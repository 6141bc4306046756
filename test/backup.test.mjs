import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { extract, pack } from "tar-stream";
import { expect, onTestFinished, test } from "vitest";
import { backupOf } from "../src/database/backup.ts";
import { databaseOf, openEngine } from "../src/database/local.ts";
import { connect, open } from "../src/index.ts";
import { tidemark } from "./support/cli.mjs";
import { batchOf, contentsOf, SETUP, uninterrupted } from "./support/crash-workload.mjs";
import { newFolder, rowsOf, serve, TOKEN } from "./support/server.mjs";

const BATCH_ROWS = 20;
const send = (db, batch) => db.insert("s", batchOf(batch, BATCH_ROWS));
const backUp = (folder, url, name = "copy", token = TOKEN) =>
  tidemark(folder, ["backup", name, "--url", url], { env: { TIDEMARK_TOKEN: token } });

/** It has every acknowledged batch, and after more of them its views are those of one run. */
async function expectToGoOn(db, acknowledged) {
  const [[rows]] = await rowsOf(db, "select count() from table(s)");
  const stored = rows / BATCH_ROWS;
  expect(stored).toBeGreaterThanOrEqual(acknowledged);
  await db.exec("resume materialized view windows");
  for (let batch = stored; batch < stored + 5; batch++) await send(db, batch);
  expect(await contentsOf(db)).toEqual(await uninterrupted(stored + 5, BATCH_ROWS));
}

test("backups of a busy server are served with its token, and their views go on", async () => {
  const folder = newFolder();
  const { url } = await serve(folder, { token: "", args: ["--anonymize", "user_id=hash"] });
  const token = readFileSync(join(folder, "tidemark-data/token"), "utf8").trim();
  writeFileSync(join(folder, "tidemark-data/notes.txt"), "not the server's");
  const db = await connect(url, { token });
  for (const sql of SETUP) await db.exec(sql);
  let [acknowledged, isDone] = [0, false];
  const load = (async () => {
    for (; !isDone; acknowledged++) {
      await send(db, acknowledged);
      // Pausing takes a checkpoint, and so writes and merges runs.
      if (acknowledged % 4 === 3) await db.exec("pause materialized view windows; resume materialized view windows");
    }
  })();
  const copies = new Map();
  for (const name of ["first", "second", "third"]) {
    copies.set(name, acknowledged);
    expect(await backUp(folder, url, name, "")).toMatchObject({ status: 0 });
  }
  isDone = true;
  await load;
  for (const [name, before] of copies) {
    const files = readdirSync(join(folder, name));
    expect(files).toEqual(expect.arrayContaining(["token", "hash-key"]));
    expect(files).not.toContain("notes.txt");
    for (const file of files) expect(statSync(join(folder, name, file)).mode & 0o777).toBe(0o600);
    expect(await tidemark(folder, ["check", "--data", name])).toMatchObject({ status: 0 });
    const restored = await serve(folder, { token: "", args: ["--data", name] });
    await expectToGoOn(await connect(restored.url, { token }), before);
  }
});

test("a backup is of its first moment, whatever is merged, expired or dropped while it is read", async () => {
  const dir = newFolder();
  const { engine, close } = await openEngine({ dir, clock: "manual" });
  onTestFinished(close);
  const db = databaseOf(engine, close);
  for (const sql of SETUP) await db.exec(sql);
  for (const { log } of engine.schema.streams.values()) log.segmentBytes = 3000;
  const archives = [];
  for (let batch = 0; batch < 24; batch++) {
    const sent = send(db, batch);
    // Each turn of the event loop finds the writes at another point.
    const done = sent.then(() => db.advance(batch % 3 === 0 ? 6000 : 0));
    for (let turn = 0; turn < batch; turn++) await new Promise(setImmediate);
    if (batch % 2 === 1) archives.push({ batch, archive: backupOf(engine) });
    await done;
  }
  await db.exec("alter stream s modify ttl _tp_time + interval 1 second");
  await db.advance(20_000);
  await db.exec("drop view chained; drop view windows");
  const taken = new Set();
  for (const { batch, archive } of archives) {
    const copy = newFolder();
    for await (const entry of archive.pipe(extract())) {
      taken.add(entry.header.name);
      writeFileSync(join(copy, entry.header.name), await buffer(entry));
    }
    const restored = await open({ dir: copy });
    await expectToGoOn(restored, batch).finally(() => restored.close());
  }
  const gone = [...taken].filter((name) => !existsSync(join(dir, name)));
  expect(gone.map((name) => name.split(".")[1])).toEqual(expect.arrayContaining(["log", "states", "checkpoint"]));
});

test.runIf(process.platform === "linux")(
  "a reader that leaves makes the server let go of its files",
  async () => {
    const { post, rows, child } = await serve(newFolder());
    await rows("create stream big (text string)");
    const body = Array.from({ length: 40 }, (_, i) => JSON.stringify({ text: String(i % 10).repeat(2 ** 20) })).join(
      "\n",
    );
    await post("/v1/streams/big/events", body);
    const paths = () => readdirSync(`/proc/${child.pid}/fd`).map((fd) => `/proc/${child.pid}/fd/${fd}`);
    const holdsCatalog = () => paths().some((path) => existsSync(path) && readlinkSync(path).endsWith("catalog"));
    const response = await post("/v1/backup");
    expect(holdsCatalog()).toBe(true);
    await response.body.cancel();
    await expect.poll(holdsCatalog, { timeout: 20_000 }).toBe(false);
  },
  30_000,
);

test("only the owner backs up, and only into an empty folder", async () => {
  const folder = newFolder();
  const { url, rows } = await serve(folder);
  for (const access of ["read", "ingest"]) {
    const [{ token }] = await rows(`create token ${access}er for ${access}`);
    expect(await backUp(folder, url, "copy", token)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("forbidden"),
    });
  }
  expect(existsSync(join(folder, "copy"))).toBe(false);
  expect(await backUp(folder, url, "tidemark-data")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("not empty"),
  });
});

test("a backup that is cut short, or has a strange file, is neither served nor passed", async () => {
  const folder = newFolder();
  const whole = Buffer.from(await (await (await serve(folder)).post("/v1/backup")).arrayBuffer());
  const strange = pack();
  strange.entry({ name: "../outside" }, "text");
  strange.finalize();
  const answers = {
    broken: (response) => response.write(whole.subarray(0, -2000), () => response.destroy()),
    short: (response) => response.end(whole.subarray(0, -2000)),
    empty: (response) => response.end(),
    strange: (response) => strange.pipe(response),
  };
  const server = createServer((request, response) => answers[request.url.split("/")[1]](response)).listen(
    0,
    "127.0.0.1",
  );
  onTestFinished(() => server.close());
  await once(server, "listening");
  for (const name of Object.keys(answers)) {
    const url = `http://127.0.0.1:${server.address().port}/${name}`;
    expect(await backUp(folder, url, name)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("not finished"),
    });
    await expect(open({ dir: join(folder, name) })).rejects.toMatchObject({ code: "unfinished_backup" });
  }
  expect(await tidemark(folder, ["check", "--data", "short"])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("not finished"),
  });
  expect(existsSync(join(folder, "outside"))).toBe(false);
});

test("a cluster refuses", () => {
  expect(() => backupOf({ surroundings: { cluster: {} } })).toThrow("a backup is not supported on a cluster");
});
