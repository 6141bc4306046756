/**
 * A plan running on streams, topics or files, one step at a time.
 *
 * Invariants:
 * 1. A step reads whole appends, and ends with everything out that is due. So on stored streams, what has been emitted depends only
 *    on the job's `Progress`, however the way there was cut into steps; timers aside.
 * 2. Nothing is emitted on a timer or for an append until the history has been read.
 * 3. It runs on this thread alone, except while it is far behind. It changes over through a checkpoint.
 * 4. Tables and the snapshots of keyed streams are read before any other row. Where the order of rows from several
 *    streams matters, a step reads them all up to one point of the commit order.
 */

import { TopicSource } from "../connectors/kafka/topic-source.ts";
import type { ConnectorSpec, EncodingSpec } from "../connectors/lane-connectors.ts";
import { laneConnectors } from "../connectors/lane-connectors.ts";
import type { SourceRange, SteppedSource } from "../connectors/stepped-source.ts";
import { RandomSource } from "../connectors/streams/random-source.ts";
import { StreamSource } from "../connectors/streams/stream-source.ts";
import { SECOND } from "../data/calendar.ts";
import type { PackedBatch } from "../data/packing.ts";
import type { Pulse } from "../operators/operator.ts";
import { aggregationOf, nodesOf, type Plan } from "../plan/nodes.ts";
import { hasTimers } from "../plan/stateful-nodes.ts";
import type { Holdings } from "../runtime/holdings.ts";
import type { Incident, Sink } from "../runtime/interfaces.ts";
import { type Checkpoint, Job } from "../runtime/job.ts";
import { clocksOf } from "../runtime/shared-state.ts";
import { Threads } from "../runtime/threads.ts";
import type { Disk } from "../storage/disk.ts";
import type { ArchiveAdditions } from "../storage/lane-archive.ts";
import type { ViewArchive } from "../storage/view-archive.ts";
import type { Activity } from "./activity.ts";
import type { Clock } from "./clock.ts";
import type { Cluster } from "./cluster.ts";
import { limitsInCommitOrder } from "./commit-order.ts";
import type { Feed } from "./feeds.ts";
import { raiseIdlePartitions } from "./idle-partitions.ts";
import { QuietTime } from "./quiet-time.ts";
import { refreshableIn, withoutLookups } from "./reference-refresh.ts";
import type { Stream } from "./stream.ts";

export interface Surroundings {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly threads: number;
  readonly allowsJavaScript: boolean;
  /** Whether SQL may name the host's files and variables. */
  readonly isTrusted: boolean;
  readonly cluster?: Cluster | undefined;
}

export interface PlannedQuery {
  readonly plan: Plan;
  /** In the order of the plan's inputs, if it runs in a database. */
  readonly streams: readonly Stream[];
  readonly feeds: readonly Feed[];
  /** Set if the plan is one stage of this one. */
  readonly whole?: Plan | undefined;
  /** Set if it has the process to itself. `lanes` fixes its number of threads. */
  readonly alone?: {
    readonly lanes: number | undefined;
    readonly batchBytes: number | undefined;
    readonly isLive: boolean;
  };
  readonly zone: string;
  readonly memoryLimit: number | undefined;
  readonly sql: string;
}

export interface JobState {
  readonly ranges: readonly SourceRange[];
  /** Absent before the first step. */
  readonly checkpoint?: Checkpoint | undefined;
}

/** How far a job has come. It is stored as JSON, where a watermark that has not started is null. */
export interface Progress {
  readonly positions: readonly number[];
  readonly watermarks: readonly (number | null)[];
  readonly hasTicked: boolean;
  readonly hasFlushed?: boolean | undefined;
  /** What the operators' timers went by, if there are any. */
  readonly arrivedBefore?: number | undefined;
}

export interface EncodedOutput {
  readonly sink: Sink;
  readonly encoding: EncodingSpec;
}

