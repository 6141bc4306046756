import { TidemarkError } from "../data/errors.ts";
import type { FilePlan } from "../database/files/file-plan.ts";
import { planOnFiles } from "../database/files/file-plan.ts";
import type { FileRequest } from "../database/files/file-request.ts";
import type { RunOptions } from "../database/files/file-run.ts";
import { FileRun } from "../database/files/file-run.ts";
import { Threads } from "../runtime/threads.ts";
import { requestOf, sqlOf, threadCountOf } from "./arguments.ts";
import { type Flags, SUCCEEDED } from "./flags.ts";
import { reportFailure } from "./messages.ts";
import { explain, run } from "./run.ts";

export interface Prepared {
  readonly planned: FilePlan;
  readonly threadCount: number;
  createRun(options: RunOptions): FileRun;
}

async function onFiles(request: FileRequest, flags: Flags, runs: boolean): Promise<Prepared> {
  const known = threadCountOf(flags, request);
  // The workers load while this thread samples the inputs and plans.
  const early = runs && known !== undefined ? new Threads(known) : undefined;
  const planned = await planOnFiles(request);
  const isShort = planned.inputs.every(({ parts }) =>
    parts.every((part) => part.origin.file !== undefined || part.isShort),
  );
  const threadCount = known ?? (threadCountOf(flags, request, isShort ? 0 : Infinity) as number);
  return {
    planned,
    threadCount,
    createRun: (options) => new FileRun(planned, { ...options, threads: early ?? new Threads(threadCount) }),
  };
}

/** Returns the exit status. */
export async function runCommand(
  name: "run" | "explain",
  file: string | undefined,
  flags: Flags,
  prepare = onFiles,
): Promise<number> {
  let [sql, outputCount] = ["", 0];
  // Whoever was reading has had enough, which is no failure. The sink hears of any other error.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  try {
    sql = sqlOf(file, flags);
    const prepared = await prepare(await requestOf(sql, flags), flags, name === "run");
    outputCount = prepared.planned.plan.outputs.length;
    return name === "run"
      ? await run(prepared.planned, prepared.createRun, flags)
      : explain(prepared.planned, prepared.threadCount);
  } catch (error) {
    const isClosed = (error as NodeJS.ErrnoException).code === "EPIPE";
    if (isClosed && outputCount <= 1) return SUCCEEDED;
    const message = "the reader of one output closed it, so the others were not finished";
    return reportFailure(
      isClosed ? new TidemarkError({ code: "closed_output", message }) : error,
      sql,
      file ?? "query",
    );
  }
}
