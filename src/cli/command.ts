import { TidemarkError } from "../data/errors.ts";
import { planOnFiles } from "../database/files/file-plan.ts";
import { Threads } from "../runtime/threads.ts";
import { requestOf, sqlOf, threadCountOf } from "./arguments.ts";
import { type Flags, SUCCEEDED } from "./flags.ts";
import { reportFailure } from "./messages.ts";
import { explain, run } from "./run.ts";

/** Returns the exit status. */
export async function runCommand(name: "run" | "explain", file: string | undefined, flags: Flags): Promise<number> {
  let [sql, outputCount] = ["", 0];
  // Whoever was reading has had enough, which is no failure. The sink hears of any other error.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  try {
    sql = sqlOf(file, flags);
    const request = await requestOf(sql, flags);
    const known = threadCountOf(flags, request);
    // The workers load while this thread samples the inputs and plans.
    const early = name === "run" && known !== undefined ? new Threads(known) : undefined;
    const planned = await planOnFiles(request);
    outputCount = planned.plan.outputs.length;
    const isShort = planned.inputs.every(({ parts }) =>
      parts.every((part) => part.origin.file !== undefined || part.isShort),
    );
    const threadCount = known ?? (threadCountOf(flags, request, isShort ? 0 : Infinity) as number);
    return name === "run"
      ? await run(planned, early ?? new Threads(threadCount), flags)
      : explain(planned, threadCount);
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
