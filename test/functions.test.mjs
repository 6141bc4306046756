import { expect, test } from "vitest";
import { signatureOf } from "../src/functions/definition.ts";
import { AGGREGATES, MANUAL } from "../src/functions/registry.ts";
import { ndjson, runOn } from "./support/run.mjs";

/** The rows that the aggregates' examples run on. */
const ROWS = [
  { x: 3, name: "b" },
  { x: 1, name: "a" },
  { x: null, name: "c" },
  { x: 8, name: "a" },
  { x: 3, name: null },
];

const examples = Object.values(MANUAL).flatMap((entries) =>
  entries.flatMap((entry) => entry.examples.map(([sql, json]) => ({ sql, json, entry }))),
);

test.each(examples)("$sql", async ({ sql, json, entry }) => {
  const query = `select ${sql} as v ${AGGREGATES.includes(entry) ? "from r" : ""}`;
  const mode = AGGREGATES.includes(entry) ? { threads: [1, 1], batchBytes: 1 } : {};
  const { lines } = await runOn(
    "r.ndjson",
    ndjson(ROWS),
    query,
    { set: [`dialect=${entry.dialect ?? "timeplus"}`] },
    mode,
  );
  expect(lines).toEqual([`{"v":${json}}`]);
});

function manualRow({ names: [name, ...others], params, dialect, summary, examples }) {
  const cells = [
    `\`${signatureOf(name, params)}\`${others.map((other) => `, \`${other}\``).join("")}`,
    `${dialect ? `In ${dialect === "asa" ? "ASA" : "Timeplus"}'s spelling. ` : ""}${summary}`,
    examples.map(([sql, json]) => `\`${sql}\` → \`${json}\``).join("<br>"),
  ];
  return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
}

test("docs/functions.md is the registry's manual; `npx vitest run -u` rewrites it", async () => {
  const sections = Object.entries(MANUAL).map(
    ([title, entries]) =>
      `## ${title}\n\n| Function | Meaning | Example |\n|---|---|---|\n${entries.map(manualRow).join("\n")}\n`,
  );
  const introduction = `# Functions

This page is generated from \`src/functions/\`, and every example runs as a test.

Names match in any letter case. A NULL argument gives NULL unless the entry says otherwise. Arguments convert to the
type that the function needs, and a row whose value cannot is rejected. A \`zone\` that is left out is the time's own,
or else the setting \`timezone\`.

Aggregates skip NULLs. Each takes \`FILTER (WHERE condition)\`, or the suffix \`_if\` with the condition as its last
argument. Their examples run on these rows of \`(x, name)\`: ${ROWS.map(({ x, name }) => `\`(${x}, ${name ? `'${name}'` : name})\``).join(", ")}.
`;
  await expect([introduction, ...sections].join("\n")).toMatchFileSnapshot("../docs/functions.md");
});
