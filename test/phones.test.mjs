// A thousand phones with wrong clocks, offline spells and retries, whose events' real times are known.
import { cpSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { ensureCollectedStreams } from "../src/collector/collected-streams.ts";
import { Collector } from "../src/collector/collector.ts";
import { databaseOf, openEngine } from "../src/database/local.ts";
import { randomOf, seeds } from "./support/random.mjs";
import { newFolder, rowsOf } from "./support/server.mjs";
import { envelopeOf, eventId, TP2 } from "./support/tracking.mjs";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const [PHONES, HOURS] = [1000, 6];
const IN_2099 = Date.UTC(2099, 0);

/** The requests in the order of their arrival, with times from the start of the day. */
function simulate(random, start) {
  const requests = [];
  let count = 0;
  for (let phone = 0; phone < PHONES; phone++) {
    const size = random.pick([...Array(7).fill(2 * SECOND), 10 * MINUTE, 12 * HOUR, 3650 * DAY]);
    const error = phone === 0 ? IN_2099 - start : Math.round((2 * random.float() - 1) * size);
    const offline = random.chance(0.3)
      ? { from: random.below(HOURS * HOUR), ms: random.below(4 * HOUR) }
      : { from: 0, ms: 0 };
    const online = (time) => (time >= offline.from ? Math.max(time, offline.from + offline.ms) : time);
    const visits = random.many(2, () => random.below(HOURS * HOUR));
    const made = visits.flatMap((visit) => random.many(1 + random.below(5), () => visit + random.below(20 * MINUTE)));
    const batches = new Map();
    for (const time of made)
      batches.set(online(time), [...(batches.get(online(time)) ?? []), { time, eid: eventId(count++) }]);
    for (const [first, events] of batches) {
      // An answer gets lost, and the phone sends the same events again.
      for (const sent of random.chance(0.1) ? [first, online(first + 5 * SECOND + random.below(3 * HOUR))] : [first]) {
        const transit = 20 + random.below(400);
        const data = events.map(({ time, eid }) => ({
          eid,
          duid: `p${phone}`,
          dtm: String(start + time + error),
          stm: String(start + sent + error),
        }));
        requests.push({ at: sent + transit, phone: `p${phone}`, events, transit, data, isRetry: sent !== first });
      }
    }
  }
  const vouched = { eid: eventId(count), duid: "p0", ttm: String(IN_2099) };
  requests.push({ at: HOUR, phone: "p0", events: [{ time: IN_2099 - start }], transit: 0, data: [vouched] });
  return requests.sort((a, b) => a.at - b.at);
}

const VIEWS = {
  tumbling:
    "select window_start, count() as n, count(distinct domain_userid) as phones from tumble($, 10m) group by window_start",
  hopping: "select window_start, count() as n from hop($, 15m, 1h) group by window_start",
  sessions:
    "select domain_userid, window_start, window_end, count() as n from session($, 5m) group by domain_userid, window_start",
};

async function started(dir) {
  const { engine, close } = await openEngine({ dir, threads: 1, clock: "manual" });
  onTestFinished(close);
  await ensureCollectedStreams(engine);
  const db = databaseOf(engine, close);
  const goTo = (time) => db.advance(Math.max(0, time - engine.surroundings.clock.now()));
  return { dir, db, goTo, collector: new Collector(engine, { version: "test", paths: [] }) };
}

/** The share of events that a count by ten minutes has too many of in some window. */
function errorOf(times, truth) {
  const counts = new Map();
  for (const [list, sign] of [
    [times, 1],
    [truth, -1],
  ]) {
    for (const window of list.map((time) => Math.floor(time / (10 * MINUTE))))
      counts.set(window, (counts.get(window) ?? 0) + sign);
  }
  const sum = (all) => all.reduce((total, count) => total + count, 0);
  return sum([...counts.values()].map(Math.abs)) / truth.length;
}

for (const seed of seeds(1)) {
  test(`views equal the batch query and the truth, across crashes, seed ${seed}`, async () => {
    const random = randomOf(seed);
    const start = Math.ceil(Date.now() / DAY + 1) * DAY;
    const requests = simulate(random, start);
    let server = await started(newFolder());
    await server.goTo(start - 1);
    for (const [name, sql] of Object.entries(VIEWS))
      await server.db.exec(`create materialized view ${name} as ${sql.replace("$", "events")}`);
    let crashes = 0;
    for (let next = 0; next < requests.length; ) {
      const until = requests[next].at + 2 * MINUTE;
      const end = requests.findLastIndex(({ at }) => at <= until) + 1;
      const send = () => {
        for (const { at, data } of requests.slice(next, end))
          server.collector.add({
            version: 1,
            collectedAt: start + at,
            path: TP2,
            contentType: "application/json",
            body: envelopeOf(data),
            usual: {},
          });
        return server.collector.written();
      };
      await server.goTo(start + until);
      const sent = send();
      if (random.chance(0.04)) {
        // The copy is the folder as a crash in mid-flight leaves it. What got no answer is sent again.
        for (let turns = random.below(6); turns > 0; turns--) await new Promise(setImmediate);
        const dir = newFolder();
        cpSync(server.dir, dir, { recursive: true });
        await sent.then(() => server.db.close());
        server = await started(dir);
        await server.goTo(start + until);
        await send();
        crashes++;
      } else await sent;
      next = end;
    }
    const { db } = server;
    await db.advance(MINUTE);
    expect(crashes).toBeGreaterThan(3);

    const sent = requests.flatMap((request) =>
      request.events.map(({ time }, i) => ({
        ...request,
        time: start + time,
        dtm: Number(request.data[i].dtm ?? IN_2099),
      })),
    );
    const real = sent.filter(({ isRetry }) => !isRetry);
    await db.exec("create stream truth (domain_userid string)");
    await db.insert(
      "truth",
      real.map(({ phone, time, transit }) => ({ domain_userid: phone, _tp_time: new Date(time + transit) })),
    );
    const sorted = async (sql) => (await rowsOf(db, sql)).map((row) => JSON.stringify(row)).sort();
    for (const [name, sql] of Object.entries(VIEWS)) {
      const rows = await sorted(`select * except _tp_time from table(${name})`);
      for (const source of ["events", "truth"])
        expect(rows, `${name} against ${source}`).toEqual(await sorted(sql.replace("$", `table(${source})`)));
    }

    if (seed !== 0) return;
    const truth = real.map(({ time }) => time);
    const timings = {
      "Device time": ({ dtm }) => dtm,
      "Collector time": ({ at }) => start + at,
      "Derived time": ({ time, transit }) => time + transit,
    };
    const manual = readFileSync(new URL("../docs/collector.md", import.meta.url), "utf8").replace(/ +/g, " ");
    const percent = (share) => `${(100 * share).toFixed(1)}%`;
    const lines = Object.entries(timings).map(([name, timeOf]) => {
      const misplaced = real.filter(
        (event) => Math.floor(timeOf(event) / (10 * MINUTE)) !== Math.floor(event.time / (10 * MINUTE)),
      );
      return `| ${name} | ${percent(misplaced.length / real.length)} | ${percent(errorOf(real.map(timeOf), truth))} | ${percent(errorOf(sent.map(timeOf), truth))} |`;
    });
    expect(manual, `${real.length} events:\n${lines.join("\n")}`).toContain(lines.join("\n"));
  }, 120_000);
}
