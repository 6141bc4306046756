// Seeded events of an auction site, with the proportions, skew and sizes of Nexmark (github.com/nexmark/nexmark).
// There are 10,000 events a second, and one in ten is written up to 3 s after its time.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { openLines, seeded, writeLines } from "./generate.mjs";

// Ten seconds before the hour, so that even a small input has two hours for q14 to tell apart.
const START = Date.UTC(2026, 2, 1, 7, 59, 50);
const EVENTS_PER_MS = 10;
const MAX_LAG_MS = 3000;
const ROUND = ["person", ...Array(3).fill("auction"), ...Array(46).fill("bid")];
const FIRST_ID = 1000;
const SIDE_ROWS = 10_000;

const FIRST_NAMES = ["Ada", "Bruno", "Chiara", "Dmitri", "Esther", "Farid", "Greta", "Hiro", "Ines", "Jonas", "Kofi"];
const LAST_NAMES = ["Abara", "Berg", "Castillo", "Duval", "Eriksen", "Fontaine", "Gupta", "Haddad", "Ito"];
const CITIES = ["Tucson", "Fresno", "Oakland", "Nampa", "Eugene", "Salem", "Tacoma", "Spokane", "Casper", "Laramie"];
const STATES = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const HOT_CHANNELS = ["Apple", "Google", "Facebook", "Baidu"];

const typed = (type, names) => Object.fromEntries(names.split(" ").map((name) => [name, type]));
const COLUMNS = {
  person: { id: "bigint", ...typed("varchar", "name emailAddress creditCard city state extra"), dateTime: "timestamp" },
  auction: {
    ...typed("bigint", "id initialBid reserve seller category"),
    ...typed("varchar", "itemName description extra"),
    ...typed("timestamp", "dateTime expires"),
  },
  bid: { ...typed("bigint", "auction bidder price"), ...typed("varchar", "channel url extra"), dateTime: "timestamp" },
};

/** For each kind of event, a function from its time, as text and as a number, to its line. */
function lineMakers(random) {
  const below = (limit) => Math.floor(random() * limit);
  const pick = (choices) => choices[below(choices.length)];
  // Cutting text from one pool is many times faster than drawing each letter.
  const pool = Buffer.from(Array.from({ length: 2 ** 20 }, () => 97 + below(26))).toString("latin1");
  const letters = (length) => {
    const from = below(pool.length - length);
    return pool.slice(from, from + length);
  };
  const word = (longest) => letters(3 + below(longest - 2));
  // The means bring a person's values to about 200 bytes, an auction's to 500, and a bid's numbers and `extra` to 100.
  const extra = (mean) => letters(Math.round(mean * (0.8 + 0.4 * random())));
  const price = () => Math.round(10 ** (2 + 6 * random()));
  const url = () => `https://www.example.com/${word(5)}/${word(5)}/${word(5)}/item.htm?query=1`;
  const hotChannels = HOT_CHANNELS.map((name) => `"channel":"${name}","url":"${url()}"`);
  const channels = Array.from({ length: 10_000 }, (_, i) => {
    const parameter = random() < 0.9 ? `&channel_id=${below(2 ** 31)}` : "";
    return `"channel":"channel-${i}","url":"${url()}${parameter}"`;
  });

  let [people, auctions] = [0, 0];
  // One id in each hundred is hot until the next hundred begins.
  const hot = (count) => FIRST_ID + 100 * Math.floor((count - 1) / 100);
  // One of the latest ids, or of the ten to come.
  const recent = (count, span) => FIRST_ID + count + 9 - below(Math.min(count, span) + 10);

  return {
    person: (time) =>
      `{"id":${FIRST_ID + people++},"name":"${pick(FIRST_NAMES)} ${pick(LAST_NAMES)}",` +
      `"emailAddress":"${word(7)}@${word(5)}.example","creditCard":"${[0, 1, 2, 3].map(() => 1000 + below(9000)).join(" ")}",` +
      `"city":"${pick(CITIES)}","state":"${pick(STATES)}","dateTime":"${time}","extra":"${extra(135)}"}`,
    auction(time, timeMs) {
      const initialBid = price();
      // An auction lasts, on average, until a hundred more have opened.
      const expires = new Date(timeMs + 1 + below(333)).toISOString();
      return (
        `{"id":${FIRST_ID + auctions++},"itemName":"${word(20)}","description":"${word(100)}",` +
        `"initialBid":${initialBid},"reserve":${initialBid + price()},"dateTime":"${time}","expires":"${expires}",` +
        `"seller":${random() < 0.75 ? hot(people) : recent(people, 1000)},"category":${10 + below(5)},"extra":"${extra(390)}"}`
      );
    },
    bid: (time) =>
      `{"auction":${random() < 0.5 ? hot(auctions) : recent(auctions, 100)},` +
      `"bidder":${random() < 0.75 ? hot(people) + 1 : recent(people, 1000)},"price":${price()},` +
      `${pick(random() < 0.5 ? hotChannels : channels)},"dateTime":"${time}","extra":"${extra(68)}"}`,
  };
}

function writeEvents(pathOf, count) {
  const random = seeded(3);
  const lineOf = lineMakers(random);
  const files = Object.fromEntries(Object.keys(COLUMNS).map((kind) => [kind, openLines(pathOf(kind))]));
  // The lines that are held back, in a ring by the millisecond that releases them.
  const held = Array.from({ length: MAX_LAG_MS }, () => []);
  for (let ms = 0, event = 0; ms < count / EVENTS_PER_MS + MAX_LAG_MS; ms++) {
    for (const [kind, line] of held[ms % MAX_LAG_MS].splice(0)) files[kind].write(line);
    const time = new Date(START + ms).toISOString();
    for (; event < Math.min(count, (ms + 1) * EVENTS_PER_MS); event++) {
      const kind = ROUND[event % ROUND.length];
      const line = lineOf[kind](time, START + ms);
      if (random() < 0.1) held[(ms + Math.floor(random() * MAX_LAG_MS)) % MAX_LAG_MS].push([kind, line]);
      else files[kind].write(line);
    }
  }
  for (const file of Object.values(files)) file.close();
}

/** The inputs `person`, `auction`, `bid` and `side`. Files that are there already are kept. */
export function nexmarkInputs(data, count) {
  const pathOf = (kind) => join(data, `nexmark-${kind}-${count}.ndjson`);
  if (!Object.keys(COLUMNS).map(pathOf).every(existsSync)) writeEvents(pathOf, count);
  const side = writeLines(join(data, "nexmark-side.ndjson"), SIDE_ROWS, (i) => `{"key":${i},"value":"label-${i}"}`);
  const streams = Object.entries(COLUMNS).map(([kind, columns]) => [
    kind,
    { path: pathOf(kind), columns, time: "dateTime", delaySeconds: 4 },
  ]);
  return { ...Object.fromEntries(streams), side: { path: side, columns: { key: "bigint", value: "varchar" } } };
}
