// Kafka to PostgreSQL and to Kafka, while Tidemark, the broker and the database are killed at random.
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { EPOCH, eventually, job, linesOf, readings, sorted, windowSql, windowsOf } from "../support/jobs.mjs";
import { randomOf, seeds } from "../support/random.mjs";
import { newFolder } from "../support/server.mjs";
import { startKafka, startPostgres } from "../support/services.mjs";

let [kafka, postgres] = [];
beforeAll(async () => {
  [kafka, postgres] = await Promise.all([startKafka(), startPostgres()]);
});
afterAll(() => Promise.all([kafka?.stop(), postgres?.stop()]));

const UPSETS = ["job", "job", "job", "job", "job", "job", "broker", "database", "database", "none", "none", "none"];

for (const seed of seeds(1)) {
  test(`every result arrives once, seed ${seed}`, { timeout: 300_000 }, async () => {
    const [random, folder] = [randomOf(seed), newFolder()];
    const [source, copies, windows] = await Promise.all(
      ["source", "copies", "windows"].map((name) => kafka.createTopic(name + seed, 3)),
    );
    const sql = `${windowSql("input", "10s").replace(" from", " into upserted from")} settings delay = '0s';
      select n, k into appended from input partition by k into 8;
      select n, k into copies from input;
      ${windowSql("input", "10s").replace(" from", " into windows from")} settings delay = '2s'`;
    const outputs = {
      upserted: postgres.urlOf(`upserted${seed}`, "&writers=2"),
      appended: postgres.urlOf(`appended${seed}`),
      copies: `${copies}?key=k`,
      windows,
    };
    const args = [
      "-i",
      `${source}?idle_timeout=1h`,
      "-e",
      sql,
      "--checkpoint",
      "state",
      ...Object.entries(outputs).flatMap((pair) => ["-o", pair.join("=")]),
    ];
    const rows = readings(60_000, seed);
    const send = (some) =>
      Promise.all(
        [0, 1, 2].map((i) =>
          kafka.kcat(
            ["-P", "-t", `source${seed}`, "-p", String(i)],
            some
              .filter(({ n }) => n % 3 === i)
              .map((row) => `${JSON.stringify(row)}\n`)
              .join(""),
          ),
        ),
      );
    let [running, isOver] = [undefined, false];
    // As a supervisor would: a job that starts while a service is down fails at once.
    const supervised = (async () => {
      while (!isOver) {
        running = job([...args, "--threads", String(1 + random.below(2))], { folder });
        const { status, stderr } = await running.done;
        if (status !== null) expect(stderr).toContain("error[unreachable]");
      }
    })();
    const upsets = UPSETS.map((upset) => [random.below(1000), upset]).sort(([a], [b]) => a - b);
    for (const [i, [, upset]] of upsets.entries()) {
      await send(rows.slice(5000 * i, 5000 * (i + 1)));
      await sleep(upset === "job" ? random.below(2500) : random.below(300));
      const service = { broker: kafka, database: postgres }[upset];
      if (upset === "job") await running.stop();
      await service?.kill().then(service.start);
    }
    await send([0, 1, 2].map((i) => ({ n: rows.length + i, k: "end", v: 0, t: EPOCH + 1e8 })));
    const consume = async (topic) =>
      linesOf(await kafka.kcat(["-C", "-t", topic + seed, "-e"])).map((line) => Object.values(JSON.parse(line)));
    const [expected, count] = [sorted(windowsOf(rows, 10_000)), rows.length + 3];
    await Promise.race([
      supervised,
      eventually(async () => sorted(await consume("windows")).length, expected.length, 90_000),
    ]);
    expect(sorted(await consume("windows"))).toEqual(expected);
    await eventually(
      () => postgres.query(`select count(*)::int, count(distinct n)::int from appended${seed}`),
      [[count, count]],
    );
    await eventually(
      async () =>
        sorted(await postgres.query(`select k, e::float8, n::int, total::int from upserted${seed} where k != 'end'`)),
      expected,
    );
    await eventually(
      async () =>
        (await consume("copies"))
          .map(([n]) => n)
          .sort((a, b) => a - b)
          .join(),
      Array.from({ length: count }, (_, n) => n).join(),
    );
    isOver = true;
    await running.stop();
    await supervised;
  });
}