export interface Consumer {
  /** For a job whose one output is not encoded. */
  take(batch: PackedBatch): void;
  readonly outputs?: readonly EncodedOutput[] | undefined;
  /** If so, a step is to end soon. */
  isFull?(): boolean;
  /** The watermark that the other tasks of its stage allow a slot whose own partitions are idle. */
  peerWatermark?(slot: number): number;
  /** Hears that a step may be due. */
  wake(): void;
  /** May hold the job back. */
  hear(rejected: readonly Incident[], late: readonly Incident[]): Promise<void> | undefined;
  readonly activity: Activity;
  /** A corrected view's. */
  readonly archive?: Pick<ViewArchive, "manifest" | "add"> | undefined;
}

/** Large pieces are faster, but a live query would keep their buffers, and a slow reader their rows. */
const [PIECE_ROWS, SUMMARY_PIECE_ROWS] = [16_384, 65_536];
/** A corrected view gives its open windows once no row has come for this long. */
const FLUSH_AFTER_MS = 30_000;
const ROWS_PER_STEP = 2 ** 17;
/** Workers take about as long to start and warm up as this many rows take on one thread. */
const ROWS_WORTH_THREADS = 2 ** 21;

export class StreamJob {
  readonly sources: readonly SteppedSource[];
  /** Set by a step that a replay could not do again: a timeout or a flush closed windows, or a tick fed a join. */
  needsCheckpoint = false;
  busyMs = 0;
  private readonly planned: PlannedQuery;
  private readonly surroundings: Surroundings;
  private readonly consumer: Consumer;
  readonly quiet: readonly QuietTime[];
  private readonly periodMs: number;
  private readonly pulsesAtAppends: boolean;
  private readonly repeats: boolean;
  private readonly needsCommitOrder: boolean;
  private readonly hasKeyClocks: boolean;
  private readonly hasTimers: boolean;
  /** What the operators have been told of the history's end. */
  private readonly announced = new Set<Pulse>();
  /** The rows that are there must wait for an earlier append to another stream. */
  private isHeldUp = false;
  /** A service or a pipe may have rows that the last step did not see. */
  private hasNews = true;
  private readonly isLive: boolean;
  private readonly refreshable: ReturnType<typeof refreshableIn>;
  /** What each output had reached before the job last changed its threads. */
  private passed: readonly number[] = [];
  private repeatAt: number;
  private job: Job;
  private threads: Threads;
  private hasTicked = false;
  private readonly startedAt: number;
  private tickAt = Infinity;
  private flushAt = Infinity;
  private hasFlushed = false;
  private readonly archived: ArchiveAdditions[] = [];

  constructor(planned: PlannedQuery, surroundings: Surroundings, { ranges, checkpoint }: JobState, consumer: Consumer) {
    const { plan, feeds } = planned;
    this.planned = planned;
    this.surroundings = surroundings;
    this.consumer = consumer;
    this.isLive = planned.alone?.isLive ?? plan.inputs.some(({ read }) => read?.isTable === false);
    const isSummary = !this.isLive && nodesOf(plan).some(({ kind }) => kind === "finalAggregate");
    const opening = {
      pieceRows: isSummary ? SUMMARY_PIECE_ROWS : PIECE_ROWS,
      isLive: this.isLive,
      now: surroundings.clock.now,
      wake: this.poke,
    };
    const sources: SteppedSource[] = [];
    this.sources = sources;
    try {
      for (const [part, feed] of feeds.entries()) sources.push(feed.open(ranges[part], opening));
    } catch (error) {
      for (const source of sources) source.close?.();
      throw error;
    }
    this.refreshable = refreshableIn(plan, sources);
    const specs = nodesOf(plan).flatMap((node) => (node.kind === "stateful" ? node.spec : []));
    this.needsCommitOrder = specs.some((spec) => spec.kind === "order" && /step|clock/.test(spec.release));
    this.hasKeyClocks = specs.some((spec) => spec.kind === "clock");
    this.hasTimers = specs.some(hasTimers);
    const emissions = nodesOf(plan).flatMap((node) => aggregationOf(node)?.emission ?? []);
    this.repeats = emissions.some(({ repeats }) => repeats);
    this.periodMs = Math.min(...emissions.map(({ periodMs }) => periodMs ?? Infinity));
    this.pulsesAtAppends = emissions.some(({ periodMs }) => periodMs === undefined);
    this.startedAt = surroundings.clock.now();
    this.repeatAt = this.nextTick(this.repeats);
    this.threads = new Threads(this.wantedLanes());
    this.job = this.createJob(checkpoint);
    this.quiet = this.job.slots.map(
      ({ clock, part }) => new QuietTime(planned.whole ?? plan, clocksOf(plan)[clock], sources[part], feeds[part]),
    );
    if (checkpoint !== undefined) this.noteRows((input) => this.sources[input].position > 0);
  }

