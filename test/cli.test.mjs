import { appendFileSync, existsSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { start, tidemark } from "./support/cli.mjs";
import { folderWith, ndjson } from "./support/run.mjs";

const read = (folder, name) => readFileSync(join(folder, name), "utf8");
const recordsIn = (text) =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
const READINGS = Array.from({ length: 3000 }, (_, i) => ({ t: i, device: `d${i % 37}`, v: i % 5 }));
const COUNTS = "select count(*) as n from tumble(r, t, 10s) group by window_end";

describe("outputs", () => {
  test("rows go to standard output, and the count to standard error", async () => {
    const folder = folderWith({ "job.sql": "select a + 1 as b from r", "r.csv": "a\n1\n2\n" });
    const { status, stdout, stderr } = await tidemark(folder, ["run", "job.sql", "-i", "r=r.csv"]);
    expect([status, stdout]).toEqual([0, '{"b":2}\n{"b":3}\n']);
    expect(stderr).toMatch(/^2 rows read, 2 rows written/);
  });

  test("the extension gives the format", async () => {
    const folder = folderWith({
      "r.ndjson": ndjson([
        { a: 1, b: "x,y" },
        { a: null, b: { c: 2 } },
      ]),
    });
    const files = { csv: "o.csv", tsv: "o.tsv", array: "o.json", packed: "o.ndjson.gz", none: "none.json" };
    const sql = Object.keys(files).map((name) => `select a, b into ${name} from r where ${name !== "none"}`);
    await tidemark(folder, [
      "run",
      "-e",
      sql.join(";"),
      "-i",
      "r=r.ndjson",
      ...Object.entries(files).flatMap((pair) => ["-o", pair.join("=")]),
    ]);
    expect(read(folder, "o.csv")).toBe('a,b\n1,"x,y"\n,"{""c"":2}"\n');
    expect(read(folder, "o.tsv")).toBe('a\tb\n1\t"x,y"\n\t"{""c"":2}"\n');
    expect(JSON.parse(read(folder, "o.json"))).toEqual(recordsIn(read(folder, "r.ndjson")));
    expect(gunzipSync(readFileSync(join(folder, "o.ndjson.gz"))).toString()).toBe(read(folder, "r.ndjson"));
    expect(JSON.parse(read(folder, "none.json"))).toEqual([]);
  });

  test("a table lines up wide characters, and shows control characters as text", async () => {
    const folder = folderWith({
      "r.ndjson": ndjson([
        { name: "東京", n: 5 },
        { name: "\u001b[2J", n: null },
      ]),
    });
    const { stdout } = await tidemark(folder, [
      "run",
      "-e",
      "select * from r",
      "-i",
      "r=r.ndjson",
      "--format",
      "table",
    ]);
    expect(stdout.split("\n")).toEqual([
      "name          n",
      "─────────  ────",
      "東京          5",
      "\\u001b[2J  NULL",
      "",
    ]);
  });

  test("a folder gets a file for each shard, the same at any thread count, and loses an earlier run's", async () => {
    const folder = folderWith({
      "r.ndjson": ndjson(READINGS),
      "two/part-00042.ndjson": "old",
      "two/notes.txt": "mine",
    });
    const sql = "SELECT * INTO [output] FROM [input] PARTITION BY device INTO 10";
    const shardsIn = async (name, threads) => {
      await tidemark(folder, [
        "run",
        "-e",
        sql,
        "-i",
        "input=r.ndjson",
        "-o",
        `output=${name}/`,
        "--threads",
        threads,
        "--set",
        "batch_bytes=2KB",
      ]);
      return readdirSync(join(folder, name))
        .filter((file) => file !== "notes.txt")
        .map((file) => recordsIn(read(folder, `${name}/${file}`)));
    };
    const shards = await shardsIn("one", "1");
    expect(await shardsIn("two", "3")).toEqual(shards);
    expect(read(folder, "two/notes.txt")).toBe("mine");
    expect(shards).toHaveLength(10);
    expect(shards.flat().sort((a, b) => a.t - b.t)).toEqual(READINGS);
    expect(shards.flatMap((rows) => [...new Set(rows.map(({ device }) => device))])).toHaveLength(37);
  });

  test("a key's shard never changes between releases", async () => {
    const folder = folderWith({ "r.ndjson": ndjson(["a", "a key of some length", 7, null].map((k) => ({ k }))) });
    await tidemark(folder, ["run", "-e", "select * from r partition by k into 100", "-i", "r=r.ndjson", "-o", "out/"]);
    const filled = readdirSync(join(folder, "out")).flatMap((file) =>
      recordsIn(read(folder, `out/${file}`)).map(({ k }) => `${file} ${k}`),
    );
    expect(filled).toMatchInlineSnapshot(`
      [
        "part-00006.ndjson null",
        "part-00021.ndjson a",
        "part-00042.ndjson 7",
        "part-00083.ndjson a key of some length",
      ]
    `);
  });

  test("each PartitionId is a file", async () => {
    const folder = folderWith({ "r.csv": "PartitionId,v\n3,a\n0,b\n3,c\n" });
    await tidemark(folder, [
      "run",
      "-e",
      "SELECT v INTO output FROM r PARTITION BY PartitionId",
      "-i",
      "r=r.csv",
      "-o",
      "out/",
      "--format",
      "csv",
    ]);
    expect(readdirSync(join(folder, "out")).map((file) => [file, read(folder, `out/${file}`)])).toEqual([
      ["part-00000.csv", "v\nb\n"],
      ["part-00003.csv", "v\na\nc\n"],
    ]);
  });

  test("a failed run leaves an existing output as it was", async () => {
    const packed = gzipSync(ndjson(Array.from({ length: 300_000 }, (_, i) => ({ i }))));
    const folder = folderWith({ "r.ndjson.gz": packed.subarray(0, -100), "out.ndjson": "before" });
    const { status, stderr } = await tidemark(folder, [
      "run",
      "-e",
      "select * from r",
      "-i",
      "r=r.ndjson.gz",
      "-o",
      "out.ndjson",
    ]);
    expect([status, read(folder, "out.ndjson"), readdirSync(folder)]).toEqual([
      1,
      "before",
      ["out.ndjson", "r.ndjson.gz"],
    ]);
    expect(stderr).toContain("r.ndjson.gz is damaged or cut short");
  });

  test("so does an interrupted one", async () => {
    const folder = folderWith({ "out.ndjson": "before" });
    const sql = "select * into kept from r; select * into shown from r";
    const { child, done, until } = start(folder, ["run", "-e", sql, "-i", "r=-", "-o", "kept=out.ndjson"]);
    child.stdin.write(ndjson(READINGS).repeat(40));
    await until((text) => text !== "");
    child.kill("SIGINT");
    expect([(await done).status, read(folder, "out.ndjson"), readdirSync(folder)]).toEqual([
      130,
      "before",
      ["out.ndjson"],
    ]);
  });

  test("a closed pipe ends the run quietly", async () => {
    const folder = folderWith({ "r.ndjson": ndjson(READINGS).repeat(100) });
    const { child, done, until } = start(folder, ["run", "-e", "select * from r", "-i", "r=r.ndjson"]);
    await until((text) => text !== "");
    child.stdout.destroy();
    expect(await done).toMatchObject({ status: 0, stderr: "" });
  });

  test("and loudly, if other outputs are left unfinished", async () => {
    const folder = folderWith({ "r.ndjson": ndjson(READINGS).repeat(100) });
    const sql = "select * into a from r select * into b from r";
    const { child, done, until } = start(folder, ["run", "-e", sql, "-i", "r=r.ndjson", "-o", "a=a.ndjson"]);
    await until((text) => text !== "");
    child.stdout.destroy();
    expect(await done).toMatchObject({ status: 1, stderr: expect.stringContaining("not finished") });
  });

  test("results that outnumber a round's share still come whole and in order", async () => {
    const folder = folderWith({ "r.ndjson": ndjson(Array.from({ length: 900 }, (_, k) => ({ k, t: k % 3 }))) });
    const sql = "select k, to_unix_timestamp(window_end) as e from hop(r, t, 1s, 400s) group by k, window_end";
    await tidemark(folder, ["run", "-e", sql, "-i", "r=r.ndjson", "-o", "out.ndjson", "--threads", "2"]);
    const rows = recordsIn(read(folder, "out.ndjson"));
    expect(new Set(rows.map(({ k, e }) => `${k} ${e}`)).size).toBe(360_000);
    expect([rows.length, rows.every((row, i) => i === 0 || row.e >= rows[i - 1].e)]).toEqual([360_000, true]);
  });
});

describe("rejected and late rows", () => {
  test("are saved with their place and reason, and rejections give status 3", async () => {
    const folder = folderWith({ "r.ndjson": '{"t":20}\n{"t":\n{"t":5}\n' });
    const flags = ["--set", "delay=1s", "--rejected", "bad.ndjson", "--late", "late.ndjson"];
    const { status, stdout, stderr } = await tidemark(folder, ["run", "-e", COUNTS, "-i", "r=r.ndjson", ...flags]);
    expect([status, stdout]).toEqual([3, '{"n":1}\n']);
    expect(stderr).toMatch(/rejected: r.ndjson:2: it is not valid JSON[\s\S]*1 row rejected[\s\S]*1 row late/);
    const place = { input: "r", file: "r.ndjson", reason: expect.any(String) };
    expect(recordsIn(read(folder, "bad.ndjson"))).toEqual([{ ...place, line: 2, row: '{"t":' }]);
    expect(recordsIn(read(folder, "late.ndjson"))).toEqual([
      {
        ...place,
        line: 3,
        row: '{"t":5}',
        event_time: "1970-01-01T00:00:05.000Z",
        watermark: "1970-01-01T00:00:19.000Z",
      },
    ]);
  });

  test("a row from the future is reported", async () => {
    const folder = folderWith({ "r.ndjson": '{"t":"2999-01-01"}\n' });
    const { status, stderr } = await tidemark(folder, ["run", "-e", COUNTS, "-i", "r=r.ndjson", "--set", "delay=1s"]);
    expect([status, stderr]).toEqual([0, expect.stringContaining("1 row dated over 5 minutes in the future")]);
  });
});

describe("inputs", () => {
  const files = {
    "in/b10.ndjson": '{"v":3}\n',
    "in/b9.ndjson.gz": gzipSync('{"v":2}\n'),
    "in/a/x.json": '[{"v":1}]',
    "in/empty.ndjson": "",
    "in/_SUCCESS": "",
  };

  test.each([
    ["in", [1, 2, 3]],
    ["in/b*", [2, 3]],
    ["in/**/*.json", [1]],
  ])("%s is read in the order of its names", async (path, values) => {
    const { stdout } = await tidemark(folderWith(files), ["run", "-e", "select v from r", "-i", `r=${path}`]);
    expect(recordsIn(stdout).map(({ v }) => v)).toEqual(values);
  });

  test.each([
    ["JSON Lines", ndjson(READINGS).repeat(20)],
    ["gzip", gzipSync(ndjson(READINGS).repeat(20))],
    [
      "CSV",
      `t,v\n${READINGS.map(({ t, v }) => `${t},"${v}"\n`)
        .join("")
        .repeat(20)}`,
    ],
  ])("standard input may be %s, and nothing in it is late", async (_, stdin) => {
    const { stdout } = await tidemark(
      folderWith(),
      ["run", "-e", COUNTS, "-i", "r=-", "--threads", "2", "--set", "batch_bytes=50KB"],
      { stdin },
    );
    expect(stdout).toBe('{"n":200}\n'.repeat(300));
  });

  test("standard input is searched for a field that its start lacks", async () => {
    const stdin = `${ndjson(READINGS).repeat(20)}{"rare":1}\n`;
    expect(
      (await tidemark(folderWith(), ["run", "-e", "select sum(rare) as s from r", "-i", "r=-"], { stdin })).stdout,
    ).toBe('{"s":1}\n');
    expect(
      (await tidemark(folderWith(), ["run", "-e", "select rate from r", "-i", "r=-"], { stdin })).stderr,
    ).toContain('did you mean "rare"?');
  });

  test("the host's zone and locale change nothing", async () => {
    const env = { TZ: "Pacific/Chatham", LC_ALL: "tr_TR.UTF-8" };
    const { stdout } = await tidemark(
      folderWith(),
      ["run", "-e", "select hour('1 Mar 2026 09:00') as h, lower('I') as i"],
      { env },
    );
    expect(stdout).toBe('{"h":9,"i":"i"}\n');
  });
});

describe("--follow", () => {
  test("a pipe's windows appear as they close", async () => {
    const { child, done, until } = start(folderWith(), ["run", "-e", COUNTS, "-i", "r=-", "--follow"]);
    child.stdin.write('{"t":1}\n{"t":2}\n{"t":10}\n{"t":');
    expect(await until((text) => text !== "")).toBe('{"n":2}\n');
    child.stdin.end('3}\n{"t":11}\n{"t":12}');
    expect(await done).toMatchObject({
      status: 0,
      stdout: '{"n":2}\n{"n":3}\n',
      stderr: expect.stringContaining("1 row late"),
    });
  });

  test("a growing file's do too, until the run is stopped", async () => {
    const folder = folderWith({ "r.csv": "t\n1\n15\n" });
    const { child, done, until } = start(folder, ["run", "-e", COUNTS, "-i", "r=r.csv", "--follow", "--threads", "2"]);
    await until((text) => text !== "");
    appendFileSync(join(folder, "r.csv"), "16\n20\n");
    await until((text) => text.length > 8);
    child.kill("SIGINT");
    expect(await done).toMatchObject({ status: 0, stdout: '{"n":1}\n{"n":2}\n' });
  });

  test("a file that has no row yet holds up no other", async () => {
    const folder = folderWith({ "in/a.csv": "v\n1\n", "in/b.csv": "" });
    const { done, until } = start(folder, ["run", "-e", "select v from r limit 2", "-i", "r=in", "--follow"]);
    await until((text) => text !== "");
    appendFileSync(join(folder, "in/b.csv"), "v\n2\n");
    expect((await done).stdout).toBe('{"v":1}\n{"v":2}\n');
  });

  test.each([
    ["a,b\n3,4\n", true, { status: 0, stdout: '{"a":1}\n{"a":3}\n' }],
    ["b,a\n3,4\n", true, { status: 1, stderr: expect.stringContaining("another header") }],
    ["a,b\n30,40\n50,60\n", false, { status: 1, stderr: expect.stringContaining("rewritten") }],
  ])("a file that becomes %j is followed only if that is safe", async (content, isRenamed, outcome) => {
    const folder = folderWith({ "r.csv": "a,b\n1,2\n" });
    const { done, until } = start(folder, ["run", "-e", "select a from r limit 2", "-i", "r=r.csv", "--follow"]);
    await until((text) => text !== "");
    if (isRenamed) renameSync(join(folder, "r.csv"), join(folder, "r.old"));
    writeFileSync(join(folder, "r.csv"), content);
    expect(await done).toMatchObject(outcome);
  });

  test("a LIMIT ends it", async () => {
    const { child, done } = start(folderWith(), ["run", "-e", "select t from r limit 1", "-i", "r=-", "--follow"]);
    child.stdin.write('{"t":1}\n');
    expect(await done).toMatchObject({ status: 0, stdout: '{"t":1}\n' });
  });

  test("a new field that a CSV header has no place for rejects the row", async () => {
    const { child, done, until } = start(folderWith(), [
      "run",
      "-e",
      "select * from r",
      "-i",
      "r=-",
      "--follow",
      "--format",
      "csv",
    ]);
    child.stdin.write('{"a":1}\n');
    await until((text) => text.includes("1"));
    child.stdin.end('{"a":2,"b":3}\n');
    expect(await done).toMatchObject({ status: 3, stdout: "a\n1\n", stderr: expect.stringContaining('the field "b"') });
  });
});

describe("explain", () => {
  const folder = folderWith({ "r.ndjson": ndjson(READINGS) });
  const explained = async (sql) =>
    (
      await tidemark(folder, [
        "explain",
        "-e",
        sql,
        "-i",
        "r=r.ndjson",
        "-o",
        "out/",
        "--threads",
        "2",
        "--set",
        "delay=2s",
      ])
    ).stdout;

  test("shows the aggregate before the exchange, and writes nothing", async () => {
    const sql = `WITH s AS (SELECT * FROM r TIMESTAMP BY t PARTITION BY device INTO 10)
      SELECT device, AVG(v) AS a FROM s PARTITION BY device WHERE v > 0 GROUP BY device, TumblingWindow(minute, 1)`;
    expect(await explained(sql)).toMatchInlineSnapshot(`
      "Stage 1: pieces of the input, on 2 threads
        read      r (r.ndjson, JSON): t, EventEnqueuedUtcTime, device, v
        watermark on t, delay 2s; a timeline for each file or stream
        filter    v > 0
        aggregate partial AVG(v) by device, tumbling 1m (start, end] on t
        exchange  hash(device) into 10 shards

      Stage 2: hash(device) into 10 shards, on 2 threads
        receive   from stage 1
        aggregate final AVG(v) by device, tumbling 1m (start, end] on t
        state     one entry per group and slice of time, until its windows close
        write     output (out/, 10 writers): device, a

      The planner
        dropped a second exchange by hash(device) into 10 shards: the rows have that scheme already
        moved the exchange by hash(device) into 10 shards after a partial aggregate, so that it carries groups and not rows
      "
    `);
    expect(existsSync(join(folder, "out"))).toBe(false);
  });

  test.each([
    [
      "SELECT v, COUNT(*) INTO output FROM r PARTITION BY device INTO 4 GROUP BY v",
      "added an exchange into hash(v) into 4 shards",
    ],
    [
      "SELECT * INTO output FROM r PARTITION BY device INTO 2 UNION r PARTITION BY v INTO 6",
      "to hash(device) into 6 shards",
    ],
    ["select v, max(n) from (select v, count(*) as n from r group by v) group by v", "no exchange is needed"],
  ])("%s", async (sql, expected) => {
    expect(await explained(sql)).toContain(expected);
  });
});

describe("refusals", () => {
  const folder = folderWith({ "r.csv": "a\n1\n", "book.csv": "PK\x03\x04..." });

  test.each([
    [["run"], 2, "give either a file of SQL or -e SQL"],
    [["run", "-e", "select 1", "--thread", "2"], 2, "Did you mean --threads?"],
    [["run", "-e", "select 1", "--threads", "0"], 2, "--threads takes a number from 1 to 64"],
    [["run", "-e", "select 1", "--set", "delay=soon"], 2, "delay takes a duration"],
    [["run", "-e", "select 1", "-o", "outptu=o.csv"], 2, 'did you mean "output"?'],
    [["run", "-e", "select * from r", "-i", "r=r.csv", "-o", "r.csv"], 2, "would overwrite the input"],
    [["run", "-e", "select * from r", "-i", "r=r.csv", "--event-time", "b"], 1, "has no such column"],
    [["run", "-e", "select * from r", "-i", "r=gone.csv"], 1, "there is no file gone.csv"],
    [["run", "-e", "select * from r", "-i", "r=book.csv"], 1, "an Excel workbook"],
    [["run", "-e", "select 1", "-o", "gone/o.csv"], 1, "there is no folder gone"],
    [["run", "-e", `select ${"(".repeat(5000)}1`], 1, "nested more than 250 levels"],
  ])("%j", async (args, status, message) => {
    expect(await tidemark(folder, args)).toMatchObject({ status, stderr: expect.stringContaining(message) });
    expect(statSync(join(folder, "r.csv")).size).toBe(4);
  });

  test("SQL within the limits on nesting runs", async () => {
    const sql = `select ${"abs(".repeat(240)}1${")".repeat(240)} as a, ${Array(450).fill("1").join(" + ")} as b`;
    expect((await tidemark(folder, ["run", "-e", sql, "--threads", "2"])).stdout).toBe('{"a":1,"b":450}\n');
  });

  test("a query that reaches its memory limit says so", async () => {
    const args = ["run", "-e", COUNTS, "-i", "r=-", "--set", "memory_limit=1MB", "--set", "batch_bytes=1KB"];
    const { status, stderr } = await tidemark(folder, args, { stdin: ndjson(READINGS) });
    expect([status, stderr]).toEqual([1, expect.stringMatching(/reached its memory limit[\s\S]*declare a delay/)]);
  });

  test.each(["file", "pipe"])(
    "a record past the limit is refused, and one below it is read from a %s",
    async (kind) => {
      const outcome = (megabytes) => {
        const content = `{"a":1}\n{"a":2,"b":"${"x".repeat(megabytes * 2 ** 20)}"}\n`;
        const args = ["run", "-e", "select sum(a) as s from r", "-i", kind === "file" ? "r=r.ndjson" : "r=-"];
        return tidemark(folderWith({ "r.ndjson": content }), args, { stdin: content });
      };
      expect((await outcome(30)).stdout).toBe('{"s":3}\n');
      expect(await outcome(70)).toMatchObject({ status: 1, stderr: expect.stringContaining("is longer than 32 MB") });
    },
  );
});
