// Whole damaged files, so that detection, unpacking and framing meet them before the decoders do.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { folderWith, ndjson, run } from "../support/run.mjs";
import { mutatedBytes, mutatedJson, ODD_VALUES } from "./mutator.mjs";
import { unlessRefused } from "./oracle.mjs";

const folder = folderWith();
const QUERIES = [
  "select * from r",
  "select * from r order by v",
  "select k, sum(v), max(t), count(distinct o) from r group by k",
  "select count(), max(o.a) from tumble(r, t, 1s) group by window_end",
];

const rowsOf = (random) =>
  random.many(1 + random.below(12), (i) => ({
    k: random.pick(["a", "é", 'x"y', "1,5", "two\nlines", ""]),
    v: random.pick([i, -1.5, 1e21, null]),
    t: random.pick([`2026-03-01T00:00:0${i % 10}Z`, "1/3/2026 10:00", 1.7e12]),
    o: { a: [i, { b: null }] },
  }));

function fileCase(random, name, bytes) {
  const [path, sql] = [join(folder, name), random.pick(QUERIES)];
  const read = (batchBytes) => unlessRefused(run(sql, { input: [`r=${path}`] }, { batchBytes }));
  const batchBytes = 1 + random.below(200);
  return {
    input: `${sql}, on ${name}: ${JSON.stringify(bytes.toString("latin1"))}`,
    async check() {
      writeFileSync(path, bytes);
      const [whole, pieces] = [await read(), await read(batchBytes)];
      for (const line of whole?.lines ?? []) JSON.parse(line);
      if (sql !== QUERIES[0]) return;
      const summaryOf = (result) => result && [result.text, result.rejected.map(({ line }) => line).sort()];
      assert.deepEqual(summaryOf(pieces), summaryOf(whole), `batches of ${batchBytes} bytes give another answer`);
    },
  };
}

function textCase(random, name, text, words) {
  const encoded = random.pick(
    [text, text, text, `\ufeff${text}`]
      .map((each) => Buffer.from(each))
      .concat(Buffer.from(`\ufeff${text}`, "utf16le"), Buffer.from(text, "latin1")),
  );
  if (random.chance(0.1)) return fileCase(random, `${name}.gz`, mutatedBytes(random, gzipSync(encoded)));
  return fileCase(random, name, mutatedBytes(random, encoded, [...words, ...ODD_VALUES, "\n", "\r", "\r\n"]));
}

export function json(random) {
  const rows = rowsOf(random);
  const text = random.pick([
    ndjson(rows),
    JSON.stringify(rows),
    JSON.stringify(rows, null, 1),
    rows.map((row) => JSON.stringify(row, null, 1)).join("\n"),
  ]);
  const name = random.pick(["r.json", "r.ndjson", "r"]);
  return random.chance(0.4)
    ? fileCase(random, name, Buffer.from(mutatedJson(random, text)))
    : textCase(random, name, text, '{}[],:"\\');
}

export function csv(random) {
  const delimiter = random.pick(",;\t|");
  const cell = (value) => (/[",\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
  const rows = rowsOf(random).map(({ k, v, t }) => [k, v, t, "1.234,5"].map(cell));
  const title = random.pick([[], [], [["Report"], []], [[`sep=${delimiter}`]]]);
  const text = [...title, [..."kvto"], ...rows].map((row) => row.join(delimiter)).join(random.pick(["\n", "\r\n"]));
  return textCase(random, random.pick(["r.csv", "r.tsv", "r"]), text, [...',;\t|"#', '""', "sep="]);
}

const parquetFiles = [];

/** DuckDB writes the originals, in each codec and both versions of the format. */
async function writeParquetFiles() {
  const { DuckDBInstance } = await import("@duckdb/node-api");
  const duckdb = await (await DuckDBInstance.create(":memory:", { threads: "1" })).connect();
  const path = join(folder, "original.parquet");
  const query = `select 'k' || i % 3 as k, nullif(i, 4) as v, make_timestamp(i * 400000) as t, {a: [i, null], m: map {'x': i}} as o,
    i / 3 as f, (i / 7)::decimal(30, 2) as d, i > 9 as b, md5(i::text) as text from range(40) as r(i)`;
  for (const codec of ["uncompressed", "uncompressed", "snappy", "gzip", "zstd", "brotli", "lz4_raw"])
    for (const version of ["v1", "v2"]) {
      await duckdb.run(`copy (${query}) to '${path}' (compression ${codec}, parquet_version ${version})`);
      parquetFiles.push(readFileSync(path));
    }
}

/** Only some bytes change, and those after them keep their places, or the footer would lead nowhere. */
export async function parquet(random) {
  if (parquetFiles.length === 0) await writeParquetFiles();
  const bytes = Buffer.from(random.pick(parquetFiles));
  const part = bytes.subarray(random.below(bytes.length)).subarray(0, random.pick([1, 4, 16, 200]));
  mutatedBytes(random, part).copy(part);
  return { ...fileCase(random, "r.parquet", bytes), input: "a Parquet file" };
}