  private createJob(from: Checkpoint | undefined): Job {
    const { plan, memoryLimit, feeds, streams, alone } = this.planned;
    const { disk, clock } = this.surroundings;
    const { activity, archive, outputs = [] } = this.consumer;
    const spec: ConnectorSpec = {
      kind: "mixed",
      readers: feeds.map(({ reader }) => reader),
      encodings: outputs.map(({ encoding }) => encoding),
      folder: disk.folder ?? "",
      fixedNow: clock.isManual ? clock.now() : undefined,
    };
    const job: Job = new Job({
      plan,
      sources: this.sources,
      sinks: outputs.map(({ sink }) => sink),
      threads: this.threads,
      connectors: {
        own: laneConnectors(
          plan,
          spec,
          disk,
          clock.now,
          streams.map(({ log }) => log.disk),
        ),
        spec,
      },
      isLive: this.isLive || !alone,
      batchBytes: alone?.batchBytes,
      memoryLimit,
      sharesProcess: !alone,
      keepsLateRows: true,
      archive,
      from,
      onBatch: (batch) => this.consumer.take(batch),
      onReport: (report) => {
        activity.hear(report);
        this.busyMs += report.busyMs;
        if (report.archived) this.archived.push(report.archived);
      },
      onRound: (rejected, late) => {
        activity.counts.rejected += rejected.length;
        if (this.consumer.isFull?.() && !this.needsCommitOrder) this.stopReading();
        return this.consumer.hear(rejected, late);
      },
    });
    for (const [slot, { clock: index, part }] of job.slots.entries()) {
      const source = this.sources[part];
      if (source instanceof TopicSource && !clocksOf(plan)[index].isFloor)
        source.watermarkOf = (partition) => job.timelinesOf(slot).watermarkOf(partition);
    }
    return job;
  }

  /** Rows that have a position are the ground for a cursor, so they must not be reordered. */
  private wantedLanes(): number {
    const { threads } = this.surroundings;
    if (this.planned.alone?.lanes) return this.planned.alone.lanes;
    const isOrdered = this.planned.plan.outputs[0].position !== undefined;
    if (
      threads === 1 ||
      isOrdered ||
      this.planned.feeds.some(({ stream }) => stream && stream.log.disk.folder === undefined)
    )
      return 1;
    if (this.consumer.archive && this.surroundings.disk.folder === undefined) return 1;
    const backlog = this.sources.reduce((total, source) => total + source.wantedRows(ROWS_WORTH_THREADS), 0);
    return backlog >= ROWS_WORTH_THREADS ? threads : 1;
  }

  get isComplete(): boolean {
    return this.job.isComplete;
  }

  get backlog(): number {
    return this.sources.reduce((total, source) => total + source.backlog, 0);
  }

  get stateBytes(): number {
    return this.job.stateBytes;
  }

  get hasServices(): boolean {
    return this.planned.feeds.some(({ stream }) => stream === undefined);
  }

