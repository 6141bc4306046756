#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Command, CommanderError, Option } from "commander";
import { runCommand } from "./command.ts";
import { DEFAULT_DATA_FOLDER, FAILED, type Flags, SUCCEEDED, WRONG_USAGE } from "./flags.ts";

const EXAMPLES = `
Examples:
  tidemark run -e "select count(*) from tumble(trips, 1h) group by window_end" \\
    -i trips=trips.csv --event-time trips=dropoff
  tidemark run job.sql -i input='logs/*.ndjson.gz' -o output=results/ --set delay=5s
  tail -f app.ndjson | tidemark run job.sql -i input=- --follow

In CSV output, text that a spreadsheet would run gets a ' before it; --set escape_formulas=false turns that off.

Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but some rows were rejected.`;

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const { version, description } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
const program = new Command("tidemark")
  .description(description)
  .version(version)
  .showHelpAfterError("Add --help to see the options.")
  .exitOverride();

function addCommand(name: "run" | "explain", summary: string): void {
  program
    .command(name)
    .description(summary)
    .argument("[job.sql]", "a file of SQL")
    .option("-e, --execute <sql>", "SQL, in place of a file")
    .option("-i, --input <name=path>", "an input: a file, a folder, a glob, or - for standard input", repeated)
    .option("--reference <name=path>", "an input that is a table of reference data", repeated)
    .option("-o, --output <name=path>", "an output: a file, or a folder/ for a file per shard", repeated)
    .option("--event-time <name=column>", "the column that holds an input's event time", repeated)
    .option("--set <key=value>", "a setting such as delay=5s; name.key=value for one input", repeated)
    .option("--threads <n>", "how many threads to use (default: one per core, for large inputs)")
    .addOption(
      new Option(
        "--format <format>",
        "of standard output and folders (default: table on a terminal, else ndjson)",
      ).choices(["table", "ndjson", "json", "csv", "tsv"]),
    )
    .option("--rejected <path>", "write the rejected rows here, with their reasons")
    .option("--late <path>", "write the late rows here, with their reasons")
    .option("-f, --follow", "keep reading pipes and growing files, and write windows as they close")
    .option("-q, --quiet", "print no progress and no closing count")
    .optionsGroup("For inputs where detection is not enough:")
    .option("--input-format <format>", "ndjson, json, csv or tsv")
    .option("--encoding <name>", "such as utf-16le or windows-1252")
    .option("--delimiter <character>", "of CSV; tab for a tab")
    .option("--header <true|false>", "whether CSV has a header")
    .option("--skip-lines <n>", "lines to skip before the header")
    .option("--decimal <.|,>", "the decimal mark of CSV")
    .option("--date-order <dmy|mdy>", "how to read 03/04/2026")
    .option("--epoch-unit <unit>", "of times that are numbers: s, ms, us, ns, excel or digits")
    .option("--timezone <zone>", "of times without an offset, and of calendar windows")
    .addHelpText("after", EXAMPLES)
    .action(async (file: string | undefined, flags: Flags) => {
      process.exitCode = await runCommand(name, file, flags);
    });
}

addCommand("run", "run SQL on files and pipes");
addCommand("explain", "show the stages, keys, shard counts and state of a run, without running it");

/** These commands are bundles of their own, so that a run does not load them. */
const bundled = (name: string) => createRequire(import.meta.url)(`../../dist/cli/${name}.cjs`);

program
  .command("serve")
  .description("keep streams and views, and serve them over HTTP")
  .option("--data <folder>", "where to keep them", DEFAULT_DATA_FOLDER)
  .option("--host <address>", "to listen on", "127.0.0.1")
  .option("--port <n>", "to listen on; 0 picks a free one", "7878")
  .option("--threads <n>", "the most that one query uses (default: one per core)")
  .option("--allow-javascript", "let SQL define functions in JavaScript, which run with the server's rights")
  .addOption(new Option("--log-level <level>").choices(["debug", "info", "warn", "error", "silent"]).default("info"))
  .action(async (flags) => {
    process.exitCode = await (bundled("serve") as typeof import("./serve.ts")).serve(flags, version);
  });

program
  .command("sql")
  .description("a SQL shell on a server")
  .option("--url <url>", "of the server", "http://127.0.0.1:7878")
  .option("--data <folder>", "the server's folder, for its token, unless TIDEMARK_TOKEN is set")
  .option("-e, --execute <sql>", "run this and leave")
  .addOption(new Option("--format <format>", "(default: table on a terminal)").choices(["table", "ndjson"]))
  .action(async (flags) => {
    process.exitCode = await (bundled("shell") as typeof import("./shell.ts")).shell(flags);
  });

program
  .parseAsync()
  .catch((error) => {
    if (!(error instanceof CommanderError)) console.error(error);
    process.exitCode = !(error instanceof CommanderError) ? FAILED : error.exitCode === 0 ? SUCCEEDED : WRONG_USAGE;
  })
  // An input that is still open, or a worker that is still loading, must not keep the process.
  .then(() => process.stderr.write("", () => process.stdout.write("", () => process.exit())));
