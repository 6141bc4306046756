// Nodes come, go, die and freeze under load, and the broker restarts. ROUNDS=10 SEED=7 runs a longer form.
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { open } from "../../src/index.ts";
import { clusterOn } from "../support/cluster.mjs";
import { EPOCH, eventually, sorted, windowSql } from "../support/jobs.mjs";
import { randomOf } from "../support/random.mjs";
import { rowsOf } from "../support/server.mjs";
import { startKafka, startPostgres } from "../support/services.mjs";

let [kafka, postgres] = [];
beforeAll(async () => {
  [kafka, postgres] = await Promise.all([startKafka(), startPostgres()]);
});
afterAll(() => Promise.all([kafka?.stop(), postgres?.stop()]));

const [SEED, ROUNDS] = [Number(process.env.SEED ?? 0), Number(process.env.ROUNDS ?? 1)];
const ON_TIME = "settings delay = '3s', late_policy = 'drop'";
const VIEWS = {
  tumbled: `${windowSql("s", "10s")} ${ON_TIME}`,
  sessions: `select k, epoch(window_end) as e, count() as n from session(s, t, 5s) group by k, window_end ${ON_TIME}`,
  joined: `select a.n, b.n as m from s as a join s as b on a.k = b.k and date_diff_within(1s, a.t, b.t) where a.v < 20 ${ON_TIME}`,
  corrected: windowSql("late", "10s"),
};
const STREAMS = ["s", "late"].map(
  (name) =>
    `create stream ${name} (n int64, k string, v int32, t datetime64(3)) settings shards = 3, event_time_column = 't'`,
);
const CREATES = [
  ...STREAMS,
  ...Object.entries(VIEWS).map(([name, sql]) => `create materialized view ${name} as ${sql}`),
].join(";");

test("views end as on a single node, with no row lost or doubled", { timeout: 300_000 * ROUNDS }, async () => {
  const [random, upsets] = [randomOf(SEED), randomOf(SEED + 1)];
  const [cluster, single] = [clusterOn(kafka), await open()];
  await single.exec(CREATES);
  const table = `create external table pg settings url = '${postgres.urlOf("corrected")}'; create materialized view to_pg into pg as ${VIEWS.corrected}`;
  expect(await (await cluster.add()).values(`${CREATES}; ${table}`)).toEqual([]);

  let [count, isLoading] = [0, true];
  const send = async (stream, rows) => {
    await single.insert(stream, rows);
    await cluster.send(stream, rows, `${stream} ${rows[0].n}`);
  };
  const load = (async () => {
    for (; isLoading; await sleep(30)) {
      const rows = Array.from({ length: 200 }, () => ({
        n: count,
        k: `d${random.below(40)}`,
        v: random.below(100),
        t: EPOCH + 50 * count++ - random.below(2000),
      }));
      await Promise.all([
        send("s", rows),
        send(
          "late",
          rows.map((row) => (random.below(20) > 0 ? row : { ...row, t: row.t - random.below(600_000) })),
        ),
      ]);
    }
  })();
  /** Each upset meets rows on their way. */
  const progress = async () => {
    const wanted = count + 1000 + upsets.below(3000);
    await Promise.race([load, eventually(() => count > wanted, true, 90_000)]);
  };
  const anyNode = () => upsets.pick([...cluster.nodes]);
  for (let round = 0; round < ROUNDS; round++) {
    await progress();
    while (cluster.nodes.size < 3) await cluster.add();
    await progress();
    await anyNode().stop();
    await cluster.add();
    await progress();
    const frozen = anyNode();
    frozen.child.kill("SIGSTOP");
    await sleep(10_000);
    frozen.child.kill("SIGCONT");
    await progress();
    await kafka.kill().then(kafka.start);
    await progress();
    await anyNode().stop(round % 2 === 0 ? "SIGTERM" : "SIGKILL");
  }
  await progress();
  isLoading = false;
  await load;
  for (const stream of ["s", "late"])
    await send(stream, [{ n: -1, k: "end", v: 99, t: EPOCH + 50 * count + 3_600_000 }]);
  await single.idle();
  const read = (name) => `select * except _tp_time from table(${name}) ${name === "joined" ? "" : "where k != 'end'"}`;
  for (const name of ["s", ...Object.keys(VIEWS)]) {
    const own = name === "s" ? "select count(), count(distinct n) from table(s)" : read(name);
    const expected = sorted(await rowsOf(single, own));
    await eventually(async () => (await anyNode().values(own)).length >= expected.length, true, 90_000);
    await eventually(async () => sorted(await anyNode().values(own)), expected);
  }
  const inTable = async () =>
    sorted(await postgres.query("select k, e::float8, n::int, total::int from corrected where k != 'end'"));
  await eventually(inTable, sorted(await rowsOf(single, read("corrected"))));
  expect(await anyNode().values("select count() from table(_tp_late)")).toEqual([[0]]);
  await single.close();
});
