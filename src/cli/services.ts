/** `run` and `explain` with a URL or `--checkpoint`. It is a bundle of its own, so that a run on files does not load it. */

import type { FileRequest } from "../database/files/file-request.ts";
import { RunFolder } from "../database/files/run-folder.ts";
import { planWithServices } from "../database/files/service-plan.ts";
import { ServiceRun } from "../database/files/service-run.ts";
import { threadCountOf } from "./arguments.ts";
import type { Prepared } from "./command.ts";
import { runCommand } from "./command.ts";
import type { Flags } from "./flags.ts";

async function withServices(request: FileRequest, flags: Flags, runs: boolean): Promise<Prepared> {
  const lanes = flags.threads === undefined ? undefined : threadCountOf(flags, request);
  const folder = await RunFolder.open(runs ? flags.checkpoint : undefined, request, [flags.rejected, flags.late]);
  const planned = await planWithServices(request, folder.profiles);
  return { planned, threadCount: lanes ?? 1, createRun: (options) => new ServiceRun(planned, options, folder, lanes) };
}

export const runWithServices = (name: "run" | "explain", file: string | undefined, flags: Flags): Promise<number> =>
  runCommand(name, file, flags, withServices);
