// What the console needs of the server, and the rows that it keeps. test/browser/ has its pages.
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { KeptRows, MOST_CHARACTERS, MOST_ROWS } from "../console/results/kept-rows.ts";
import { randomOf } from "./support/random.mjs";
import { newFolder, serve, TOKEN } from "./support/server.mjs";

const LABEL = { name: "k", type: "string" };
const NUMBER = { name: "n", type: "int64" };
const DELTA = { name: "_tp_delta", type: "int64" };

test("the console is served under a strict policy, and its token stays out of logs", async () => {
  const { url, stop } = await serve(newFolder());
  expect((await fetch(url)).headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'self';/);
  expect((await fetch(`${url}/console.js`)).headers.get("content-type")).toMatch("text/javascript");
  expect((await fetch(`${url}/v1/functions`)).status).toBe(401);
  const { stdout, stderr } = await stop("SIGTERM");
  expect(stdout).toContain(`Its console is at ${url}/#/query\n`);
  expect(stdout + stderr).not.toContain(TOKEN);
});

test("a file is previewed and stored with detection, and its bad rows are told", async () => {
  const { post, rows } = await serve(newFolder());
  const send = async (path, body, headers) => (await post(`${path}?filename=a.csv.gz`, body, headers)).json();
  const file = gzipSync("zip,t,v\n00123,1767225600,1\n00124,1767225601,2.5\n");
  expect((await send("/v1/files/preview", file)).columns).toEqual([
    { name: "zip", type: "string", mayBeTime: false },
    { name: "t", type: "int64", mayBeTime: true },
    { name: "v", type: "float64", mayBeTime: false },
  ]);
  await rows("create stream s (zip string, t int64, v int32)");
  expect(await send("/v1/streams/s/files", file)).toEqual({
    rows: 1,
    rejected: 1,
    notes: [expect.stringMatching(/^row 2/)],
  });
  expect(await rows("select zip from table(s)")).toEqual([{ zip: "00123" }]);
  for (const bad of ["", file.subarray(0, 30), Buffer.from([0, 1, 2, 0, 255])]) {
    const { error } = await send("/v1/files/preview", bad);
    expect(error.code).not.toBe("internal");
    expect(error.message).not.toContain("tidemark-upload");
  }
  const [{ token }] = await rows("create token reader for read");
  expect((await send("/v1/streams/s/files", file, { authorization: `Bearer ${token}` })).error.code).toBe("forbidden");
});

test.each([true, false])("the rows kept are bounded in number and in size (live: %s)", (isLive) => {
  const kept = new KeptRows([NUMBER], isLive);
  for (let page = 0; page < 30; page++)
    kept.add(
      Array.from({ length: 1000 }, (_, i) => [1000 * page + i]),
      8000,
    );
  expect([kept.rows.length, kept.rows[0].values]).toEqual([MOST_ROWS, [isLive ? 30_000 - MOST_ROWS : 0]]);
  const wide = new KeptRows([NUMBER], isLive);
  for (let page = 0; page < 30; page++) wide.add([[page]], MOST_CHARACTERS / 4);
  expect([wide.rows.length, wide.isPartial]).toEqual([4, true]);
});

test("changes leave the current rows, however they are cut into pages", () => {
  const random = randomOf(1);
  const [kept, counts, changes] = [new KeptRows([LABEL, NUMBER, DELTA], true), new Map(), []];
  for (let step = 0; step < 3000; step++) {
    // Two results share each label, as when a group has a numeric key.
    const id = random.below(40);
    if (counts.has(id)) changes.push([`k${id >> 1}`, counts.get(id), -1]);
    if (random.chance(0.1)) counts.delete(id);
    else changes.push([`k${id >> 1}`, counts.set(id, random.below(4)).get(id), 1]);
  }
  while (changes.length > 0) kept.add(changes.splice(0, 1 + random.below(50)), 100);
  expect(kept.rows.map(({ values }) => values.join()).sort()).toEqual(
    [...counts].map(([id, n]) => `k${id >> 1},${n}`).sort(),
  );
});
