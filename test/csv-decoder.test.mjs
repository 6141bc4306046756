// The CSV decoder and encoder against Papa Parse, on valid and on mutated input.
import Papa from "papaparse";
import { expect, test } from "vitest";
import { randomOf, seeds } from "./support/random.mjs";
import { ndjson, rowsOf, runOn } from "./support/run.mjs";

const NAMES = ["a", "b", "c", "d"];
const CHARACTERS = [...'abcxyz01 é😀",;\t\n'];
const DECLARED = `create stream r (${NAMES.map((name) => `${name} string`).join(", ")});`;

const tableOf = (random) =>
  random.many(150, () =>
    NAMES.map(
      (_, i) =>
        (i === 0 ? "x" : "") +
        random.many(random.below(8), () => random.pick(random.chance(0.8) ? "abc" : CHARACTERS)).join("") +
        (i === 3 ? "y" : ""),
    ),
  );

/** An empty cell is NULL. */
const recordOf = (cells, names = NAMES) =>
  Object.fromEntries(names.map((name) => [name, cells[NAMES.indexOf(name)] || null]));

test.each(seeds(25))("valid CSV, seed %i", async (seed) => {
  const random = randomOf(seed);
  const options = {
    delimiter: random.pick([",", ";", "\t", "|"]),
    newline: random.pick(["\n", "\r\n"]),
    quotes: random.chance(0.3),
  };
  const content = Papa.unparse([NAMES, ...tableOf(random)], options);
  const wanted = NAMES.filter((_, i) => i === seed % 4 || random.chance(0.5));
  const mode = { threads: [random.pick([1, 1, 3])], batchBytes: random.pick([5, 30, 500, 1e6]) };
  const result = await runOn("r.csv", content, `${DECLARED} select ${wanted} from r`, {}, mode);
  expect(rowsOf(result)).toEqual(
    Papa.parse(content, options)
      .data.slice(1)
      .map((cells) => recordOf(cells, wanted)),
  );
  expect(result.rejected).toEqual([]);
});

/** What Papa Parse makes of each record. Where it finds a bad quote, we lose that line and go on from the next. */
function expected(body) {
  const result = { rows: [], badLines: [] };
  for (let rest = body, line = 2; rest !== ""; ) {
    let first;
    Papa.parse(rest, {
      delimiter: ",",
      newline: "\n",
      fastMode: false,
      step(step, parser) {
        first ??= step;
        parser.abort();
      },
    });
    const { data, errors, meta } = first;
    const length = errors.length > 0 ? rest.indexOf("\n") + 1 : meta.cursor;
    const isBlank = (cell) => /^ *$/.test(cell);
    if (errors.length === 0 && data.length >= 4 && data.slice(4).every(isBlank) && !data.every(isBlank))
      result.rows.push(recordOf(data));
    else if (errors.length > 0 || !data.every(isBlank)) result.badLines.push(line);
    line += rest.slice(0, length).split("\n").length - 1;
    rest = rest.slice(length);
  }
  return result;
}

test.each(seeds(40))("mutated CSV, seed %i", async (seed) => {
  const random = randomOf(seed);
  const table = tableOf(random).map((cells) => cells.map((cell) => cell.replace(/[\t ]/g, "_")));
  const characters = [...Papa.unparse(table, { newline: "\n" })];
  for (let i = 0; i < 25; i++)
    characters.splice(
      300 + random.below(characters.length - 300),
      random.below(2),
      ...random.many(random.below(2), () => random.pick('",\nz')),
    );
  // Papa Parse takes a line break after a closing quote for a space, which it is not.
  const body = `${characters.join("")}\n`.replace(/"\n+(?=,)/g, '"');
  const result = await runOn(
    "r.csv",
    `${NAMES}\n${body}`,
    `${DECLARED} select * from r`,
    {},
    { batchBytes: random.pick([7, 200, 1e6]) },
  );
  expect({ rows: rowsOf(result), badLines: result.rejected.map(({ line }) => line) }).toEqual(expected(body));
});

test.each(seeds(5))("written CSV reads back, seed %i", async (seed) => {
  const table = tableOf(randomOf(seed));
  const content = ndjson(table.map((cells) => recordOf(cells)));
  const { text } = await runOn("r.ndjson", content, "select * from r", {
    format: "csv",
    set: ["escape_formulas=false"],
  });
  expect(Papa.parse(text.trimEnd(), { delimiter: ",", newline: "\n" }).data).toEqual([NAMES, ...table]);
});

test("text that a spreadsheet would run stays text", async () => {
  const content = ndjson(["=1+1", "@cmd", "+x", "-x", "a;=1", "-5", -5].map((value) => ({ "=v": value })));
  const { lines } = await runOn("r.ndjson", content, "select * from r", { format: "csv" });
  expect(lines).toEqual(["'=v", "'=1+1", "'@cmd", "'+x", "'-x", '"a;=1"', "-5", "-5"]);
});
