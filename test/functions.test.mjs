import { RE2JS } from "re2js";
import { expect, test } from "vitest";
import { parseJson } from "../src/data/cells.ts";
import { signatureOf } from "../src/functions/definition.ts";
import { child, lookUp } from "../src/functions/json-lookup.ts";
import { nativeRegex } from "../src/functions/native-regex.ts";
import { Regex } from "../src/functions/regex.ts";
import { AGGREGATES, MANUAL } from "../src/functions/registry.ts";
import { randomOf, seeds } from "./support/random.mjs";
import { ndjson, rowsOf, runOn } from "./support/run.mjs";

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

test.each([
  ["range(x * 10000001)", "more than 10000000 elements"],
  ["range(0, 5, x - 1)", "step of a range"],
  ["array_resize([x], 10000001)", "more than 10000000 elements"],
  ["array_map(i -> range(100000), range(x * 101))", "more than 10000000 elements"],
  ["array_fold((all, i) -> [all], range(1000), x)", "nested more than"],
  ["space(x * 100000000)", "longer than"],
  ["array_sum([18446744073709551615, x])", "does not fit in 64 bits"],
  ["array_zip([x], [1, 2])", "differ in length"],
  ["map_cast(null, x)", "key is NULL"],
  ["unhex(concat('z', x))", "is not hex"],
  ["parse_datetime(concat('2026-02-3', x), '%F')", "cannot read"],
  ["grok('a', concat('%{INT', x, '}'))", "no pattern INT1"],
  ["regexmatch('a', concat('(?=a)', x))", "linear time"],
])("%s rejects the row", async (sql, reason) => {
  const { lines, rejected } = await runOn("r.ndjson", ndjson([{ x: 1 }]), `select ${sql} from r`);
  expect(lines).toEqual([]);
  expect(JSON.stringify(rejected)).toContain(reason);
});

test.each(seeds(2))("aggregates give one answer however the rows are split, seed %i", async (seed) => {
  const { many, below, chance } = randomOf(seed);
  const rows = many(600, (i) => ({
    i,
    g: below(3),
    x: chance(0.1) ? null : below(20) - 5,
    t: 1e9 + below(400) * 86400,
  }));
  const sql = `select g, max_k(x, 4, i) as greatest, min_k(x, 3), top_k(x, 3), top_k_weighted(x, i, 3), group_array(i, 5),
      group_array_last(i, 5), group_array_sorted(x, 9), TopOne(i) over (order by x desc), moving_sum(x), histogram(x, 4),
      lttb(t, x, 9), avg_time_weighted(x, t), median_time_weighted(x, t), xirr(x, t), round(corr(x, i), 9)
    from r group by g order by g`;
  const whole = await runOn("r.ndjson", ndjson(rows), sql);
  const split = await runOn("r.ndjson", ndjson(rows), sql, {}, { threads: [2, 1, 2], batchBytes: 500 });
  expect(split.lines).toEqual(whole.lines);
  const sorted = rows.filter(({ g, x }) => g === 0 && x !== null).sort((a, b) => b.x - a.x);
  expect(rowsOf(whole)[0].greatest).toEqual(sorted.slice(0, 4).map(({ x, i }) => [x, i]));
});

const ATOMS =
  String.raw`a b A k é 😀 - . \. \d \w \W \s \S \n [ab] [^a] [a-c\s] [\w-] [^\-\]] [\s-a] ^ $ \b \B { ]`.split(" ");
const QUANTIFIERS = ["", "", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{2,}", "{1,3}?"];

test.each(seeds(5))("V8 finds what re2js finds, seed %i", (seed) => {
  const { many, below, pick, chance } = randomOf(seed);
  const piece = (depth) =>
    depth > 0 && chance(0.3)
      ? `${pick(["(", "(?:"])}${many(1 + below(2), () => pieces(depth - 1)).join("|")})${pick(["", "", "?", "*"])}`
      : pick(ATOMS) + pick(QUANTIFIERS);
  const pieces = (depth) => many(below(4), () => piece(depth)).join("");
  for (const pattern of many(1000, () => pick(["", "", "(?i)"]) + pieces(2)).filter(nativeRegex)) {
    const [regex, oracle] = [new Regex(pattern), RE2JS.compile(pattern, RE2JS.DOTALL)];
    for (const text of many(10, () => many(below(8), () => pick([..."aaabAB1 -.\n\v\u212aéÉ😀"])).join(""))) {
      const [found, expected] = [[], []];
      regex.forEach(text, (match) => found.push([match.index, ...match]));
      for (const matcher = oracle.matcher(text); matcher.find(); )
        expected.push([matcher.start(), ...many(regex.groupCount + 1, (group) => matcher.group(group) ?? undefined)]);
      expect(found, JSON.stringify({ pattern, text })).toEqual(expected);
    }
  }
});

test.each(["(a+)+$", "(a|aa)*b", "a*a*a*a*a*a*b", "^.*.*.*.*b", `${"a?".repeat(30)}a{30}b`, "\\w+b"])(
  "%s does not backtrack without bound",
  (pattern) => {
    const longest = nativeRegex(pattern)?.longestText ?? 0;
    for (const length of [longest, 200_000])
      expect(new Regex(pattern).test(`${"a".repeat(length)}!`.slice(1))).toBe(false);
  },
);

test.each(seeds(3))("a path into JSON text finds what it finds in the parsed value, seed %i", (seed) => {
  const { many, below, pick, chance } = randomOf(seed);
  const keys = ["a", "A", "", 'q"', "é\n"];
  const value = (depth) => {
    if (depth === 0 || chance(0.2)) return pick([null, true, 7, -1.5, "x", "\t😀", "]}"]);
    const parts = many(below(5), () => [pick(keys), value(depth - 1)]);
    return chance(0.5) ? Object.fromEntries(parts) : parts.map(([, part]) => part);
  };
  for (const whole of many(500, () => JSON.stringify(value(3), null, below(2)))) {
    const text = chance(0.1) ? whole.slice(0, below(whole.length)) : whole;
    for (const path of many(10, () => many(below(3), () => pick([...keys, 0, 1, 2, -1]))))
      expect(lookUp(text, path), JSON.stringify({ text, path })).toEqual(path.reduce(child, parseJson(text)));
  }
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

Aggregates skip NULLs, and so do functions that sum up an array. Each aggregate takes
\`FILTER (WHERE condition)\`, or the suffix \`_if\` with the condition as its last
argument. Their examples run on these rows of \`(x, name)\`: ${ROWS.map(({ x, name }) => `\`(${x}, ${name ? `'${name}'` : name})\``).join(", ")}.
`;
  await expect([introduction, ...sections].join("\n")).toMatchFileSnapshot("../docs/functions.md");
});

test.each(seeds(2))("text functions on bytes agree with JavaScript's, seed %i", async (seed) => {
  const { many, below, pick } = randomOf(seed);
  const text = (length) => many(length, () => pick(["a", "a", "/", "é", "😀"])).join("");
  const rows = many(400, () => ({ s: text(pick([0, 3, 12, 900])), by: text(1 + below(2)), n: below(9) - 4 }));
  const sql = "select split_part(s, by, n), replace(s, by, 'ü'), char_length(s), split_part(null, by, 1) from r";
  const { lines } = await runOn("r.ndjson", ndjson(rows), sql);
  expect(lines.map((line) => Object.values(JSON.parse(line)))).toEqual(
    rows.map(({ s, by, n }) => [
      (n && s.split(by).at(n > 0 ? n - 1 : n)) || "",
      s.replaceAll(by, "ü"),
      [...s].length,
      null,
    ]),
  );
});
