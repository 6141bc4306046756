// The console in Chromium under a query of 50,000 rows a second: how soon it answers keys, and what it keeps.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { chromiumPath } from "../test/support/chromium.mjs";
import { round } from "./measure.mjs";
import { secondsOf, TOKEN, withServer } from "./serving.mjs";

const [PERIODS, PERIOD_MS] = [3, 10_000];
const STREAM = `create random stream flood (device string default 'd' || to_string(rand() % 6),
  reading float64 default rand() % 1000 / 10, status int32) settings eps = 50000`;

/** Types for a period, and gives the time from each key to the frame after it. */
async function typingDelays(page) {
  const delays = [];
  for (const end = Date.now() + PERIOD_MS; Date.now() < end; await page.waitForTimeout(100)) {
    const seconds = await secondsOf(async () => {
      await page.keyboard.press("Space");
      await page.evaluate(() => new Promise(requestAnimationFrame));
    });
    delays.push(1000 * seconds);
  }
  return delays.sort((a, b) => a - b);
}

async function measure(page) {
  const devtools = await page.context().newCDPSession(page);
  const received = async () =>
    Number((await page.getByText(/the newest/).innerText()).match(/of ([\d,]+)/)[1].replaceAll(",", ""));
  for (let period = 1; period <= PERIODS; period++) {
    const [before, begun] = [await received(), performance.now()];
    const delays = await typingDelays(page);
    const rate = (1000 * ((await received()) - before)) / (performance.now() - begun);
    await devtools.send("HeapProfiler.collectGarbage");
    const { usedSize } = await devtools.send("Runtime.getHeapUsage");
    const [median, worst] = [delays[delays.length >> 1], delays.at(-1)].map(Math.round);
    console.log(
      `console, period ${period}: ${Math.round(rate)} rows/s; key to frame p50 ${median} ms, worst ${worst} ms; heap ${round(usedSize / 1e6, 1)} MB`,
    );
  }
}

export async function benchConsole(data) {
  const folder = join(data, "console");
  const browser = await chromium.launch({ executablePath: chromiumPath() });
  try {
    await withServer(folder, async ({ db, url }) => {
      await db.exec(STREAM);
      const page = await browser.newPage();
      await page.goto(`${url}/#/query?token=${TOKEN}`);
      await page.getByRole("textbox", { name: "SQL" }).fill("select _tp_time, device, reading, status from flood");
      await page.keyboard.press("ControlOrMeta+Enter");
      await measure(page);
    });
  } finally {
    await browser.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
