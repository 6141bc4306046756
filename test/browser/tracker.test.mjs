// Snowplow's own browser tracker against the built server, with a wrong clock, an outage and a retry.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { build } from "rolldown";
import { expect, onTestFinished, test } from "vitest";
import { chromiumPath } from "../support/chromium.mjs";
import { newFolder, serve } from "../support/server.mjs";
import {
  CART,
  expectOnceAtTrueTime,
  listening,
  networkTo,
  OFFLINE_MS,
  STORED,
  YEARS_OFF_MS,
} from "../support/trackers.mjs";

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
  const browser = await chromium.launchPersistentContext(join(folder, "profile"), { executablePath: chromiumPath() });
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
