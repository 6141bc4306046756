// Runs the cases in live/*.txt on stored streams: as a query, and as views that are restarted, killed and paused.
import { cpSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import { open } from "../src/index.ts";
import { testCasesIn } from "./support/cases.mjs";
import { newFolder, rowsOf, rowsSoFar } from "./support/server.mjs";

const textOf = (rows) =>
  rows.map((row) => row.map((value) => (typeof value === "string" ? value : JSON.stringify(value))).join(" | ")).sort();

async function opened(dir) {
  const db = await open({ dir, threads: 1, clock: "manual" });
  onTestFinished(() => db.close());
  return db;
}

const nowOf = async (db) => Number((await rowsOf(db, "select now64()"))[0][0]);

async function take(db, step) {
  await (step.startsWith("advance") ? db.advance(Number(step.split(" ")[1])) : db.exec(step));
  await db.idle();
}

async function asQuery({ before, sql, steps }) {
  const db = await opened();
  await db.exec(before.join("\n"));
  const query = await db.query(sql.join("\n"), { rowMode: "array" });
  await db.idle();
  for (const step of steps) await take(db, step);
  return rowsSoFar(db, query);
}

/** What happens to a view between two steps. */
const UPSETS = {
  none: (state) => state,
  async restart({ db, dir }) {
    await db.close();
    return { db: await opened(dir), dir };
  },
  // A copy of the folder has the first checkpoint alone, so the view must replay.
  async crash({ dir: old }) {
    const dir = newFolder();
    cpSync(old, dir, { recursive: true });
    return { db: await opened(dir), dir };
  },
  async pause(state) {
    await state.db.exec("pause materialized view m");
    return state;
  },
};

async function asView({ before, sql, steps }, upset) {
  const dir = newFolder();
  let state = { db: await opened(dir), dir };
  await state.db.exec(`${before.join("\n")}; create materialized view m as ${sql.join("\n")}`);
  for (const step of steps) {
    await state.db.idle();
    const before = await nowOf(state.db);
    state = await upset(state);
    await state.db.advance(Math.max(0, before - (await nowOf(state.db))));
    await take(state.db, step);
  }
  await take(state.db, "resume materialized view m");
  return rowsOf(state.db, "select * except _tp_time from table(m)");
}

testCasesIn(new URL("live/", import.meta.url), async (test) => {
  const expected = test.rows.toSorted();
  expect(textOf(await asQuery(test))).toEqual(expected);
  // Periods and the timeout of a whole stream start anew with each opening.
  const usesClock = test.steps.some((step) => step.startsWith("advance")) && !test.replays;
  for (const [name, upset] of Object.entries(UPSETS).slice(0, usesClock ? 1 : undefined))
    expect(textOf(await asView(test, upset)), name).toEqual(test.corrected?.toSorted() ?? expected);
});
