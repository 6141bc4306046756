import { MessageChannel, type MessagePort, Worker } from "node:worker_threads";
import type { CoordinatorMessage, JobSpec, LaneMessage } from "./messages.ts";

/** The first message that a worker gets. */
export interface Assignment {
  readonly spec: JobSpec;
  readonly lane: number;
  /** What the worker builds its connectors from. */
  readonly connectors: unknown;
  /** To the other workers, by lane. Lane 0 is on the coordinator's thread. */
  readonly peers: readonly (MessagePort | undefined)[];
}

/** The worker threads of a job: one fewer than its lanes. They can be started before the job is planned. */
export class Threads {
  private readonly workers: Worker[];
  private failure: Error | undefined;
  private onFailure = (error: Error): void => {
    this.failure = error;
  };

  constructor(laneCount: number) {
    this.workers = Array.from(
      { length: laneCount - 1 },
      () => new Worker(new URL("../../dist/worker.cjs", import.meta.url), { execArgv: [] }),
    );
    for (const worker of this.workers) worker.on("error", (error) => this.onFailure(error));
  }

  get laneCount(): number {
    return this.workers.length + 1;
  }

  assign(spec: JobSpec, connectors: unknown, receive: (message: LaneMessage | CoordinatorMessage) => void): void {
    this.onFailure = (failure) => receive({ failure });
    if (this.failure !== undefined) this.onFailure(this.failure);
    const peers = Array.from({ length: this.laneCount }, (): MessagePort[] => []);
    for (let lane = 1; lane < this.laneCount; lane++) {
      for (let other = lane + 1; other < this.laneCount; other++) {
        const { port1, port2 } = new MessageChannel();
        [peers[lane][other], peers[other][lane]] = [port1, port2];
      }
      const assignment: Assignment = { spec, lane, connectors, peers: peers[lane] };
      this.workers[lane - 1].on("message", receive).postMessage(assignment, peers[lane].filter(Boolean));
    }
  }

  send(lane: number, message: LaneMessage): void {
    this.workers[lane - 1].postMessage(message);
  }

  async stop(): Promise<void> {
    await Promise.all(this.workers.map((worker) => worker.terminate()));
  }
}
