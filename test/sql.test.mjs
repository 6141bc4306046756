// Runs the cases in sql/*.txt.
import { basename } from "node:path";
import { expect } from "vitest";
import { renderError } from "../src/cli/messages.ts";
import { parseJson } from "../src/data/cells.ts";
import { jsonText } from "../src/data/convert.ts";
import { testCasesIn } from "./support/cases.mjs";
import { inputsOf, run } from "./support/run.mjs";

const MODES = [{ threads: [1] }, { threads: [2], batchBytes: 40 }, { threads: [1, 3, 1], batchBytes: 3 }];

const valuesOf = (line) =>
  [...parseJson(line).values()].map((value) => (typeof value === "string" ? value : jsonText(value))).join(" | ");

function expectIncidents(incidents, expected) {
  const actual = incidents.map(
    ({ file, line, reason }) => `${file ? `${basename(file)}:${line}` : "result"} ${reason}`,
  );
  expect(actual.sort()).toEqual(expected.toSorted().map((start) => expect.stringContaining(start)));
}

async function check({ files, sql, set, time, rows, ordered, json, rejected, late, error }) {
  const flags = { input: inputsOf(files), set, eventTime: time };
  const text = sql.join("\n");
  if (error) {
    const message = await run(text, flags).then(
      () => "no error",
      (failure) => renderError(failure, text, "query"),
    );
    for (const part of error) expect(message).toContain(part);
    return;
  }
  for (const mode of MODES) {
    const result = await run(text, flags, mode);
    if (json) expect(result.lines.toSorted()).toEqual(json.toSorted());
    else if (ordered) expect(result.lines.map(valuesOf)).toEqual(ordered);
    else expect(result.lines.map(valuesOf).sort()).toEqual(rows.toSorted());
    expectIncidents(result.rejected, rejected);
    expectIncidents(result.late, late);
  }
}

testCasesIn(new URL("sql/", import.meta.url), check);
