// Every page of the console, in Chromium, against the built server.
import { readdirSync, readFileSync } from "node:fs";
import Papa from "papaparse";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { chromiumPath } from "../support/chromium.mjs";
import { start } from "../support/cli.mjs";
import { newFolder, serve, TOKEN } from "../support/server.mjs";
import { track } from "../support/tracking.mjs";

const MARKUP = `<img src=x onerror="window.ran=1"><script>window.ran=1</script>`;
const PAGES = ["Query", "Streams", "Views", "Time", "Collector"];
const REFUSED = /status of 400/;
const PATIENCE_MS = 30_000;
const WINDOWS = `create stream s (k string, t datetime64(3)) settings event_time_column = t;
  create materialized view v as select window_start, k, count() as n from tumble(s, 1m) group by window_start, k`;
const insertAt = (...times) => `insert into s (k, t) values ${times.map((time) => `('a', '2026-01-01 00:${time}')`)}`;

let browser;
beforeAll(async () => (browser = await chromium.launch({ executablePath: chromiumPath() })));
afterAll(() => browser.close());

/** The test fails on any error in the page but those `expected`, on a request to elsewhere, and if markup ran. */
async function open(link, { expected, ...options } = {}) {
  const page = await browser.newPage(options);
  const troubles = [];
  page.on(
    "console",
    (message) => message.type() === "error" && !expected?.test(message.text()) && troubles.push(message.text()),
  );
  page.on("pageerror", (error) => troubles.push(error.stack));
  page.on(
    "request",
    (request) => new URL(request.url()).origin !== new URL(link).origin && troubles.push(request.url()),
  );
  onTestFinished(async () => {
    const hasRun = await page.evaluate(() => window.ran ?? document.querySelector("main img[src=x], main script"));
    await page.close();
    expect([troubles, hasRun]).toEqual([[], null]);
  });
  await page.goto(link);
  const editor = page.getByRole("textbox", { name: "SQL" });
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const shows = (locator, text) => vi.waitFor(async () => expect(await locator.innerText()).toMatch(text), PATIENCE_MS);
  return {
    page,
    editor,
    press,
    shows,
    says: (region, text) => shows(page.getByRole("region", { name: region, exact: true }), text),
    go: (name) => page.getByRole("navigation").getByRole("link", { name }).first().click(),
    async run(sql) {
      await editor.fill(sql);
      await page.keyboard.press("ControlOrMeta+Enter");
    },
  };
}

async function signedIn(sql, options) {
  const folder = newFolder();
  const server = await serve(folder);
  if (sql) expect(await server.rows(sql)).toEqual([]);
  return { folder, ...server, ...(await open(`${server.url}/#/query?token=${TOKEN}`, options)) };
}

