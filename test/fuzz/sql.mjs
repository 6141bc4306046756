// The SQL cases and the manual's examples, with tokens changed, through the parser and planner and on to their rows.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { AGGREGATES, MANUAL } from "../../src/functions/registry.ts";
import { open } from "../../src/index.ts";
import { casesIn } from "../support/cases.mjs";
import { inputsOf, run } from "../support/run.mjs";
import { mutated } from "./mutator.mjs";
import { unlessRefused } from "./oracle.mjs";

const casesOf = (folder) => readdirSync(folder).flatMap((name) => casesIn(readFileSync(join(folder, name), "utf8")));

function onFiles({ files, sql, set, time }) {
  let input;
  return {
    sql: sql.join("\n"),
    run(text) {
      input ??= inputsOf(files);
      return run(text, { input, set, eventTime: time });
    },
  };
}

/** Hundreds of live queries on a random stream are slow by right. */
const MOST_STEPS = 30;

async function runOnStreams(text) {
  const db = await open({ threads: 1, clock: "manual" });
  try {
    for (const step of text.split(";", MOST_STEPS)) {
      if (/^\s*advance/.test(step)) await db.advance(6000);
      else await unlessRefused(db.query(step).then((query) => query.isLive || query.toArray()));
      await db.idle();
    }
  } finally {
    await db.close();
  }
}

const onStreams = ({ before, sql, steps }) =>
  ["", "create materialized view m as "].map((start) => ({
    sql: [before.join("\n"), start + sql.join("\n"), ...steps].join(";"),
    run: runOnStreams,
  }));

const files = { "r.ndjson": '{"x":3,"name":"b"}\n{"x":null}\n{"x":-0.5,"name":[1]}\n' };
const examples = Object.values(MANUAL)
  .flat()
  .flatMap((entry) =>
    entry.examples.map(([sql]) => ({
      files,
      sql: [`select ${sql} from r`],
      set: [`dialect=${entry.dialect ?? "timeplus"}`],
    })),
  );
const GROUPS = [casesOf("test/sql").map(onFiles), casesOf("test/live").flatMap(onStreams), examples.map(onFiles)];

const tokensOf = (sql) => sql.replace(/--.*/g, "").match(/'[^']*'|"[^"]*"|\d[\w.]*|\w+|[<>=!|:-]+|\S/gu) ?? [];
const ODD = `0 -1 0.5 1e308 2147483648 9223372036854775807 0s 1us 9999999d null true '' '%' '\\\\' [] () * x name __proto__ constructor`;
const VOCABULARY = [...new Set(GROUPS.flat().flatMap(({ sql }) => tokensOf(sql)))];

export function caseOf(random) {
  const { sql, run } = random.pick(random.pick(GROUPS));
  const other = tokensOf(random.pick(random.pick(GROUPS)).sql);
  const at = random.below(other.length);
  const odd = random.pick(ODD.split(" "));
  let tokens = tokensOf(sql);
  // Most changes end in the parser. One that swaps like for like gets further.
  if (random.chance(0.6)) {
    const place = random.pick([...tokens.keys()].filter((i) => /^[\w']/.test(tokens[i])));
    const isCall = tokens[place + 1] === "(";
    tokens[place] = isCall
      ? random.pick(random.chance(0.3) ? AGGREGATES : Object.values(MANUAL).flat()).name
      : random.pick([odd, odd, random.pick(tokens), random.pick(VOCABULARY)]);
  } else
    tokens = mutated(random, tokens, [[odd], [random.pick(VOCABULARY)], other.slice(at, at + 1 + random.below(8))]);
  const input = tokens.join(" ");
  return { input, check: () => unlessRefused(run(input)) };
}
