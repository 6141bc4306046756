import { constants } from "node:os";
import { byteSizeOf, formatName } from "../connectors/files/file-input.ts";
import { StreamSink } from "../connectors/files/file-sinks.ts";
import { fail } from "../data/errors.ts";
import type { FilePlan } from "../database/files/file-plan.ts";
import type { FileRun, RunOptions } from "../database/files/file-run.ts";
import type { LocatedIncident } from "../database/files/incident-log.ts";
import { explainPlan } from "../plan/explain.ts";
import type { Totals } from "../runtime/job.ts";
import { type Flags, REJECTED_ROWS, SUCCEEDED } from "./flags.ts";
import { counted, printable, say } from "./messages.ts";
import { Progress } from "./progress.ts";
import { TableSink } from "./table.ts";

const INCIDENTS_SHOWN = { rejected: 5, late: 3 };

export function explain({ plan, inputs, destination, warnings, labels }: FilePlan, threads: number): number {
  for (const warning of warnings) say(`note: ${warning}`);
  const input = (name: string): string => {
    const label = labels?.input(name.split("#")[0]);
    if (label !== undefined) return label;
    const parts = inputs.find(({ options }) => options.name === name)?.parts ?? [];
    return `${parts.length === 1 ? parts[0].origin.label : counted(parts.length, "file")}, ${formatName(parts[0])}`;
  };
  const text = explainPlan(plan, {
    threads,
    input,
    output: (name) => labels?.output(name) ?? destination(name).path ?? "standard output",
  });
  process.stdout.write(text.split("\n").map(printable).join("\n"));
  return SUCCEEDED;
}

export async function run(
  planned: FilePlan,
  createRun: (options: RunOptions) => FileRun,
  flags: Flags,
): Promise<number> {
  const { isLive, plan, destination } = planned;
  for (const warning of planned.warnings) say(`note: ${warning}`);
  const printsRows = plan.outputs.some(({ name }) => destination(name).path === undefined);
  if (printsRows && flags.format === "parquet" && process.stdout.isTTY)
    fail("usage", "Parquet cannot be written to a terminal", undefined, "name a file with -o out.parquet");
  const isTable = printsRows && (flags.format === "table" || (flags.format === undefined && process.stdout.isTTY));
  const showsProgress =
    process.stderr.isTTY && !flags.quiet && !isLive && (isTable || !printsRows || !process.stdout.isTTY);
  const progress = showsProgress ? new Progress(totalBytes(planned)) : undefined;
  const shown = { rejected: 0, late: 0 };
  const held: string[] = [];
  const show = (kind: keyof typeof shown, incidents: readonly LocatedIncident[]): void => {
    for (const { file, line, reason, text } of incidents.slice(0, INCIDENTS_SHOWN[kind] - shown[kind])) {
      shown[kind]++;
      const message = `${kind}: ${file === undefined ? `the result ${text.slice(0, 200)}` : `${file}:${line}`}: ${reason}`;
      if (isLive) say(message);
      else held.push(message);
    }
  };

  const fileRun = createRun({
    onTrouble: (trouble) => say(trouble === undefined ? "note: it is back" : `note: waiting for ${trouble}`),
    rejectedPath: flags.rejected,
    latePath: flags.late,
    standardOutput: (options) =>
      isTable
        ? new TableSink(isLive, () => progress?.stop())
        : new StreamSink(() => ({ stream: process.stdout }), options),
    onRound: (rejected, late, totals) => {
      show("rejected", rejected);
      show("late", late);
      progress?.update(totals);
    },
  });
  let isStopping = false;
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => {
      // Stopping is how a live run ends, so the first signal lets it write what is due.
      if ((isLive || flags.checkpoint !== undefined) && !isStopping) fileRun.suspend();
      else {
        progress?.stop();
        fileRun.discard();
        process.exit(128 + constants.signals[signal]);
      }
      isStopping = true;
    });
  }

  const { totals, leavesResults } = await fileRun.run().finally(() => progress?.stop());
  for (const message of held) say(message);
  if (leavesResults) say("note: stopped before the input ended, so results that were not yet due are not written");
  if (!flags.quiet || totals.rejected + totals.late + totals.future > 0) say(summary(totals, flags));
  return totals.rejected > 0 ? REJECTED_ROWS : SUCCEEDED;
}

function totalBytes({ inputs }: FilePlan): number | undefined {
  const bytes = inputs.flatMap(({ parts }) => parts).reduce((total, part) => total + byteSizeOf(part), 0);
  return bytes > 0 && bytes < Infinity ? bytes : undefined;
}

function summary({ read, written, rejected, late, future, corrected }: Totals, flags: Flags): string {
  const where = (path: string | undefined, flag: string) =>
    path === undefined ? `${flag} PATH saves them` : `in ${path}`;
  return [
    `${counted(read, "row")} read, ${counted(written, "row")} written`,
    rejected > 0 && `${counted(rejected, "row")} rejected (${where(flags.rejected, "--rejected")})`,
    late > 0 && `${counted(late, "row")} late (${where(flags.late, "--late")})`,
    corrected > 0 && `${counted(corrected, "row")} late and taken in`,
    future > 0 && `${counted(future, "row")} dated over 5 minutes in the future (kept)`,
    `${(performance.now() / 1000).toFixed(2)} s`,
  ]
    .filter(Boolean)
    .join(", ");
}