test("a token comes from the link or the field, and a wrong one is refused", async () => {
  const { url, page, press, shows, editor } = await signedIn("", { expected: /status of 401/ });
  await editor.waitFor();
  expect(page.url()).toBe(`${url}/#/query`);
  await press("Sign out");
  await page.getByLabel("Token").fill("wrong");
  await press("Sign in");
  await shows(page.getByRole("alert"), "the token is wrong");
  await page.getByLabel("Token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await press("Dark");
  await page.reload();
  await editor.waitFor();
  expect(await page.locator("html").getAttribute("data-theme")).toBe("dark");
});

test("a new server's pages say what to do, and every example runs", async () => {
  const { page, go, shows, says } = await signedIn();
  const texts = {
    Streams: "No rows yet",
    Views: "No views yet",
    Time: "no stored rows yet",
    Collector: "Waiting for the first",
    Query: "pick an example",
  };
  for (const [name, text] of Object.entries(texts)) {
    await go(name);
    await shows(page.locator("main"), text);
  }
  const examples = page.getByLabel("Examples");
  for (let index = (await examples.locator("option").count()) - 1; index > 0; index--) {
    await examples.selectOption({ index });
    await Promise.all([page.waitForResponse(/v1\/sql/), page.getByRole("button", { name: "Run" }).click()]);
    await says("Results", /live|done/);
  }
  await page.getByRole("img", { name: "mean over time" }).waitFor();
});

test("the editor completes, marks errors and remembers", async () => {
  const { page, editor, run, shows, says } = await signedIn("create stream readings (temperature float64)", {
    expected: REFUSED,
  });
  for (const [typed, offered] of [
    ["select * from readi", "readings"],
    ["from readings select tempe", "temperature"],
    ["select date_di", "date_diff"],
  ]) {
    await editor.fill("");
    await editor.pressSequentially(typed);
    await shows(page.getByRole("listbox"), offered);
  }
  await run("select 'é😀', temprature from readings");
  await shows(page.locator(".cm-lintRange-error"), /^temprature$/);
  await shows(page.getByRole("alert"), "temperature");
  await run("select 9007199254740993 as exact");
  await says("Rows", "9007199254740993");
  await page.reload();
  await page.getByLabel("History").selectOption({ index: 2 });
  await shows(editor, "temprature");
});

test("a saved view shows its plan, is corrected in place, pauses and drops", async () => {
  const { page, rows, editor, press, go, shows, says } = await signedIn(WINDOWS.split(";")[0]);
  await editor.fill("select window_start, k, count() as n from tumble(s, 1m) group by window_start, k; -- counts");
  await press("Save as view");
  await page.getByLabel("Name").fill(`my "${MARKUP}`);
  await press("Save");
  await says("Plan", /Stage 1.*hash\(k\) into.*Stage 2/is);
  await rows(insertAt("00:10", "01:10"));
  await says("Plan", "Hottest key a");
  await page.getByRole("link", { name: "Watch results" }).click();
  await says("Rows", /a\s+1/);
  await rows(insertAt("00:20"));
  await says("Rows", /a\s+2\s*was 1/);
  await says("Results", "1 row · 1 correction");
  await go("Views");
  await press("Pause");
  await shows(page.getByRole("navigation", { name: "Choices" }), "paused");
  await press("Resume");
  await shows(page.getByRole("navigation", { name: "Choices" }), "running");
  await press("Drop");
  await press("Drop it");
  await shows(page.locator("main"), "No views yet");
});

test("a view on a cluster has figures for each node", async () => {
  const { page, go, says } = await signedIn(WINDOWS);
  // One server stands in for two nodes, by answering with its rows twice.
  await page.route(/v1\/sql/, (route) => {
    const statement = route.request().postDataJSON();
    const twice =
      "(select *, 'north' as node from system.queries union all select *, 'south' as node from system.queries)";
    return route.continue({ postData: { ...statement, sql: statement.sql.replace("system.queries", twice) } });
  });
  await go("Views");
  await says("Nodes", /north.*south|south.*north/s);
});

test("a dropped file becomes a stream, whatever its names hold", async () => {
  const { page, rows, press, go, shows, says } = await signedIn();
  await go("Streams");
  const text = `from;"a""b); drop";when\n${MARKUP.replaceAll('"', "")};1,5;13/03/2026 10:00\nx;2;14/03/2026 09:00\ntoo;many;fields;here\n`;
  const dataTransfer = await page.evaluateHandle((content) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([content], "my trips.csv"));
    return transfer;
  }, text);
  await page.getByText("New from a file").dispatchEvent("drop", { dataTransfer });
  await says("Preview", /2 rows, and 1 row rejected.*<script>.*line 4/s);
  await press("Create stream");
  await page.getByRole("link", { name: "Open it" }).click();
  await says("Live tail", "2026-03-14 09:00:00");
  expect((await rows("select * from table(my_trips)"))[0]).toMatchObject({
    'a"b); drop': 1.5,
    _tp_time: "2026-03-13T10:00:00.000Z",
  });
  await page.getByRole("link", { name: "See its time" }).click();
  await says("Lateness", "catches 100% of 2 rows");

  await go("Streams");
  await page.locator("input[type=file]").setInputFiles({
    name: "old.json",
    mimeType: "application/json",
    buffer: Buffer.from('[{"t":"2001-01-01T00:00:00Z"}]'),
  });
  await page.getByLabel("Event time").selectOption("");
  await press("Create stream");
  await shows(page.locator("main"), "Made the stream old");
  expect(await rows("select _tp_time > t as is_later from table(old)")).toEqual([{ is_later: true }]);
});

