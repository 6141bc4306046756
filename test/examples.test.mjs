// The jobs in examples/. Those that need a webhook or PostgreSQL are with the tests of those.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tidemark } from "./support/cli.mjs";
import { LIBRARY_EXAMPLE_OUTPUT, linkedProject, ROOT, runLibraryExample } from "./support/consumer.mjs";
import { linesOf } from "./support/jobs.mjs";
import { newFolder, serve, TOKEN } from "./support/server.mjs";

test("hourly.sql counts trips and takings", async () => {
  const { stdout } = await tidemark(ROOT, ["run", "examples/hourly.sql", "-i", "trips=examples/trips.csv"]);
  expect(linesOf(stdout).map((line) => Object.values(JSON.parse(line)))).toEqual([
    ["2026-03-02T07:00:00.000Z", 10, 182.74],
    ["2026-03-02T08:00:00.000Z", 27, 539.12],
    ["2026-03-02T09:00:00.000Z", 17, 375.28],
    ["2026-03-02T10:00:00.000Z", 6, 144.36],
  ]);
});

test("funnel.sql corrects a closed hour with the clicks of a phone whose clock is wrong", async () => {
  const { url, post, rows } = await serve(newFolder());
  const firstHourAfter = async (args, stdin) => {
    const { status, stderr } = await tidemark(ROOT, [...args, "--url", url], { stdin, env: { TIDEMARK_TOKEN: TOKEN } });
    expect(status, stderr).toBe(0);
    await post("/v1/idle");
    return (
      await rows("select viewed, carted, paid from table(funnel) where window_start < '2026-03-02 10:00:00'")
    ).map(Object.values);
  };
  expect(await firstHourAfter(["sql"], readFileSync(join(ROOT, "examples/funnel.sql")))).toEqual([]);
  expect(await firstHourAfter(["import", "clicks", "examples/clicks.csv"])).toEqual([[3, 2, 1]]);
  expect(await firstHourAfter(["import", "clicks", "examples/clicks-late.csv"])).toEqual([[4, 3, 2]]);
});

test("library.ts compiles and runs", async () => {
  expect(await runLibraryExample(linkedProject())).toBe(LIBRARY_EXAMPLE_OUTPUT);
});
