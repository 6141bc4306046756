/**
 * The coordinator of one run of a plan. It issues rounds, and hands what the lanes report to the sinks.
 *
 * Invariants:
 * 1. A bounded number of rounds is in flight, and none is issued while a sink is full: that is the back-pressure.
 * 2. Rounds complete in order. While a lane has more results to give, rounds carry no new input.
 * 3. A pulse has a round of its own, issued when nothing is in flight or due. A checkpoint does not depend on the lanes.
 */

import { totalmem } from "node:os";
import { fail, TidemarkError } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import type { PackedBatch } from "../data/packing.ts";
import type { Pulse } from "../operators/operator.ts";
import type { Timelines } from "../operators/timelines.ts";
import { nodesOf, type Plan } from "../plan/nodes.ts";
import type { Manifest } from "../storage/lane-archive.ts";
import { Dispatcher } from "./dispatcher.ts";
import type { Holdings } from "./holdings.ts";
import type { Incident, LaneConnectors, Offer, Sink, Source } from "./interfaces.ts";
import { Lane } from "./lane.ts";
import type { CoordinatorMessage, Counts, JobSpec, LaneMessage, Report, Round, SavedState } from "./messages.ts";
import { addCounts, noCounts } from "./messages.ts";
import { OutputMerger } from "./output-merger.ts";
import { layOut, MOST_ROUNDS_IN_FLIGHT, SharedState, type Slot } from "./shared-state.ts";
import type { Threads } from "./threads.ts";

/** All that a job needs to go on from where it was, with any number of threads. */
export interface Checkpoint {
  /** The cursors and timelines. */
  readonly numbers: Float64Array;
  readonly endedParts: readonly boolean[];
  readonly states: ReadonlyMap<number, SavedState>;
}

export interface Totals extends Counts {
  rejected: number;
  bytes: number;
}

export interface JobOptions {
  readonly plan: Plan;
  readonly sources: readonly Source[];
  /** One for each of the plan's outputs, unless its one output goes to `onBatch`. */
  readonly sinks: readonly Sink[];
  readonly threads: Threads;
  /** This thread's connectors, and the plain data from which a worker makes its own. */
  readonly connectors: { readonly own: LaneConnectors; readonly spec: unknown };
  readonly isLive: boolean;
  readonly batchBytes: number | undefined;
  readonly memoryLimit: number | undefined;
  /** If so, the limit is on the job's own state, and not on the process. */
  readonly sharesProcess?: boolean;
  readonly keepsLateRows: boolean;
  readonly from: Checkpoint | undefined;
  /** A corrected view's. Its manifest changes only when the job has settled. */
  readonly archive?: { readonly manifest: Manifest } | undefined;
  /** If set, filtered rows and the load of shards are counted too. */
  onReport?(report: Report): void;
  onBatch?(batch: PackedBatch): void;
  /** Hears of each round, and may hold the job back as a sink does. */
  onRound(rejected: readonly Incident[], late: readonly Incident[], totals: Totals): Promise<unknown> | undefined;
}

const BATCH_BYTES = 2 * 2 ** 20;
const MOST_HEAP_SHARE = 0.8;
const ROUNDS_PER_WEIGHING = 8;

export class Job {
  readonly totals: Totals = { ...noCounts(), rejected: 0, bytes: 0 };
  /** Whether every output has had its last row. */
  isComplete = false;
  stateBytes = 0;
  /** By output, as of the rows that it has been given. */
  outputWatermarks: readonly number[] = [];
  /** How much further the watermarks must move for a session, a join or a sort to have something to give. */
  awaitedMs = Infinity;
  /** When an operator's next timer is due, and the time that timers go by. Set that only when the job has settled. */
  wakeAt = Infinity;
  arrivedBefore = -Infinity;
  private readonly options: JobOptions;
  private readonly memoryLimit: number;
  private readonly shared: SharedState;
  private readonly dispatcher: Dispatcher;
  private readonly lane: Lane;
  private readonly mergers: readonly OutputMerger[];
  private readonly inFlight: {
    readonly round: Round;
    readonly offers: Offer[];
    readonly reports: Report[];
  }[] = [];
  private roundCount = 0;
  private lastWatermarks = "";
  private needsRound = false;
  private isSuspending = false;
  private readonly saved: [node: number, SavedState][] = [];
  private woken: Promise<void> | undefined;
  private failure: Error | undefined;
  private wake = (): void => {};

