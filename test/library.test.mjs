// The API, in this process and through a server.
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { connect, open } from "../src/index.ts";
import { newFolder, rowsOf, rowsSoFar, serve, TOKEN } from "./support/server.mjs";

const WAYS = {
  open: () => open(),
  connect: async () => connect((await serve(newFolder())).url, { token: TOKEN }),
};
const at = (seconds) => new Date(Date.UTC(2026, 0, 1) + seconds * 1000);
const ARRAYS = { rowMode: "array" };

describe.each(Object.keys(WAYS))("%s", (way) => {
  async function withStream(columns = "(id string, v int64)") {
    const db = await WAYS[way]();
    onTestFinished(() => db.close());
    await db.exec(`create stream s ${columns}`);
    return db;
  }

  test("values come back as they went in", async () => {
    const db = await withStream("(a string, b int64, c uint64, d float64, e bool, f datetime64(3), g json)");
    const full = { a: "é\n'", b: -(2n ** 63n), c: 2n ** 64n - 1n, d: -Infinity, e: true, f: at(1), g: { x: [1, "y"] } };
    await db.insert("s", [full, { b: 7 }]);
    expect(await (await db.query("select a, b, c, d, e, f, g from table(s)")).toArray()).toEqual([
      full,
      { a: null, b: 7, c: null, d: null, e: null, f: null, g: null },
    ]);
  });

  test("parameters are values, never SQL", async () => {
    const db = await withStream();
    const id = "x'); drop stream s; --";
    await db.exec("insert into s (id, v, _tp_time) values (?, ?, ?)", { params: [id, 2n ** 60n, at(5)] });
    const found = await rowsOf(db, "select id, v from table(s) where id = $id and _tp_time = $t", { id, t: at(5) });
    expect(found).toEqual([[id, 2n ** 60n]]);
  });

  test("a bad row refuses its whole insert, and is named", async () => {
    const db = await withStream();
    await expect(db.insert("s", [{ v: 1 }, { v: "many" }])).rejects.toThrow(/row 2: .*many/);
    await expect(db.insert("s", [{ idd: "a" }])).rejects.toMatchObject({ code: "bad_row", hint: /"id"/ });
    expect(await rowsOf(db, "select count() from table(s)")).toEqual([[0]]);
  });

  test("an idempotency key stores once", async () => {
    const db = await withStream();
    const insert = () => db.insert("s", [{ v: 1 }], { idempotencyKey: "k" });
    const results = [...(await Promise.all([insert(), insert()])), await insert()];
    expect(results.map(({ isDuplicate }) => isDuplicate).sort()).toEqual([false, true, true]);
    expect(await rowsOf(db, "select count() from table(s)")).toEqual([[1]]);
  });

  test("a live query sees what follows it, and resumes from its cursor", async () => {
    const db = await withStream();
    await db.insert("s", [{ v: 0 }]);
    const sql = "select v from s where v != 3";
    const first = await db.query(sql, ARRAYS);
    await db.insert("s", [{ v: 1 }, { v: 2 }, { v: 3 }]);
    expect((await first.next()).value).toEqual([1]);
    await first.close();
    await db.insert("s", [{ v: 4 }]);
    expect(await rowsSoFar(db, await db.query(sql, { ...ARRAYS, cursor: first.cursor }))).toEqual([[2], [4]]);
  });

  test("time travel hands over to live rows with no gap and no duplicate", async () => {
    const db = await withStream();
    let query;
    for (let v = 0; v < 100; v++) {
      if (v === 50) query = db.query("select v from s where _tp_time >= ?", { ...ARRAYS, params: [at(10)] });
      await db.insert("s", [{ v, _tp_time: at(v) }]);
    }
    expect((await rowsSoFar(db, await query)).flat()).toEqual(Array.from({ length: 90 }, (_, i) => i + 10));
  });

  test("a window closes by event time, and late rows are counted", async () => {
    const db = await withStream();
    const query = await db.query("select window_end, sum(v) from tumble(s, 10s) group by window_end", ARRAYS);
    for (const seconds of [1, 2, 11, 3]) await db.insert("s", [{ v: seconds, _tp_time: at(seconds) }]);
    expect(await rowsSoFar(db, query)).toEqual([[at(10), 3]]);
    expect(query.stats.late).toBe(1);
  });

  test("a reader hears of rejected rows, though no row comes", async () => {
    const db = await withStream();
    const query = await db.query("select cast(id as int32) from s");
    await db.insert("s", [{ id: "a" }]);
    await expect.poll(() => query.stats.rejected, { timeout: 10_000 }).toBe(1);
  });

  test("keys are any text, and compare exactly", async () => {
    const db = await withStream();
    for (const idempotencyKey of ["заказ", "k", "k ", "k%20", "заказ"])
      await db.insert("s", [{ v: 1 }], { idempotencyKey });
    expect(await rowsOf(db, "select count() from table(s)")).toEqual([[4]]);
  });

  test("closing ends a query that is still starting", async () => {
    const db = await withStream();
    const rows = db.query("select * from s").then(
      (query) => query.toArray(),
      (error) => error.code,
    );
    await db.close();
    expect([[], "closed", "disconnected"]).toContainEqual(await rows);
  });

  test("a signal stops a query", async () => {
    const db = await withStream();
    const controller = new AbortController();
    const rows = (await db.query("select * from s", { signal: controller.signal })).toArray();
    controller.abort();
    await expect(rows).rejects.toMatchObject({ name: "AbortError" });
  });

  test("errors have a code and a place", async () => {
    const db = await withStream();
    await expect(db.query("select vv from s")).rejects.toMatchObject({ span: { start: 7, end: 9 } });
    const orphan = (await db.query("select * from s")).toArray().catch((error) => error.code);
    await db.exec("drop stream s");
    expect(await orphan).toBe("gone");
  });

  test("a query past its memory limit fails alone", async () => {
    const db = await withStream();
    await db.insert(
      "s",
      Array.from({ length: 200_000 }, (_, v) => ({ id: `key ${v}`, v })),
    );
    const greedy = "select id, count() from table(s) group by id settings memory_limit='1MB'";
    await expect(rowsOf(db, greedy)).rejects.toThrow(/memory/);
    expect(await rowsOf(db, "select count() from table(s)")).toEqual([[200_000]]);
  });

  test("a reader that stops slows nobody, and loses nothing", async () => {
    const db = await withStream();
    const [stalled, eager] = [await db.query("select id, v from s", ARRAYS), await db.query("select v from s", ARRAYS)];
    const id = "x".repeat(100_000);
    for (let i = 0; i < 60; i++)
      await db.insert(
        "s",
        Array.from({ length: 10 }, (_, j) => ({ id, v: 10 * i + j })),
      );
    expect(await rowsSoFar(db, eager)).toHaveLength(600);
    for (let v = 0; v < 600; v++) expect((await stalled.next()).value[1]).toBe(v);
  });
});

test("time does not go back with the host's clock", async () => {
  const db = await open();
  await db.exec("create stream s (v int8); insert into s values (1)");
  const stepped = vi.spyOn(Date, "now").mockReturnValue(Date.now() - 3_600_000);
  await db.insert("s", [{ v: 2 }]).finally(() => stepped.mockRestore());
  const [[first], [second]] = await rowsOf(db, "select _tp_time from table(s) order by v");
  expect(second.getTime()).toBeGreaterThanOrEqual(first.getTime());
  await db.close();
});
