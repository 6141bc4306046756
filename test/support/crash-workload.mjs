// What the crash tests write, and the views that read it.
import { ManualClock } from "../../src/database/clock.ts";
import { Engine } from "../../src/database/engine.ts";
import { databaseOf } from "../../src/database/local.ts";
import { open } from "../../src/index.ts";
import { rowsOf } from "./server.mjs";

export const SETUP = [
  "create stream if not exists s (n int64, id string, text string) settings shards=3",
  `create materialized view if not exists windows as
     select window_end, id, count() as c, sum(n) as total, count(distinct text) as texts
     from tumble(s, 5s) group by window_end, id`,
  "create materialized view if not exists numbers as select n, cast(text as int32) as parsed from s where n % 2 = 0",
  "create materialized view if not exists chained as select window_end as e, total + 1 as more from windows",
];

/** Some of its rows are late, and some fail a view. */
export const batchOf = (batch, size) =>
  Array.from({ length: size }, (_, i) => {
    const n = batch * size + i;
    const seconds = 2 * batch - (n % 11 === 0 ? 7 : 0);
    return {
      n,
      id: `k${n % 3}`,
      text: n % 10 === 4 ? "bad" : String(n % 7),
      _tp_time: new Date(1.7e12 + seconds * 1000),
    };
  });

export async function openOn(disk) {
  const engine = await Engine.open({ disk, clock: new ManualClock(), threads: 1 });
  return { engine, db: databaseOf(engine, () => engine.close()) };
}

export async function contentsOf(db) {
  await db.idle();
  const queries = [
    "select n from table(s)",
    "select window_end, id, c, total, texts from table(windows) order by window_end, id",
    "select n, parsed from table(numbers)",
    "select e, more from table(chained) order by e, more",
    "select view, position from table(_tp_rejected)",
  ];
  return Promise.all(queries.map((sql) => rowsOf(db, sql)));
}

export async function uninterrupted(batchCount, size) {
  const db = await open();
  for (const sql of SETUP) await db.exec(sql);
  for (let batch = 0; batch < batchCount; batch++) await db.insert("s", batchOf(batch, size));
  return contentsOf(db).finally(() => db.close());
}
