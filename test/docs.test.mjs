// The snippets of the README and the manual.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { open } from "../dist/library/index.js";
import { parseScript } from "../src/sql/script-parser.ts";
import { tidemark } from "./support/cli.mjs";
import { linkedProject, outputOf, ROOT } from "./support/consumer.mjs";

const PAGES = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

const blocksOf = (page, language) =>
  [...readFileSync(join(ROOT, page), "utf8").matchAll(/^```(\w*)\n(.*?)^```/gms)]
    .filter(([, own]) => own === language)
    .map(([, , code]) => code);

/** The streams that snippets read without making them. */
const INPUTS = {
  belts: "belt string, at datetime, rpm float64, amps float64",
  bids: "auction int64, price float64",
  events: "page_urlpath string",
  orders: "id int64",
  payments: "order_id int64, amount float64",
  readings: "device string, reading float64, taken datetime",
};

test.each(PAGES.flatMap((page) => blocksOf(page, "sql").map((sql, i) => [page, i + 1, sql])))(
  "%s: SQL block %i",
  async (page, _place, sql) => {
    // These would connect to whatever is on the ports that they name.
    if (/create external/i.test(sql)) return void parseScript(sql);
    if (page === "docs/sql.md") {
      const args = ["run", "-e", `${sql} select wh from meters`, "-i", "meters=-"];
      return expect((await tidemark(ROOT, args, { stdin: '{"kwh":2,"taken":1}' })).stdout).toBe('{"wh":2000}\n');
    }
    const db = await open();
    onTestFinished(() => db.close());
    for (const [name, columns] of Object.entries(INPUTS))
      if (!sql.includes(`create stream ${name} `)) await db.exec(`create stream ${name} (${columns})`);
    await db.query(sql);
    await db.idle();
  },
);

test("the README's runs give rows", async () => {
  const commands = [
    ...blocksOf("README.md", "sh")
      .join("")
      .replaceAll("\\\n", "")
      .matchAll(/(?:tidemark|main\.cjs) (run .*)/g),
  ];
  expect(commands).not.toEqual([]);
  for (const [, command] of commands) {
    const args = command.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', ""));
    const { status, stdout, stderr } = await tidemark(ROOT, args);
    expect([status, stdout], stderr).toEqual([0, expect.stringContaining("2026-03-02T")]);
  }
});

test("the library's snippets print what they should", async () => {
  const outputs = [];
  for (const code of blocksOf("docs/library.md", "js"))
    outputs.push(await outputOf(linkedProject(), process.execPath, "--input-type=module", "-e", code));
  expect(outputs).toEqual(["{ id: 'a', v: 1 }\n", "[ { total: 3 } ]\n"]);
});
