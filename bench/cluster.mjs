// Nodes of a cluster, with their broker on the same cores. They read a topic, repartition it and write another exactly once.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { flinkCells, kafkaConnector, timeFlink, topicOptions } from "./flink.mjs";
import { round } from "./measure.mjs";
import { QUERIES } from "./queries.mjs";
import { secondsOf, withServer } from "./serving.mjs";

const PARTITIONS = 4;
const MARKED_DEVICES = 100;

/** In seconds. Linux counts hundredths. */
const cpuOf = (pids) =>
  pids
    .flatMap((pid) => readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 15))
    .reduce((total, ticks) => total + ticks / 100, 0);

const withNodes = (count, folder, args, work, nodes = []) =>
  nodes.length === count
    ? work(nodes)
    : withServer(
        join(folder, String(nodes.length)),
        (node) => withNodes(count, folder, args, work, [...nodes, node]),
        args,
      );

/** Rows after all readings, in every partition, which close the windows before them. */
async function mark(kafka, hour) {
  const ts = new Date(Date.now() - (24 - hour) * 3_600_000);
  const rows = Array.from({ length: MARKED_DEVICES }, (_, i) =>
    JSON.stringify({ ts, device: `mark ${i}`, reading: 0 }),
  );
  for (let partition = 0; partition < PARTITIONS; partition++)
    await kafka.kcat(["-P", "-t", "readings", "-p", partition], rows.join("\n"));
}

function measure({ data, rows, duckdb, output }, kafka, count) {
  const [name, folder] = [`of${count}`, join(data, "nodes")];
  return withNodes(count, folder, ["--kafka", `kafka://${kafka.brokers}/${name}`], async (nodes) => {
    const [{ db }] = nodes;
    const [pids, expected] = [nodes.map(({ pid }) => pid), await duckdb.count()];
    const read = (messages, ...options) => kafka.kcat(["-C", "-t", name, "-c", messages, ...options]);
    await db.exec(`create external stream r (ts datetime64(3), device string, reading float64)
        settings url = 'kafka://${kafka.brokers}/readings?start=earliest', event_time_column = 'ts';
      create external stream o settings url = '${await kafka.createTopic(name, PARTITIONS)}'`);
    const view = `${QUERIES.tumble.tidemark} settings delay = '2s', late_policy = 'drop'`;
    // As for Flink, a first run warms the processes up.
    await db.exec(`create materialized view warm as ${view}`);
    await db.idle();
    await db.exec("drop view warm");
    const before = [cpuOf(pids), cpuOf([kafka.pid()])];
    const seconds = await secondsOf(async () => {
      await db.exec(`create materialized view m into o as ${view}`);
      writeFileSync(output, await read(expected));
    });
    const [own, broker] = [cpuOf(pids) - before[0], cpuOf([kafka.pid()]) - before[1]];
    await duckdb.check(output);
    await db.idle();
    const plan = JSON.stringify(await (await db.query("explain view m")).toArray());
    const cells = {
      seconds: round(seconds, 2),
      "readings/s": Math.round(rows / seconds),
      "nodes' µs a reading": round((own / rows) * 1e6, 2),
      "broker's µs": round((broker / rows) * 1e6, 2),
      "bytes exchanged": round(/(\d+) bytes exchanged/.exec(plan)[1] / rows, 1),
    };
    if (count < PARTITIONS) return cells;
    const resumed = await secondsOf(async () => {
      process.kill(pids.at(-1), "SIGKILL");
      await mark(kafka, 2);
      await read(expected + MARKED_DEVICES, "-f", "");
    });
    return { ...cells, "s to resume": round(resumed, 1) };
  }).finally(() => rmSync(folder, { recursive: true }));
}

/** The topic `readings` is loaded, and DuckDB has the rows to expect. */
export async function benchCluster(bench, kafka, input) {
  const checkpoints = join(bench.data, "flink-checkpoints");
  const peer =
    bench.flink &&
    (await timeFlink(bench.flink, {
      inputs: { r: input },
      queries: { tumble: QUERIES.tumble.flink },
      warmUp: QUERIES.filter.flink,
      settings: {
        ...kafkaConnector(),
        "execution.checkpointing.interval": "1 s",
        "execution.checkpointing.dir": pathToFileURL(checkpoints),
      },
      sink: `${topicOptions(kafka.brokers, (await kafka.createTopic("of-flink", PARTITIONS)).split("/").at(-1))},
        'format' = 'json', 'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = 'flink',
        'properties.transaction.timeout.ms' = '60000'`,
    }));
  rmSync(checkpoints, { recursive: true, force: true });
  await mark(kafka, 1);
  const table = {};
  for (const count of [1, 2, PARTITIONS]) {
    const cells = await measure(bench, kafka, count);
    table[`cluster of ${count}`] = { ...cells, ...(peer && flinkCells(peer.tumble, cells.seconds)) };
  }
  console.table(table);
}
