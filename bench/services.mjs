// Kafka in and PostgreSQL out, with each service on the same cores.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { POSTGRES_PASSWORD, startKafka, startPostgres } from "../test/support/services.mjs";
import { benchCluster } from "./cluster.mjs";
import { flinkCells, kafkaConnector, timeFlink } from "./flink.mjs";
import { best, round } from "./measure.mjs";
import { QUERIES } from "./queries.mjs";
import { readingsInputs } from "./readings.mjs";
import { secondsOf } from "./serving.mjs";
import { CLI, timeNode } from "./tidemark.mjs";

/** Sprays the readings over four partitions, in an order that has nothing to do with their keys. */
async function loadReadings(kafka, path) {
  const url = await kafka.createTopic("readings", 4);
  await kafka.kcat([
    "-P",
    "-t",
    "readings",
    "-X",
    "queue.buffering.max.messages=2000000",
    "-X",
    "linger.ms=50",
    "-l",
    path,
  ]);
  return url;
}

async function benchRun({ rows, runs, duckdb, output, flink }, url, input) {
  const sql = QUERIES.tumble.tidemark.replace("(r,", "(table(r),");
  const args = [CLI, "run", "-e", sql, "-i", `r=${url}`, "--event-time", "ts", "--set", "delay=2s", "-o", output];
  const [{ seconds, megabytes }] = await best([() => timeNode(args)], runs);
  await duckdb.check(output);
  const job = { inputs: { r: input }, queries: { tumble: QUERIES.tumble.flink }, warmUp: QUERIES.filter.flink };
  const peer = flink && (await timeFlink(flink, { ...job, settings: kafkaConnector() }));
  const cells = {
    seconds: round(seconds, 2),
    "readings/s": Math.round(rows / seconds),
    "peak MB": Math.round(megabytes),
  };
  console.table({ "kafka tumble": { ...cells, ...(peer && flinkCells(peer.tumble, seconds)) } });
}

async function benchKafka(bench) {
  const inputs = readingsInputs(bench.data, "json", bench.rows);
  const kafka = await startKafka({ isTuned: true });
  try {
    const url = await loadReadings(kafka, inputs.r.path);
    const input = { ...inputs.r, brokers: kafka.brokers, topic: "readings" };
    await bench.duckdb.time(QUERIES.tumble.duckdb, inputs);
    if (bench.isChosen("kafka tumble")) await benchRun(bench, url, input);
    if (bench.isChosen("kafka cluster")) await benchCluster(bench, kafka, input);
  } finally {
    await kafka.stop();
  }
}

async function benchPostgres({ data, rows: all, runs }) {
  const rows = Math.min(all, 3e6);
  const { path } = readingsInputs(data, "csv", rows).r;
  const postgres = await startPostgres();
  const into = (load) => async () => {
    await postgres.query("drop table if exists r");
    await postgres.query(
      "create table r (ts timestamptz, device text, region text, visitor bigint, reading float8, status int, path text)",
    );
    await postgres.query("checkpoint");
    const seconds = await secondsOf(load);
    const [[count, digest]] = await postgres.query("select count(*)::int, sum(hashtext(r::text)) from r");
    first ??= digest;
    assert.deepEqual([count, digest], [rows, first]);
    return { seconds };
  };
  let first;
  const state = join(data, "checkpoint");
  const psql = () =>
    execFileSync(
      postgres.psql,
      ["-h", "127.0.0.1", "-p", postgres.port, "-U", "app", "postgres", "-c", `\\copy r from '${path}' csv header`],
      { env: { PGPASSWORD: POSTGRES_PASSWORD } },
    );
  const tidemark = (writers) => () => {
    timeNode([
      CLI,
      "run",
      "-e",
      `select * from r partition by device into ${writers}`,
      "-i",
      `r=${path}`,
      "-o",
      postgres.urlOf("r"),
      "--checkpoint",
      state,
    ]);
    rmSync(state, { recursive: true });
  };
  try {
    const counts = [1, 2, 4, 8];
    const [peer, ...own] = await best([psql, ...counts.map(tidemark)].map(into), runs);
    const cells = ({ seconds }) => ({
      "rows/s": Math.round(rows / seconds),
      "% of psql": Math.round((100 * peer.seconds) / seconds),
    });
    console.table({
      psql: cells(peer),
      ...Object.fromEntries(counts.map((count, i) => [`postgres, ${count} writers`, cells(own[i])])),
    });
  } finally {
    await postgres.stop();
  }
}

export async function benchServices(bench) {
  if (["kafka tumble", "kafka cluster"].some(bench.isChosen)) await benchKafka(bench);
  if (bench.isChosen("postgres")) await benchPostgres(bench);
}
