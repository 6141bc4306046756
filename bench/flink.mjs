import { spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";
import { jarsOf } from "../test/support/services.mjs";
import { openLines } from "./generate.mjs";
import { round } from "./measure.mjs";

const SCRIPT = fileURLToPath(new URL("flink.py", import.meta.url));
const LIMIT_SECONDS = 300;
const TOO_SLOW = `over ${LIMIT_SECONDS} s`;
const TYPES = { timestamp: "timestamp_ltz(3)", varchar: "string" };

/** Flink reads a local file on one core, so it gets the odd and the even lines as two files. */
async function halved(path) {
  const folder = `${path}.halves`;
  if (existsSync(folder)) return folder;
  mkdirSync(`${folder}.part`, { recursive: true });
  const halves = ["even", "odd"].map((name) => openLines(join(`${folder}.part`, name)));
  let count = 0;
  for await (const line of createInterface({ input: createReadStream(path) })) halves[count++ % 2].write(line);
  for (const half of halves) half.close();
  renameSync(`${folder}.part`, folder);
  return folder;
}

export const kafkaConnector = () => {
  const folder = jarsOf(fileURLToPath(new URL("pom.xml", import.meta.url)), "flink-kafka-4.0.1");
  return {
    "pipeline.jars": readdirSync(folder)
      .map((jar) => pathToFileURL(join(folder, jar)))
      .join(";"),
  };
};

export const topicOptions = (brokers, topic) =>
  `'connector' = 'kafka', 'properties.bootstrap.servers' = '${brokers}', 'topic' = '${topic}'`;

async function createTable([name, { path, columns, time, delaySeconds, brokers, topic }]) {
  const fields = Object.entries(columns).map(([column, type]) => `\`${column}\` ${TYPES[type] ?? type}`);
  // Flink cannot look rows up in a file. Reference data is a versioned table instead, valid since 1970.
  const timing = time
    ? `arrival as proctime(), watermark for \`${time}\` as \`${time}\` - interval '${delaySeconds}' second`
    : `since as to_timestamp_ltz(0, 3), watermark for since as since,
       primary key (\`${Object.keys(columns)[0]}\`) not enforced`;
  const source = topic
    ? `${topicOptions(brokers, topic)}, 'properties.group.id' = 'flink', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'`
    : `'connector' = 'filesystem', 'path' = '${resolve(await halved(path)).replaceAll("'", "''")}'`;
  return `create table ${name} (${fields.join(", ")}, ${timing})
    with (${source}, 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601')`;
}

/** The results of one JVM, in the order of its queries, up to and including the first failure. */
async function* resultsOf(python, job) {
  const env = {
    // Joins and top-N keep their state on the heap, which by default gets a quarter of the memory.
    JVM_ARGS: "-XX:MaxRAMPercentage=60",
    ...process.env,
    PATH: `${dirname(python)}:${process.env.PATH}`,
  };
  const child = spawn(python, [SCRIPT, JSON.stringify(job)], { env, stdio: ["pipe", "pipe", "inherit"] });
  await once(child, "spawn");
  const exited = once(child, "exit");
  let failure = "Flink exited";
  const timer = setTimeout(() => {
    failure = TOO_SLOW;
    child.stdin.end();
  }, LIMIT_SECONDS * 1000);
  let remaining = job.queries.length;
  for await (const line of createInterface({ input: child.stdout })) {
    if (!line.startsWith("tidemark-bench ")) continue;
    const { event, ...result } = JSON.parse(line.slice(line.indexOf(" ")));
    timer.refresh();
    if (event === "failed") {
      failure = result.failure;
      child.stdin.end();
    } else if (event === "finished") {
      remaining--;
      yield result;
    }
  }
  await exited;
  clearTimeout(timer);
  if (remaining > 0) yield { failure };
}

/**
 * `{ seconds }` or `{ failure }` by the query's name, each printed as it comes. After a failure the rest go to a new JVM,
 * since the old one may be out of memory. `python` is that of an environment with apache-flink.
 */
export async function timeFlink(
  python,
  { inputs, queries, warmUp, settings = {}, sink = "'connector' = 'blackhole'" },
) {
  const [pending, results] = [Object.keys(queries), {}];
  const tables = pending.length > 0 ? await Promise.all(Object.entries(inputs).map(createTable)) : [];
  while (pending.length > 0) {
    const job = { settings, sink, tables, warmUp, queries: pending.map((name) => queries[name]) };
    for await (const result of resultsOf(python, job)) {
      const name = pending.shift();
      results[name] = result;
      console.log(`Flink, ${name}: ${result.failure ?? `${result.seconds.toFixed(1)} s`}`);
    }
  }
  return results;
}

/** A result as the cells of a printed table. */
export function flinkCells({ seconds, failure }, tidemarkSeconds) {
  if (failure) return { "Flink s": failure === TOO_SLOW ? TOO_SLOW : "failed" };
  return { "Flink s": round(seconds, 1), ...(tidemarkSeconds && { "x Flink": round(seconds / tidemarkSeconds, 1) }) };
}