  get trouble(): string | undefined {
    return this.sources.find(({ trouble }) => trouble)?.trouble;
  }

  watermarkOfOutput(output: number): number {
    return Math.max(this.job.outputWatermarks[output] ?? -Infinity, this.passed[output] ?? -Infinity);
  }

  watermarkOfPartition(slot: number, partition: number): number {
    return this.job.timelinesOf(slot).watermarkOf(partition);
  }

  /** While it reads its history, a running aggregate has changes that no tick may give out yet. */
  get canSave(): boolean {
    return !(this.awaitsTick && this.sources.some(({ holdsTime }) => holdsTime));
  }

  get progress(): Progress {
    return {
      positions: this.sources.map(({ position }) => position),
      watermarks: this.quiet.map((_, slot) => this.job.watermarkOf(slot)),
      hasTicked: this.hasTicked,
      hasFlushed: this.hasFlushed || undefined,
      arrivedBefore: this.job.arrivedBefore > -Infinity ? this.job.arrivedBefore : undefined,
    };
  }

  /** Names each of `progress.watermarks` in a way that holds for another query on the same streams. */
  get timelineNames(): string[] {
    return this.quiet.map(({ feed, timeLabel }) => `${feed.name} ${timeLabel}`);
  }

  /** When the next step has something to do; Infinity if that waits for rows. */
  get dueAt(): number {
    if (this.isComplete) return Infinity;
    const waits = this.isHeldUp && this.planned.streams.some(({ log }) => log.earliestPendingStamp < Infinity);
    const hasStored = this.sources.some((source) => source instanceof StreamSource && source.backlog > 0);
    const isLoading = this.loading().some((source) => !(source instanceof StreamSource));
    if (this.hasNews || (hasStored && !waits && !isLoading)) return -Infinity;
    // No timer runs until then.
    if (isLoading || this.sources.some(({ holdsTime }) => holdsTime))
      return Math.min(...this.sources.filter((source) => source instanceof StreamSource).map(({ dueAt }) => dueAt));
    const quietAt = this.quiet.map((quiet, slot) => quiet.dueAt(this.job.watermarkOf(slot), this.awaitedMs));
    const wakeAt = this.job.wakeAt <= this.firstUnreadArrival ? this.job.wakeAt : Infinity;
    return Math.min(
      wakeAt,
      this.flushAt,
      this.tickAt,
      this.repeatAt,
      ...quietAt,
      ...this.sources.map(({ dueAt }) => dueAt),
    );
  }

  /** A stage cannot tell what later ones wait for. */
  private get awaitedMs(): number {
    return Math.min(this.job.awaitedMs, this.planned.whole ? SECOND : Infinity);
  }

  /** For when what `peerWatermark` says has changed. */
  readonly poke = (): void => {
    this.hasNews = true;
    this.consumer.wake();
  };

  /** Of the rows that are durable or on their way to be. */
  private get firstUnreadArrival(): number {
    if (!this.hasTimers) return Infinity;
    return Math.min(
      ...this.sources.filter(({ isEndless }) => isEndless).map(({ firstUnreadArrival }) => firstUnreadArrival),
    );
  }

  /** Whether a running aggregate has changes that wait for its next tick. */
  get awaitsTick(): boolean {
    return this.tickAt < Infinity;
  }

