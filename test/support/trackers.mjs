// What the tests of Snowplow's own trackers share: a wrong clock, and a network that fails.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { expect, onTestFinished, vi } from "vitest";

export const YEARS_OFF_MS = -11 * 365 * 86_400_000;
export const OFFLINE_MS = 3 * 3_600_000;
export const CART = { schema: "iglu:com.acme/cart/jsonschema/1-0-0", data: { items: 2, note: "Café ☕" } };
export const STORED = `select event, _tp_time, derived_tstamp_rule as rule, dvce_clock_error_ms as error, network_userid, br_family,
  snowplow_context(contexts, 'cart') as context, snowplow_context(unstruct_event, 'cart') as own from table(events)`;

export async function listening(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/** A network that is `up`, `down`, or `lossy`: there a request arrives, and its answer does not. */
export async function networkTo(url) {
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
export function expectOnceAtTrueTime(rows, madeAt) {
  expect(rows.map(({ event, context, own, rule }) => [event, context ?? own, rule])).toEqual([
    ["page_view", CART.data, "dvce_tstamps"],
    ["unstruct", CART.data, "dvce_tstamps"],
  ]);
  for (const { _tp_time, error } of rows) {
    expect(Math.abs(Date.parse(_tp_time) - (madeAt - OFFLINE_MS))).toBeLessThan(60_000);
    expect(Math.abs(error - YEARS_OFF_MS - OFFLINE_MS)).toBeLessThan(60_000);
  }
}