  constructor(options: JobOptions) {
    const { plan, sources, threads, isLive, from } = options;
    const { laneCount } = threads;
    this.options = options;
    this.memoryLimit = options.memoryLimit ?? 0.7 * Math.min(totalmem(), process.constrainedMemory() || Infinity);
    this.shared = new SharedState(layOut(plan, sources, isLive ? LIMITS.partitionsPerFile : 0));
    if (from !== undefined) this.shared.layout.numbers.set(from.numbers);
    const batchBytes = options.batchBytes ?? BATCH_BYTES;
    this.dispatcher = new Dispatcher(plan, sources, this.shared, from?.endedParts ?? [], {
      batchBytes,
      laneCount,
      isLive,
      wake: () => this.wake(),
    });
    this.mergers = options.sinks.map((sink) => new OutputMerger(sink));
    const spec: JobSpec = {
      plan,
      laneCount,
      shared: this.shared.layout,
      partInputs: sources.map((source) => source.input),
      keepsLateRows: options.keepsLateRows,
      isWatched: options.onReport !== undefined,
      restored: from?.states,
    };
    const receive = (message: LaneMessage | CoordinatorMessage) => this.receive(message);
    // Lane 0 runs here, so a small job starts no worker and a large one is under way while they load.
    const links = { toLane: threads.send.bind(threads), toCoordinator: receive };
    this.lane = new Lane({ ...spec, restored: structuredClone(spec.restored) }, 0, links, options.connectors.own);
    threads.assign(spec, options.connectors.spec, receive);
  }

  /** Stops reading. `run` then gives a checkpoint, once all that is due has been written. */
  suspend(): void {
    this.isSuspending = true;
    this.wake();
  }

  /** Resolves with nothing when every output is complete. */
  async run(): Promise<Checkpoint | undefined> {
    try {
      for (await this.settle(); !this.isComplete; await this.settle()) {
        if (this.isSuspending) return await this.checkpoint();
        await this.woken;
      }
      return undefined;
    } finally {
      this.stop();
    }
  }

  /** Runs until the sources have nothing more for now and all that is due is out. A pulse comes last, in a round of its own. */
  async settle(pulse: Pulse = "none"): Promise<void> {
    for (let pending = pulse; !this.isComplete; ) {
      this.woken = new Promise<void>((resolve) => (this.wake = resolve));
      if (this.failure !== undefined) throw this.failure;
      if (this.inFlight[0]?.reports.length === this.options.threads.laneCount) await this.complete();
      else if (this.issue("none")) continue;
      else if (this.inFlight.length > 0) await this.woken;
      else if (pending === "none") return;
      else {
        this.issue(pending);
        pending = "none";
      }
    }
  }

  async checkpoint(): Promise<Checkpoint> {
    await this.settle("checkpoint");
    const states = new Map<number, SavedState>();
    for (const [node, { progress, shards }] of this.saved.splice(0)) {
      const others = states.get(node);
      states.set(node, {
        progress: Math.max(progress, others?.progress ?? -Infinity),
        shards: new Map([...(others?.shards ?? []), ...shards]),
      });
    }
    return { numbers: new Float64Array(this.shared.layout.numbers), endedParts: this.dispatcher.endedParts, states };
  }

  /** Each way by which a part's rows reach a clock. Its watermark is to be read or raised only when the job has settled. */
  get slots(): readonly Slot[] {
    return this.shared.layout.slots;
  }

  /** What the operators on this thread hold now. It takes a pass over their state. */
  holdings(): Holdings {
    return this.lane.pipeline.holdings();
  }

  /** After a change to them, `raise` makes it known. */
  timelinesOf(slot: number): Timelines {
    return this.shared.timelines(slot);
  }

  watermarkOf(slot: number): number {
    return this.shared.timelines(slot).least();
  }

  /** It differs from the watermark where each key has its own. */
  leadingWatermarkOf(slot: number): number {
    return this.shared.timelines(slot).greatest();
  }

  raise(slot: number, watermark: number): void {
    this.dispatcher.raise(slot, watermark);
  }

  /** Ends the lanes' work, and a `settle` that is under way. */
  stop(): void {
    this.shared.abort();
    this.failure ??= new TidemarkError({ code: "stopped", message: "the query was stopped" });
    for (const { offers } of this.inFlight) this.release(offers);
    this.wake();
  }

  private release(offers: Offer[]): void {
    for (const offer of offers.splice(0)) {
      offer.release?.();
      this.totals.bytes += offer.bytes;
    }
  }

  private receive(message: LaneMessage | CoordinatorMessage): void {
    if ("report" in message) {
      const { reports, offers } = this.inFlight[message.report.round - this.inFlight[0].round.number];
      if (reports.push(message.report) === this.options.threads.laneCount) this.release(offers);
    } else if ("failure" in message)
      this.failure ??= message.failure instanceof Error ? message.failure : new TidemarkError(message.failure);
    else this.lane.receive(message);
    this.wake();
  }

