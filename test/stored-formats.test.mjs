// Data folders that earlier releases wrote. They are never written anew.
import { cpSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { open } from "../src/index.ts";
import { newFolder, rowsOf } from "./support/server.mjs";

const at = (seconds) => new Date(Date.UTC(2026, 0, 1) + seconds * 1000);
const BIG = 2n ** 53n + 1n;

test("a folder of format 1 opens whole, and its view goes on from its checkpoint", async () => {
  const dir = newFolder();
  cpSync(new URL("formats/1", import.meta.url), dir, { recursive: true });
  const db = await open({ dir });
  onTestFinished(() => db.close());
  expect(await rowsOf(db, "select id, v, _tp_time, extra, w, _tp_sn from table(s)")).toEqual([
    ["a", 1, at(1), { x: [1, "é"] }, 0.5, 0],
    ["a", BIG, at(11), null, 1.5, 2],
  ]);
  expect(await rowsOf(db, "select v from table(big)")).toEqual([[BIG]]);
  expect((await db.insert("s", [{ v: 1, t: at(1) }], { idempotencyKey: "first" })).isDuplicate).toBe(true);
  await db.insert("s", [
    { id: "a", v: 1, t: at(12) },
    { id: "b", v: 1, t: at(20) },
  ]);
  await db.idle();
  expect(await rowsOf(db, "select window_end, total, kinds, middle from table(m) where id = 'a'")).toEqual([
    [at(10), 1, 1, 1],
    [at(20), BIG + 2n, 2, 1],
  ]);
});
