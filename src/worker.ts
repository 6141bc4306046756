/** The entry of a worker thread, which runs one lane of a job. */

import { type MessagePort, parentPort } from "node:worker_threads";
import { type FileConnectorSpec, fileConnectors } from "./connectors/files/file-reader.ts";
import type { ConnectorSpec } from "./connectors/lane-connectors.ts";
import { laneConnectors } from "./connectors/lane-connectors.ts";
import type { Plan } from "./plan/nodes.ts";
import type { LaneConnectors } from "./runtime/interfaces.ts";
import { Lane } from "./runtime/lane.ts";
import type { Assignment } from "./runtime/threads.ts";
import { folderDisk } from "./storage/disk.ts";

const coordinator = parentPort as MessagePort;

function connectorsOf(plan: Plan, spec: FileConnectorSpec | ConnectorSpec): LaneConnectors {
  if (spec.kind === "files") return fileConnectors(plan, spec);
  return laneConnectors(plan, spec, folderDisk(spec.folder), () => spec.fixedNow ?? Date.now());
}

coordinator.once("message", ({ spec, lane: index, connectors, peers }: Assignment) => {
  const lane = new Lane(
    spec,
    index,
    {
      toLane: (other, message) => (peers[other] ?? coordinator).postMessage(message),
      toCoordinator: (message) => coordinator.postMessage(message),
    },
    connectorsOf(spec.plan, connectors as FileConnectorSpec | ConnectorSpec),
  );
  for (const port of [coordinator, ...peers]) port?.on("message", (message) => lane.receive(message));
});