  /** Returns false if there is no round to issue for now. */
  private issue(pulse: Pulse): boolean {
    const { inFlight, dispatcher, needsRound, isSuspending } = this;
    if (inFlight.length >= (needsRound ? 2 : MOST_ROUNDS_IN_FLIGHT)) return false;
    const { pieces, offers } =
      needsRound || isSuspending || pulse !== "none" ? { pieces: [], offers: [] } : dispatcher.take();
    const watermarks = dispatcher.watermarks();
    const described = [watermarks.inputWatermarks, watermarks.clockWatermarks].join(" ");
    if (pieces.length === 0 && !needsRound && described === this.lastWatermarks && pulse === "none") return false;
    const round: Round = {
      number: this.roundCount++,
      pieces,
      ...watermarks,
      pulse,
      arrivedBefore: this.arrivedBefore,
      manifest: this.options.archive?.manifest,
    };
    this.lastWatermarks = described;
    this.shared.resetClaims(round.number);
    inFlight.push({ round, offers, reports: [] });
    for (let lane = 1; lane < this.options.threads.laneCount; lane++) this.options.threads.send(lane, { round });
    this.lane.receive({ round });
    return true;
  }

  private async complete(): Promise<void> {
    const { totals, options } = this;
    const [{ round, reports }] = this.inFlight.splice(0, 1);
    for (const report of reports) {
      this.dispatcher.hear(report);
      this.saved.push(...report.saved);
      for (const chunk of report.chunks) this.mergers[chunk.output].add(chunk);
      addCounts(totals, report.counts);
      options.onReport?.(report);
    }
    this.needsRound = reports.some((report) => report.needsRound);
    this.awaitedMs = Math.min(...reports.map((report) => report.awaitedMs));
    this.wakeAt = Math.min(...reports.map((report) => report.wakeAt));
    if (!this.needsRound) this.dispatcher.absorbed = round.endedInputs;
    const watermarks = options.plan.outputs.map((_, i) =>
      Math.min(...reports.map((report) => report.outputWatermarks[i])),
    );
    const batches = reports.flatMap((report) => report.batches).sort((a, b) => a.rank - b.rank);
    for (const { batch } of batches) options.onBatch?.(batch);
    options.plan.outputs.forEach(({ order }, i) => {
      // A lane that is behind has its watermark just short of the window that it is at.
      this.mergers[i]?.release(this.needsRound && order ? watermarks[i] + 1 : Infinity);
    });
    this.outputWatermarks = watermarks;
    const rejected = this.rejectedIn(reports);
    totals.rejected += rejected.length;
    const listening = options.onRound(rejected, inOrder(reports.flatMap((report) => report.late)), totals);
    this.isComplete = watermarks.every((watermark) => watermark === Infinity);
    if (!this.isComplete) this.checkMemory(reports);
    await Promise.all([listening, ...options.sinks.map((sink) => sink.drained())]);
  }

  /** A row that several queries reject is one row. Rows past a met LIMIT were read only by chance. */
  private rejectedIn(reports: readonly Report[]): Incident[] {
    const all = inOrder(reports.flatMap((report) => report.rejected));
    if (all.length === 0) return all;
    const isOneScan = nodesOf(this.options.plan).filter((node) => node.kind === "scan").length === 1;
    const last = isOneScan ? Math.min(...reports.map((report) => report.satisfiedAt)) : Infinity;
    // Records that cannot be decoded lie between two positions, and each is reported once however many are alike.
    const isRepeat = (a: Incident, b: Incident | undefined) =>
      a.part !== undefined &&
      Number.isInteger(a.position) &&
      a.part === b?.part &&
      a.position === b.position &&
      a.line === b.line &&
      a.text === b.text;
    return all.filter((incident, i) => incident.position <= last && !isRepeat(incident, all[i - 1]));
  }

  /** Asking costs about as much as a hundredth of a round, so most rounds do not. */
  private residentBytes(round: number): number {
    return round % ROUNDS_PER_WEIGHING === 0 ? process.memoryUsage.rss() : 0;
  }

  private checkMemory(reports: readonly Report[]): void {
    const { sharesProcess } = this.options;
    const isHeapFull = !sharesProcess && reports.some((report) => report.heapShare > MOST_HEAP_SHARE);
    this.stateBytes = reports.reduce((total, report) => total + report.stateBytes, 0);
    if ((sharesProcess ? this.stateBytes : this.residentBytes(reports[0].round)) <= this.memoryLimit && !isHeapFull)
      return;
    const reached = isHeapFull
      ? "the limit of Node's heap"
      : `its memory limit of ${Math.round(this.memoryLimit / 2 ** 20)} MB`;
    const set = (setting: string) =>
      sharesProcess ? `SETTINGS ${setting.replace(/=(.*)/, " = '$1'")}` : `--set ${setting}`;
    const raise = isHeapFull ? "NODE_OPTIONS=--max-old-space-size=MB" : set("memory_limit=4GB");
    const advice =
      this.slots.length === 0
        ? `group by a window, give a join a range, and declare a delay (${set("delay=1m")}), so that state is freed`
        : "shorten the delay, the windows or the range of a join";
    fail(
      "memory_limit",
      `the query reached ${reached}`,
      undefined,
      `${advice}; put a LIMIT on an ORDER BY; or raise it with ${raise}`,
    );
  }
}

const inOrder = (incidents: Incident[]): Incident[] =>
  incidents.sort((a, b) => a.position - b.position || (a.line ?? 0) - (b.line ?? 0));
