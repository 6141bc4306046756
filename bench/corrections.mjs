// What late rows cost a view: the same rows in order, and with one in a hundred up to a day late.
import assert from "node:assert/strict";
import { join } from "node:path";
import { BATCH_ROWS, firstValue, secondsOf, withServer } from "./serving.mjs";

const [DAY, DEVICES, ROWS, RUNS] = [86_400_000, 1000, 3e6, 3];
const START = Date.UTC(2026, 0, 1);
const STREAM = "create stream r (ts datetime64(3), device string, reading float64) settings event_time_column = 'ts'";
const WINDOWS = { tumble: "tumble($, 1m)", hop: "hop($, 1m, 5m)", session: "session($, 30s)" };

const queryOf = (window) =>
  `select window_start, device, count() as n, avg(reading) as mean from ${window} group by window_start, device`;
const lineOf = (time, device, i) => `{"ts":${Math.floor(time)},"device":"d${device}","reading":${i % 100}}`;
const mixed = (i) => Math.imul(Math.imul(i, 0x9e3779b1) ^ (Math.imul(i, 0x9e3779b1) >>> 15), 0x85ebca6b) >>> 8;
const bodiesOf = (count, line) =>
  Array.from({ length: count / BATCH_ROWS }, (_, body) =>
    Buffer.from(Array.from({ length: BATCH_ROWS }, (_, i) => line(body * BATCH_ROWS + i)).join("\n")),
  );

/** A row for each device and minute, so that every late row meets a state on the disk. */
const HISTORY = () => bodiesOf(1440 * DEVICES, (i) => lineOf(START + (i * 60_000) / DEVICES, i % DEVICES, i));

async function measure(folder, window, lateShare) {
  const query = queryOf(window);
  const isLate = (i) => mixed(i + ROWS) / 2 ** 24 < lateShare;
  const bodies = bodiesOf(ROWS, (i) =>
    lineOf(START + DAY + i - (isLate(i) ? (DAY * mixed(i + 2 * ROWS)) / 2 ** 24 : 0), mixed(i) % DEVICES, i),
  );
  await withServer(folder, async ({ db, post }) => {
    await db.exec(`${STREAM}; create materialized view v as ${query.replace("$", "r")}`);
    for (const body of HISTORY()) await post(body);
    await db.idle();
    await db.exec("pause materialized view v");
  });
  // After a restart, no closed window is in memory.
  return withServer(folder, async ({ db, post }) => {
    const send = async (some) => {
      for (const body of some) await post(body);
      await db.idle();
    };
    // The first half waits on the disk, so that the view alone is timed.
    await send(bodies.splice(0, bodies.length / 2));
    const alone = await secondsOf(() => db.exec("resume materialized view v").then(() => db.idle()));
    const live = await secondsOf(() => send(bodies));
    const corrections = await db.query("select device from v where device = 'probe'");
    const delay = await secondsOf(() =>
      post(lineOf(START + 1000, 0, 0).replace("d0", "probe")).then(() => corrections.next()),
    );
    await corrections.close();
    const digest =
      "count() || ' ' || sum(n) || ' ' || sum(n * epoch(window_start)::int64 % 1009) || ' ' || round(sum(mean))";
    const batch = `select ${digest} from (${query.replace("$", "table(r)")}) settings memory_limit = '4GB'`;
    assert.equal(
      await firstValue(db, `select ${digest} from table(v) settings include_open_windows = true`),
      await firstValue(db, batch),
    );
    return { alone, live, delay };
  });
}

export const CORRECTION_CASES = Object.fromEntries(
  Object.entries(WINDOWS).map(([name, window]) => [
    `corrections, ${name}`,
    async (folder) => {
      const [ordered, late] = [[], []];
      for (let run = 0; run < RUNS; run++) {
        ordered.push(await measure(join(folder, `ordered${run}`), window, 0));
        late.push(await measure(join(folder, `late${run}`), window, 0.01));
      }
      const figures = ["live", "alone"].map((how) => {
        const [before, after] = [ordered, late].map((runs) =>
          Math.round(ROWS / 2 / Math.min(...runs.map((run) => run[how]))),
        );
        return `${how} ${before} rows/s in order, ${after} with 1% late (${Math.round((100 * after) / before)}%)`;
      });
      return `${figures.join("; ")}; a correction shows in ${Math.round(1000 * Math.max(...late.map(({ delay }) => delay)))} ms`;
    },
  ]),
);
