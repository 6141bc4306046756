/** The entry of a worker thread, which runs one lane of a job. */

import { type MessagePort, parentPort } from "node:worker_threads";
import { type FileConnectorSpec, fileConnectors } from "./connectors/files/file-reader.ts";
import { Lane } from "./runtime/lane.ts";
import type { Assignment } from "./runtime/threads.ts";

const coordinator = parentPort as MessagePort;

coordinator.once("message", ({ spec, lane: index, connectors, peers }: Assignment) => {
  const lane = new Lane(
    spec,
    index,
    {
      toLane: (other, message) => (peers[other] ?? coordinator).postMessage(message),
      toCoordinator: (message) => coordinator.postMessage(message),
    },
    fileConnectors(spec.plan, connectors as FileConnectorSpec),
  );
  for (const port of [coordinator, ...peers]) port?.on("message", (message) => lane.receive(message));
});
