// The collector under load. The generator writes ready-made requests to plain sockets, to leave the cores to the server.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { firstValue, inParallel, secondsOf, withServer } from "./serving.mjs";

const AGENTS = Array.from(
  { length: 200 },
  (_, i) =>
    `Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/${120 + (i % 20)}.0.${i}.0 Safari/537.36`,
);
const uuidOf = (number) => `${number.toString(16).padStart(8, "0")}-7c1e-4b6a-9d3f-2e8a5b7c9d01`;
const SNOWPLOW = "iglu:com.snowplowanalytics.snowplow";

/** A page view with the fields and the context that the browser tracker sends. */
const eventOf = (number, visitor, now) => ({
  e: "pv",
  eid: uuidOf(number),
  p: "web",
  tv: "js-4.8.0",
  tna: "sp",
  aid: "shop",
  url: `https://shop.example/products/${number % 5000}${number % 5 === 0 ? "?utm_source=mail&utm_medium=email" : ""}`,
  page: `Product ${number % 5000}`,
  refr: "https://www.example.com/search",
  lang: "en-GB",
  cs: "UTF-8",
  cookie: "1",
  res: "1920x1080",
  vp: "1903x969",
  ds: "1903x4211",
  cd: "24",
  tz: "Europe/London",
  duid: uuidOf(visitor),
  sid: uuidOf(visitor + 1),
  vid: "3",
  dtm: String(now - 1 - (number % 900)),
  stm: String(now),
  co: JSON.stringify({
    schema: `${SNOWPLOW}/contexts/jsonschema/1-0-0`,
    data: [{ schema: `${SNOWPLOW}/web_page/jsonschema/1-0-0`, data: { id: uuidOf(number) } }],
  }),
});

function requestsOf(count, size) {
  const now = Date.now();
  return Array.from({ length: count }, (_, i) => {
    const data = Array.from({ length: size }, (_, j) => eventOf(i * size + j, i % 10_000, now));
    const body = JSON.stringify({ schema: `${SNOWPLOW}/payload_data/jsonschema/1-0-4`, data });
    const headers = [
      "Host: shop.example",
      "Origin: https://shop.example",
      "Content-Type: application/json; charset=UTF-8",
      `User-Agent: ${AGENTS[i % 200]}`,
      `Cookie: sp=${uuidOf(i % 10_000)}`,
      `Content-Length: ${body.length}`,
    ];
    return Buffer.from(`POST /com.snowplowanalytics.snowplow/tp2 HTTP/1.1\r\n${headers.join("\r\n")}\r\n\r\n${body}`);
  });
}

/** Sends a request on a free connection, or on the next to come free. */
async function senderTo(url, connections) {
  const [free, waiting] = [[], []];
  for (let i = 0; i < connections; i++) {
    const socket = connect({ port: new URL(url).port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
    await once(socket, "connect");
    let answered;
    const send = (request, resolve) => {
      answered = resolve;
      socket.write(request);
    };
    socket.unref().on("data", (answer) => {
      assert.equal(answer.toString("latin1", 9, 12), "200");
      answered();
      waiting.length > 0 ? send(...waiting.shift()) : free.push(send);
    });
    free.push(send);
  }
  return (request) =>
    new Promise((resolve) => (free.length > 0 ? free.pop()(request, resolve) : waiting.push([request, resolve])));
}

async function checkStored(db, count) {
  assert.equal(
    await firstValue(
      db,
      "select count(distinct event_id) from table(events) where br_family = 'Chrome' and page_urlport = 443",
    ),
    count,
  );
  assert.equal(await firstValue(db, "select count() from table(events)"), count);
}

export const COLLECTOR_CASES = {
  "collector, batches of 50": (folder) =>
    withServer(folder, async ({ db, url }) => {
      const [requests, send] = [requestsOf(20_000, 50), await senderTo(url, 32)];
      const seconds = await secondsOf(() => inParallel(32, requests, send));
      await checkStored(db, 1e6);
      return `${Math.round(1e6 / seconds)} events/s`;
    }),

  "collector, single events": (folder) =>
    withServer(folder, async ({ db, url }) => {
      const [rate, warmUp, paced, flat] = [8000, 40_000, 120_000, 100_000];
      const [requests, send] = [requestsOf(warmUp + paced + flat, 1), await senderTo(url, 256)];
      await inParallel(64, requests.splice(0, warmUp), send);
      // A delay counts from when its request was due, so a slow answer cannot hide by holding others back.
      const [begun, delays, sent] = [performance.now(), [], []];
      while (sent.length < paced) {
        for (
          let due = begun + (1000 * sent.length) / rate;
          due <= performance.now() && sent.length < paced;
          due += 1000 / rate
        ) {
          const from = due;
          sent.push(send(requests[sent.length]).then(() => delays.push(performance.now() - from)));
        }
        await new Promise((resolve) => setTimeout(resolve, 1));
      }
      await Promise.all(sent);
      const sorted = Float64Array.from(delays).sort();
      const at = (share) => sorted[Math.floor(share * paced)].toFixed(1);
      const seconds = await secondsOf(() => inParallel(64, requests.slice(paced), send));
      await checkStored(db, warmUp + paced + flat);
      return `p50 ${at(0.5)} ms, p99 ${at(0.99)} ms at ${rate} requests/s; at most ${Math.round(flat / seconds)} requests/s`;
    }),
};