test("the Time page shows lateness, clocks and rows set aside, and markup in events stays text", async () => {
  const { url, page, go, press, says, run } =
    await signedIn(`create materialized view v as select window_start, page_title,
    sum(to_float64(se_label)) as n from tumble(events, 1s) group by window_start, page_title settings late_policy = 'drop'`);
  const sent = Date.now() + 7_200_000;
  const event = (ageMs, label) => ({
    page: MARKUP,
    duid: MARKUP,
    se_la: label,
    dtm: String(sent - ageMs),
    stm: String(sent),
  });
  for (const each of [event(0, "1"), event(0, MARKUP), event(240_000, "1"), { e: MARKUP }]) await track(url, [each]);
  await go("Time");
  await says("Lateness", "A delay of 5s catches 66.6% of 3 rows");
  await page.getByRole("slider").press("End");
  await says("Lateness", "A delay of 5m catches 100%");
  await says("Device clocks", /<script>.*\+(2|1\.9\d)h/);
  await says("What holds time back", "Follows the server's clock");
  await says("Late rows", /had closed.*<script>/);
  await press("Rejected");
  await says("Rejected rows", /<img.*not a number/);
  await press("Failed");
  await says("Failed rows", /is not one of.*<script>/);
  await go("Collector");
  await says("Rows", MARKUP);
  await says("Tracking snippet", `"${url}"`);
  await press("Send a test event");
  await says("Rows", "Test event");
  await go("Streams");
  await says("Live tail", MARKUP);
  await go("Query");
  await run("select _tp_time, page_title, 1 as n from table(events)");
  await page.locator(".u-legend").getByText("<img src=x").waitFor();
});

test("a download keeps text as text", async () => {
  const { page, run, press } = await signedIn();
  await run(`select '=1+1\n2' as "@a", 'x;=2,"y"' as b, -5 as c, 9007199254740993 as d, [1, 2] as e`);
  const saved = async (button) => {
    const [download] = await Promise.all([page.waitForEvent("download"), press(button)]);
    return readFileSync(await download.path(), "utf8");
  };
  expect(Papa.parse(await saved("Download CSV"), { delimiter: "," }).data).toEqual([
    ["'@a", "b", "c", "d", "e"],
    ["'=1+1\n2", 'x;=2,"y"', "-5", "9007199254740993", "[1,2]"],
  ]);
  expect(await saved("Download JSON")).toContain('"c":-5,"d":9007199254740993,"e":[1,2]}');
});

test("a flood of rows leaves a bounded page, and Stop ends the query", async () => {
  const { page, rows, run, press, says } = await signedIn("create random stream r (n int32) settings eps = 50000");
  await run("select _tp_time, n from r");
  await says("Results", /the newest 10,000 of \d{3},\d{3} rows/);
  expect(await page.locator("tbody tr").count()).toBeLessThan(40);
  await press("Stop");
  await says("Results", "stopped");
  await vi.waitFor(
    async () => expect(await rows("select sql from system.queries where sql like '%n from r'")).toEqual([]),
    PATIENCE_MS,
  );
});

test("a live query goes on after a restart, with no row lost or repeated", async () => {
  const { folder, url, page, rows, stop, run, shows, says } = await signedIn("create stream s (n int32)", {
    expected: /net::ERR_|status of 503/,
  });
  await run("select n from s");
  await says("Results", "live");
  await rows("insert into s (n) values (1)");
  await says("Results", "1 row");
  await stop();
  await shows(page.getByRole("status"), "Reconnecting");
  const again = await serve(folder, { args: ["--port", new URL(url).port] });
  await again.rows("insert into s (n) values (2)");
  await says("Rows", /^n\s+2\s+1\s*$/);
  await shows(page.getByRole("status"), "Connected");
});

test("the demo charts four counts that late events amend, fits a phone, and leaves nothing behind", async () => {
  const folder = newFolder();
  const demo = start(folder, ["demo", "--port", "0"], { TIDEMARK_TOKEN: TOKEN, TMPDIR: folder });
  onTestFinished(() => demo.child.kill());
  const [, link] = /console is at (\S+)/.exec(await demo.until((text) => text.includes("Ctrl-C")));
  const { page, go, shows, says } = await open(`${link}&token=${TOKEN}`, {
    viewport: { width: 375, height: 700 },
    colorScheme: "dark",
  });
  await shows(page.locator(".u-legend"), /collector time.*derived time.*device time.*truth/s);
  await says("Results", /\d+ corrections/);
  const loaded = { Query: "Run", Streams: "Newest first", Views: "Each shard", Time: "A delay of", Collector: "taxi-" };
  for (const name of PAGES) {
    await go(name);
    await shows(page.locator("main"), loaded[name]);
    expect([name, await page.evaluate(() => document.documentElement.scrollWidth)]).toEqual([name, 375]);
  }
  await page.goto("about:blank");
  demo.child.kill("SIGINT");
  expect(await demo.done).toMatchObject({ status: 0, stderr: "", stdout: expect.not.stringContaining(TOKEN) });
  expect(readdirSync(folder)).toEqual([]);
});
