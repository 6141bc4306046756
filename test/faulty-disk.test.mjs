// Power cuts and a full disk at every point of writing, and damage at rest.
import { expect, test } from "vitest";
import { checkFolder } from "../src/database/folder-check.ts";
import { batchOf, contentsOf, openOn, SETUP, uninterrupted } from "./support/crash-workload.mjs";
import { faultyDisk } from "./support/faulty-disk.mjs";
import { randomOf, seeds } from "./support/random.mjs";
import { rowsOf } from "./support/server.mjs";

const [BATCHES, BATCH_ROWS] = [9, 6];
const expected = await uninterrupted(BATCHES, BATCH_ROWS);

/** Does the whole workload, or what is left of it. `attempt` runs each part. */
async function work({ engine, db }, { attempt = (part) => part(), onAcknowledged = () => {} } = {}) {
  for (const sql of SETUP) await attempt(() => db.exec(sql));
  for (const { log } of engine.schema.streams.values()) log.segmentBytes = 1500;
  for (let batch = 0; batch < BATCHES; batch++) {
    await attempt(() => db.insert("s", batchOf(batch, BATCH_ROWS), { idempotencyKey: String(batch) }));
    onAcknowledged();
    await (batch % 3 === 1 ? db.advance(6000) : db.idle());
  }
}

test.each(seeds(2))("a power cut at any point loses nothing acknowledged (seed %i)", async (seed) => {
  const random = randomOf(seed);
  const crashes = [];
  let acknowledged = 0;
  const disk = faultyDisk(random, new Map(), () => crashes.push({ left: disk.afterCrash(), acknowledged }));
  const first = await openOn(disk);
  await work(first, { onAcknowledged: () => acknowledged++ });
  await first.db.close();
  expect(crashes.length).toBeGreaterThan(150);
  for (const crash of crashes) {
    if (crash.left.has("catalog")) expect(checkFolder(faultyDisk(random, crash.left)).problems).toEqual([]);
    const next = await openOn(faultyDisk(random, crash.left));
    if (crash.acknowledged > 0) {
      const [[stored]] = await rowsOf(next.db, "select count() from table(s)");
      expect([crash.acknowledged, crash.acknowledged + 1]).toContain(stored / BATCH_ROWS);
    }
    await work(next);
    expect(await contentsOf(next.db)).toEqual(expected);
    await next.db.close();
  }
});

test.each(seeds(1))("a disk that fills at any point, and gets room again, spoils nothing (seed %i)", async (seed) => {
  const random = randomOf(seed);
  for (let point = 0, changes = Infinity; point < changes; point++) {
    let [fullFrom, fullUntil] = [Infinity, Infinity];
    changes = 0;
    const disk = faultyDisk(random, new Map(), () => {
      if (++changes > fullFrom && changes <= fullUntil) throw new Error("ENOSPC: no space left on device");
    });
    const first = await openOn(disk);
    [changes, fullFrom, fullUntil] = [0, point, point + 1 + random.below(4)];
    const attempt = (part) =>
      part().catch((error) => (/ENOSPC/.test(error.message) ? attempt(part) : Promise.reject(error)));
    await work(first, { attempt });
    fullFrom = Infinity;
    await first.db.advance(3000);
    expect(await contentsOf(first.db)).toEqual(expected);
    const next = await openOn(faultyDisk(random, disk.afterCrash()));
    expect(await contentsOf(next.db)).toEqual(expected);
  }
});

test("a changed byte among a stream's rows is reported, and nothing is cut away", async () => {
  const random = randomOf(0);
  const disk = faultyDisk(random);
  const first = await openOn(disk);
  await work(first);
  const { segments } = first.engine.schema.find("s").stream.log;
  await first.db.close();
  const sound = disk.afterCrash();
  const frames = segments.flatMap(({ name, extents }) => extents.map((extent) => ({ name, ...extent })));
  const withRows = frames.filter(({ rows }) => rows > 0);
  for (let trial = 0; trial < 200; trial++) {
    const { name, offset, nextOffset } = random.pick(withRows);
    const bytes = Buffer.from(sound.get(name));
    bytes[offset + random.below(nextOffset - offset)] ^= 1 << random.below(8);
    const damaged = faultyDisk(random, new Map(sound).set(name, bytes));
    const read = openOn(damaged).then(({ db }) => rowsOf(db, "select * from table(s)"));
    await expect(read).rejects.toMatchObject({ code: "damaged", message: expect.stringContaining(name) });
    expect(damaged.size(name)).toBe(bytes.length);
  }
});

test.each([
  ["added to", (bytes, at) => [bytes.subarray(0, at), Buffer.from("\r"), bytes.subarray(at)]],
  ["lost from", (bytes, at) => [bytes.subarray(0, at), bytes.subarray(at + 1)]],
])("a byte %s the last segment is not taken for a torn write", async (_, partsOf) => {
  const random = randomOf(0);
  const disk = faultyDisk(random);
  const { engine, db } = await openOn(disk);
  await db.exec("create stream s (v int32); insert into s values (1); insert into s values (2)");
  const [{ name, extents }] = engine.schema.find("s").stream.log.segments;
  await db.close();
  const files = disk.afterCrash();
  files.set(name, Buffer.concat(partsOf(files.get(name), extents[0].offset + 20)));
  await expect(openOn(faultyDisk(random, files))).rejects.toThrow(`${name} of the data folder is damaged`);
});
