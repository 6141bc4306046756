// The process that runs one fuzzer's cases, each when it is sent the seed.
import { randomOf } from "../support/random.mjs";
import { caseOf as collector } from "./collector.mjs";
import { csv, json, parquet } from "./files.mjs";
import { caseOf as folder } from "./folder.mjs";
import { caseOf as sql } from "./sql.mjs";

const MOST_RESIDENT_KB = 2 ** 20;
const caseOf = { sql, json, csv, parquet, collector, folder }[process.argv[2]];

process.on("message", async (seed) => {
  const { input, check } = await caseOf(randomOf(seed));
  await new Promise((sent) => process.send({ input }, sent));
  await check().catch((error) => {
    throw error instanceof Error ? error : new Error(`it threw ${JSON.stringify(error)}`);
  });
  if (process.resourceUsage().maxRSS > MOST_RESIDENT_KB) throw new Error("it took over 1 GB");
  process.send({ isDone: true });
});
