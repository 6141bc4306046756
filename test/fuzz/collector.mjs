// Trackers' requests, damaged at each level of their nesting. Every event must end in one of the two streams.
import assert from "node:assert/strict";
import { Anonymizer } from "../../src/collector/anonymizer.ts";
import { Collector } from "../../src/collector/collector.ts";
import { TARGETS } from "../../src/collector/parameters.ts";
import { databaseOf, openEngine } from "../../src/database/local.ts";
import { rowsOf } from "../support/server.mjs";
import { contextsOf, envelopeOf, eventId, TP2 } from "../support/tracking.mjs";
import { mutatedBytes, mutatedJson, ODD_VALUES } from "./mutator.mjs";

const USER = { schema: "iglu:com.acme/user/jsonschema/1-0-0", data: { id: 1, mail: "a@b.example", tags: [{ a: 1 }] } };
const OWN = JSON.stringify({
  schema: "iglu:com.snowplowanalytics.snowplow/unstruct_event/jsonschema/1-0-0",
  data: USER,
});
const PAGE = "https://me@shop.example:8080/a?utm_source=x+y&gclid=9&_sp=abc.1700000000000#top";
const AGENT = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) AppleWebKit/605.1.15 Version/17.4 Safari/604.1";
const RULES = [
  "user_ipaddress=truncate",
  "user_id=hash",
  "page_url=hash",
  "com.acme/user:mail=hash",
  "com.acme/user:tags.a=drop",
];
const REQUESTS = 20;

function requestOf(random) {
  const text = (given) =>
    random.chance(0.1) ? mutatedBytes(random, Buffer.from(given), [..."%&=?#:/@[]."]).toString() : given;
  const json = (given) => (random.chance(0.25) ? mutatedJson(random, given) : given);
  const nested = (plain, encoded, given) =>
    random.chance(0.5) ? { [plain]: json(given) } : { [encoded]: text(Buffer.from(json(given)).toString("base64url")) };
  const event = {
    e: random.pick(["pv", "ue", "se"]),
    eid: text(eventId(random.below(1e9))),
    ...Object.fromEntries(
      Object.entries({ dtm: "1000", stm: "2000", url: PAGE, refr: PAGE, res: "1x2", uid: "u" }).map(([name, value]) => [
        name,
        text(value),
      ]),
    ),
    ...nested("co", "cx", contextsOf(USER)),
    ...nested("ue_pr", "ue_px", OWN),
    ...(random.chance(0.3) && {
      [random.pick([...TARGETS.keys(), "__proto__"])]: random.pick([
        ...ODD_VALUES,
        "253402300799999",
        "-62167219200000",
      ]),
    }),
  };
  const usual = { ip: text(random.pick(["192.0.2.1", "2001:db8::1"])), ua: text(AGENT), nuid: text(eventId(1)) };
  const sent = random.chance(0.5)
    ? { path: "/i", query: text(String(new URLSearchParams(event))) }
    : { path: TP2, contentType: text("application/json"), body: text(json(envelopeOf([event]))) };
  return { version: 1, collectedAt: 1.7e12, usual, ...sent };
}

export function caseOf(random) {
  const requests = random.many(REQUESTS, () => requestOf(random));
  const anonymizer = random.chance(0.5) ? new Anonymizer(RULES, "secret") : undefined;
  return {
    input: `${REQUESTS} requests`,
    async check() {
      const { engine, close } = await openEngine({ threads: 1 });
      const db = databaseOf(engine, close);
      try {
        const collector = new Collector(engine, { version: "fuzz", paths: [], anonymizer });
        for (const request of requests) collector.add(request);
        await collector.written();
        const events = await rowsOf(db, "select contexts, unstruct_event, _tp_time from table(events)");
        const failed = await rowsOf(db, "select payload from table(failed_events)");
        assert.ok(events.length + failed.length >= REQUESTS, "an event has vanished");
        for (const [payload] of failed) collector.add(JSON.parse(payload), true);
        await collector.written();
      } finally {
        await db.close();
      }
    },
  };
}