  async step({ forcesTick = false, forcesFlush = false } = {}): Promise<void> {
    const { clock } = this.surroundings;
    if (this.refreshable.tables.some(({ hasChanged }) => hasChanged))
      await this.changeLanes(this.laneCount, (checkpoint) =>
        withoutLookups(checkpoint, this.sources, this.refreshable),
      );
    await this.read([], this.pulsesAtAppends);
    this.needsCheckpoint = this.hasTicked = this.hasFlushed = false;
    if (
      this.sources.some(({ holdsTime }) => holdsTime) ||
      this.loading().some((source) => !(source instanceof StreamSource))
    )
      return;
    raiseIdlePartitions(this.job, this.planned.plan, this.sources, this.consumer.peerWatermark);
    for (const [slot, quiet] of this.quiet.entries()) {
      const { watermark, isTimeout } = quiet.raised(this.job.watermarkOf(slot), this.awaitedMs, clock.now());
      this.job.raise(slot, watermark);
      this.needsCheckpoint ||= isTimeout;
    }
    if (this.hasTimers) this.job.arrivedBefore = Math.min(clock.now(), this.firstUnreadArrival);
    await this.job.settle(this.pulsesAtAppends || this.hasKeyClocks || this.hasTimers ? "append" : "none");
    // What that has released may wait to be put in order.
    if (this.needsCommitOrder && (this.quiet.length > 0 || this.hasTimers)) await this.job.settle("step");
    if (forcesFlush || this.flushAt <= clock.now()) await this.flush();
    if ((this.awaitsTick && forcesTick) || Math.min(this.tickAt, this.repeatAt) <= clock.now()) await this.tick();
  }

  /** Goes to where another run of the job had come, and takes the same decisions there. */
  async replay({ positions, watermarks, hasTicked, hasFlushed, arrivedBefore = -Infinity }: Progress): Promise<void> {
    while (!this.isComplete && this.sources.some(({ position }, i) => position < positions[i]))
      await this.read(positions, false);
    for (const [slot, watermark] of watermarks.entries()) this.job.raise(slot, watermark ?? -Infinity);
    await this.announce();
    this.job.arrivedBefore = arrivedBefore;
    await this.job.settle(this.sources.some(({ holdsTime }) => holdsTime) ? "step" : "append");
    if (hasFlushed) await this.flush();
    if (hasTicked) await this.tick();
  }

  async flush(): Promise<void> {
    // Every lane must know of each window that was flushed, which only a checkpoint tells it.
    if (this.threads.laneCount > 1) await this.changeLanes(1);
    this.flushAt = Infinity;
    this.hasFlushed = this.needsCheckpoint = true;
    await this.job.settle("flush");
  }

  holdings(): Holdings {
    const holdings = this.job.holdings();
    this.consumer.activity.addLoads(holdings.loads);
    return holdings;
  }

  get laneCount(): number {
    return this.threads.laneCount;
  }

  private async tick(): Promise<void> {
    this.tickAt = Infinity;
    this.repeatAt = this.nextTick(this.repeats);
    this.hasTicked = true;
    this.needsCheckpoint ||= this.needsCommitOrder;
    await this.job.settle("tick");
  }

  private nextTick(isWanted: boolean): number {
    const { startedAt, periodMs } = this;
    const ticks = Math.floor((this.surroundings.clock.now() - startedAt) / periodMs) + 1;
    return isWanted ? startedAt + ticks * periodMs : Infinity;
  }

  /** The sources whose rows must all be in before any live one. */
  private loading(): SteppedSource[] {
    const { inputs } = this.planned.plan;
    return this.sources.filter(({ holdsTime, backlog, isEndless, input }) =>
      isEndless ? inputs[input].read?.hasSnapshot && holdsTime : backlog > 0,
    );
  }

  /** Tells the operators, once, that the snapshots and then the history have been read. */
  private async announce(): Promise<void> {
    const hasSnapshot = this.planned.plan.inputs.some(({ read }) => read?.hasSnapshot && !read.isTable);
    const due: [Pulse, boolean][] = [
      ["loaded", hasSnapshot && this.loading().length === 0],
      ["append", this.hasKeyClocks && !this.sources.some(({ holdsTime }) => holdsTime)],
    ];
    for (const [pulse, isDue] of due) {
      if (!isDue || this.announced.has(pulse)) continue;
      this.announced.add(pulse);
      await this.job.settle(pulse);
    }
  }

