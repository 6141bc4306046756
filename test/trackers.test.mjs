// Snowplow's own Node tracker against the built server, with a wrong clock, an outage and a retry.
import { setTimeout as sleep } from "node:timers/promises";
import { buildPageView, buildSelfDescribingEvent, newTracker } from "@snowplow/node-tracker";
import { expect, onTestFinished, test, vi } from "vitest";
import { newFolder, serve } from "./support/server.mjs";
import { CART, expectOnceAtTrueTime, networkTo, OFFLINE_MS, STORED, YEARS_OFF_MS } from "./support/trackers.mjs";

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
