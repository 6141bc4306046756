/** The entry of a worker thread, which runs one lane of a job. */

import { type MessagePort, parentPort } from "node:worker_threads";
import { type FileConnectorSpec, fileConnectors } from "./connectors/files/file-reader.ts";
import { type StreamConnectorSpec, streamConnectors } from "./connectors/streams/stream-reader.ts";
import type { Plan } from "./plan/nodes.ts";
import type { LaneConnectors } from "./runtime/interfaces.ts";
import { Lane } from "./runtime/lane.ts";
import type { Assignment } from "./runtime/threads.ts";
import { folderDisk } from "./storage/disk.ts";

const coordinator = parentPort as MessagePort;

function connectorsOf(plan: Plan, spec: FileConnectorSpec | StreamConnectorSpec): LaneConnectors {
  if (spec.kind === "files") return fileConnectors(plan, spec);
  return streamConnectors(plan, folderDisk(spec.folder), () => spec.fixedNow ?? Date.now());
}

coordinator.once("message", ({ spec, lane: index, connectors, peers }: Assignment) => {
  const lane = new Lane(
    spec,
    index,
    {
      toLane: (other, message) => (peers[other] ?? coordinator).postMessage(message),
      toCoordinator: (message) => coordinator.postMessage(message),
    },
    connectorsOf(spec.plan, connectors as FileConnectorSpec | StreamConnectorSpec),
  );
  for (const port of [coordinator, ...peers]) port?.on("message", (message) => lane.receive(message));
});