  private allow(given: readonly number[], rows: number, stopsAtAppends: boolean): void {
    const { sources } = this;
    const loading = this.loading();
    const limits = sources.map((source, i) =>
      loading.length > 0 && !loading.includes(source) ? 0 : (given[i] ?? Infinity),
    );
    const ordered =
      this.needsCommitOrder && loading.length === 0
        ? sources.filter(
            (source): source is StreamSource => source instanceof StreamSource && !(source instanceof RandomSource),
          )
        : [];
    const isByAppend = stopsAtAppends && !sources.some(({ holdsTime }) => holdsTime);
    const inOrder = limitsInCommitOrder(
      ordered,
      ordered.map(({ input }) => limits[input]),
      isByAppend ? 1 : rows,
    );
    for (const [i, source] of sources.entries()) {
      const place = ordered.indexOf(source as StreamSource);
      if (place >= 0) source.allow(Infinity, inOrder[place], false);
      else source.allow(rows, limits[i], stopsAtAppends);
    }
  }

  private stopReading(): void {
    for (const source of this.sources) source.allow(0, 0, false);
  }

  private async read(limits: readonly number[], stopsAtAppends: boolean): Promise<void> {
    const { sources, periodMs } = this;
    const lanes = this.threads.laneCount > 1 && this.backlog > 0 ? this.threads.laneCount : this.wantedLanes();
    if (lanes !== this.threads.laneCount) await this.changeLanes(lanes);
    const before = sources.map(({ position }) => position);
    await this.announce();
    this.allow(limits, ROWS_PER_STEP * (lanes > 1 ? 8 * lanes : 1), stopsAtAppends);
    this.hasNews = false;
    await this.job.settle(this.needsCommitOrder ? "step" : "none");
    // Rows that come from now on must not slip into a pulse or a checkpoint.
    this.stopReading();
    await this.announce();
    const hasMoved = (input: number) => sources[input].position > before[input];
    this.isHeldUp = !sources.some((_, i) => hasMoved(i));
    this.hasNews ||= !this.isHeldUp && this.hasServices;
    this.noteRows(hasMoved);
    if (!this.awaitsTick) this.tickAt = this.nextTick(periodMs < Infinity && !this.isHeldUp);
    if (lanes > 1 && this.backlog < ROWS_PER_STEP && !this.isComplete && this.isLive && !this.planned.alone?.lanes)
      await this.changeLanes(1);
  }

  private noteRows(hasMoved: (input: number) => boolean): void {
    if (this.consumer.archive && this.sources.some((_, input) => hasMoved(input)))
      this.flushAt = this.surroundings.clock.now() + FLUSH_AFTER_MS;
    for (const [slot, { part }] of this.job.slots.entries()) {
      if (!hasMoved(part)) continue;
      for (const quiet of this.quiet)
        quiet.noteRows(this.quiet[slot], this.job.leadingWatermarkOf(slot), this.surroundings.clock.now());
    }
  }

  private async changeLanes(count: number, changed = (checkpoint: Checkpoint) => checkpoint): Promise<void> {
    // A restored aggregate has forgotten what changed, so that goes out first.
    if (this.pulsesAtAppends) await this.job.settle("append");
    if (this.awaitsTick) await this.tick();
    const checkpoint = changed(await this.checkpoint());
    this.passed = this.planned.plan.outputs.map((_, output) => this.watermarkOfOutput(output));
    this.stopLanes();
    this.threads = new Threads(count);
    this.job = this.createJob(checkpoint);
  }

  private async checkpoint(): Promise<Checkpoint> {
    const checkpoint = await this.job.checkpoint();
    await this.consumer.archive?.add(this.archived.splice(0), this.surroundings.clock.now());
    return checkpoint;
  }

  async save(): Promise<JobState> {
    return { ranges: this.sources.map(({ rest }) => rest), checkpoint: await this.checkpoint() };
  }

  stop(): void {
    this.stopLanes();
    for (const source of this.sources) source.close?.();
  }

  private stopLanes(): void {
    this.job.stop();
    void this.threads.stop();
  }
}
