// Snowplow's own trackers against the built server, with a wrong clock, an outage and a retry.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { buildPageView, buildSelfDescribingEvent, newTracker } from "@snowplow/node-tracker";
import { chromium } from "playwright-core";
import { build } from "rolldown";
import { expect, onTestFinished, test, vi } from "vitest";
import { newFolder, serve } from "./support/server.mjs";

const YEARS_OFF_MS = -11 * 365 * 86_400_000;
const OFFLINE_MS = 3 * 3_600_000;
const CART = { schema: "iglu:com.acme/cart/jsonschema/1-0-0", data: { items: 2, note: "Café ☕" } };
const STORED = `select event, _tp_time, derived_tstamp_rule as rule, dvce_clock_error_ms as error, network_userid, br_family,
  snowplow_context(contexts, 'cart') as context, snowplow_context(unstruct_event, 'cart') as own from table(events)`;

async function listening(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/** A network that is `up`, `down`, or `lossy`: there a request arrives, and its answer does not. */
async function networkTo(url) {
  const network = { state: "up", carried: { up: 0, down: 0, lossy: 0 } };
  network.port = await listening((incoming, outgoing) => {
    const state = incoming.method === "OPTIONS" ? "up" : network.state;
    const end = (answer) => {
      if (incoming.method !== "OPTIONS") network.carried[state]++;
      if (state === "up") answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
      else outgoing.destroy();
    };
    if (state === "down") end();
    else incoming.pipe(request(url + incoming.url, { method: incoming.method, headers: incoming.headers }, end));
  });
  network.during = async (state, act) => {
    const before = network.carried[state];
    network.state = state;
    await act();
    await vi.waitFor(() => expect(network.carried[state]).toBeGreaterThan(before), 10_000);
  };
  return network;
}

/** The device's clock has gone on by the time offline, and the real one has not. */
function expectOnceAtTrueTime(rows, madeAt) {
  expect(rows.map(({ event, context, own, rule }) => [event, context ?? own, rule])).toEqual([
    ["page_view", CART.data, "dvce_tstamps"],
    ["unstruct", CART.data, "dvce_tstamps"],
  ]);
  for (const { _tp_time, error } of rows) {
    expect(Math.abs(Date.parse(_tp_time) - (madeAt - OFFLINE_MS))).toBeLessThan(60_000);
    expect(Math.abs(error - YEARS_OFF_MS - OFFLINE_MS)).toBeLessThan(60_000);
  }
}

test.each(["post", "get"])("the Node tracker, by %s", async (eventMethod) => {
  const { url, rows } = await serve(newFolder());
  const network = await networkTo(url);
  const madeAt = Date.now();
  vi.useFakeTimers({ toFake: ["Date"], now: madeAt + YEARS_OFF_MS });
  onTestFinished(() => vi.useRealTimers());
  const tracker = newTracker(
    { namespace: "n", appId: "shop" },
    { endpoint: "127.0.0.1", protocol: "http", port: network.port, eventMethod },
  );
  tracker.track(buildPageView({ pageUrl: "https://shop.example/" }), [CART]);
  tracker.track(buildSelfDescribingEvent({ event: CART }));
  await network.during("down", () => sleep(10).then(tracker.flush));
  vi.setSystemTime(Date.now() + OFFLINE_MS);
  await network.during("lossy", tracker.flush);
  await network.during("up", tracker.flush);
  expectOnceAtTrueTime(await rows(STORED), madeAt);
  tracker.track(buildPageView({ pageUrl: "https://shop.example/" }), [], { type: "ttm", value: 1_500_000_000_123 });
  await network.during("up", () => sleep(10).then(tracker.flush));
  expect((await rows(STORED))[2]).toMatchObject({ _tp_time: "2017-07-14T02:40:00.123Z", rule: "true_tstamp" });
});

test("the browser tracker in Chromium, from another origin", async () => {
  const folder = newFolder();
  const { url, rows } = await serve(folder);
  const network = await networkTo(url);
  const { output } = await build({
    input: "@snowplow/browser-tracker",
    write: false,
    output: { format: "iife", name: "snowplow" },
  });
  const port = await listening((_, page) =>
    page.setHeader("content-type", "text/html; charset=utf-8").end("<title>Shop</title>"),
  );
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launchPersistentContext(join(folder, "profile"), { executablePath });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const madeAt = Date.now();
  await page.clock.setSystemTime(madeAt + YEARS_OFF_MS);
  const open = async () => {
    await page.goto(`http://localhost:${port}/`);
    await page.addScriptTag({ content: output[0].code });
    await page.evaluate(
      (collector) => void snowplow.newTracker("n", collector, { appId: "shop" }),
      `http://localhost:${network.port}`,
    );
  };
  const flushUntil = (state) =>
    network.during(state, () => sleep(300).then(() => page.evaluate(() => snowplow.flushBuffer())));
  await open();
  await network.during("down", () =>
    page.evaluate((cart) => {
      snowplow.trackPageView({ context: [cart] });
      snowplow.trackSelfDescribingEvent({ event: cart });
    }, CART),
  );
  await sleep(300);
  // The events wait in the page's storage.
  await open();
  await page.clock.setSystemTime(Date.now() + YEARS_OFF_MS + OFFLINE_MS);
  await flushUntil("lossy");
  await flushUntil("up");
  expectOnceAtTrueTime(await rows(STORED), madeAt);
  for (let view = 0; view < 2; view++)
    await network.during("up", () => sleep(300).then(() => page.evaluate(() => snowplow.trackPageView())));
  const [first, second] = (await rows(STORED)).slice(2);
  expect(second).toMatchObject({ network_userid: first.network_userid, br_family: expect.stringMatching(/Chrom/) });
  expect((await browser.cookies()).find(({ name }) => name === "sp").value).toBe(first.network_userid);
}, 60_000);
