/**
 * Runs a materialized view, and gives its target each result exactly once.
 *
 * Invariants:
 * 1. A step's results are one append, which also carries the job's progress as a mark. So the target's last mark
 *    says just what it has.
 * 2. A checkpoint is taken only between steps, with their results durable. It is at the last mark or before it,
 *    or after it by steps that had no results.
 * 3. A start restores the checkpoint, and replays to the mark with the results dropped.
 * 4. A timeout makes later rows late, so a checkpoint follows it before any more are read. So does a tick precede
 *    each checkpoint, as a restored aggregate has forgotten what changed.
 * 5. A checkpoint holds the manifest of the closed windows' states, so a restore goes back on those too.
 */

import { deserialize, serialize } from "node:v8";
import type { Batch } from "../data/batch.ts";
import { TidemarkError } from "../data/errors.ts";
import type { Incident } from "../runtime/interfaces.ts";
import { noCounts } from "../runtime/messages.ts";
import type { Manifest } from "../storage/lane-archive.ts";
import { ViewArchive } from "../storage/view-archive.ts";
import { readChecked, writeChecked } from "../storage/whole-files.ts";
import type { Activity } from "./activity.ts";
import type { IncomingRows } from "./incoming-rows.ts";
import type { SetAsideKind } from "./set-aside.ts";
import { setAside } from "./set-aside.ts";
import type { Stream } from "./stream.ts";
import { type JobState, type PlannedQuery, type Progress, StreamJob, type Surroundings } from "./stream-job.ts";
import { Task } from "./task.ts";
import { addResults, misfitsOf, retractionsOf, writeClosingResults } from "./view-results.ts";

export interface ViewSetup {
  readonly id: number;
  readonly name: string;
  readonly planned: PlannedQuery;
  readonly target: Stream;
  readonly asides: Readonly<Record<SetAsideKind, Stream>>;
}

interface Saved extends JobState {
  /** Counts the steps that had results, so that a mark can be told to be before the checkpoint or after it. */
  readonly step: number;
  readonly counts: Partial<Activity["counts"]>;
  readonly manifest?: Manifest | undefined;
  /** Whether it has ever given a window before that closed. */
  readonly hasFlushed?: boolean;
}

type Mark = Progress & { readonly step: number };

export const checkpointName = (id: number): string => `v${id}.checkpoint`;

const CHECKPOINT_EVERY_MS = 5000;
/** Large state is saved less often, so that saving takes no more than this share of the time. */
const MOST_CHECKPOINT_SHARE = 0.05;
const RETRY_AFTER_MS = 2000;
const MOST_UNSTORED_STATES = 500_000;
/** After a flush, rows amend their windows at once until so many results have been given. A busy view then waits for them to close. */
const MOST_EARLY_RESULTS = 10_000;

export class Materializer extends Task {
  readonly setup: ViewSetup;
  hasFlushed = false;
  failure: Error | undefined;
  /** How far each input had been read at the last checkpoint. What lies beyond must be kept for a replay. */
  savedPositions: readonly number[] = [];
  private readonly surroundings: Surroundings;
  private archive: ViewArchive | undefined;
  private archiveStopped: Promise<void> | undefined;
  private earlyResultsLeft = 0;
  /** What is to be done between two steps. */
  private readonly errands: (() => Promise<void>)[] = [];
  private isReplaying = false;
  private isActive = false;
  private stepCount = 0;
  private batches: Batch[] = [];
  private incidents: Record<SetAsideKind, Incident[]> = { rejected: [], late: [] };
  private checkpointAt = Infinity;
  private checkpointGapMs = CHECKPOINT_EVERY_MS;
  private retryAt = -Infinity;

  constructor(setup: ViewSetup, surroundings: Surroundings) {
    super(surroundings.clock);
    this.setup = setup;
    this.surroundings = surroundings;
  }

  private load(): Saved {
    const saved: Saved = deserialize(readChecked(this.surroundings.disk, checkpointName(this.setup.id)));
    this.savedPositions = saved.ranges.map(({ position }) => position);
    return saved;
  }

  async store(state: JobState, manifest = this.archive?.manifest): Promise<void> {
    const saved: Saved = {
      ...state,
      manifest,
      hasFlushed: this.hasFlushed,
      step: this.stepCount,
      counts: this.activity.counts,
    };
    await writeChecked(this.surroundings.disk, checkpointName(this.setup.id), serialize(saved));
    this.savedPositions = state.ranges.map(({ position }) => position);
  }

  get backlog(): number {
    return (
      this.job?.backlog ??
      this.setup.planned.streams.reduce(
        (total, { log }, i) => total + Math.max(0, log.end - (this.savedPositions[i] ?? 0)),
        0,
      )
    );
  }

  get stateBytes(): number {
    return this.job?.stateBytes ?? 0;
  }

  get positions(): readonly number[] {
    return this.job?.progress.positions ?? this.savedPositions;
  }

  start(): void {
    this.isActive = true;
    this.failure = undefined;
    this.retryAt = -Infinity;
    this.watch(this.setup.planned.streams);
  }

  /** Stops between steps, and saves its state unless `saves` is off. */
  async stop({ saves = true } = {}): Promise<void> {
    await this.halt();
    try {
      if (saves && this.job !== undefined && this.checkpointAt < Infinity) await this.checkpoint(this.job);
    } finally {
      this.dropJob();
      await this.archiveStopped;
      await this.runErrands();
    }
  }

  private async runErrands(): Promise<void> {
    for (const errand of this.errands.splice(0)) await errand();
  }

  /** Writes the results that its open windows would have now. Returns the end of its target at that moment. */
  async writeOpenWindows(stream: Stream): Promise<number> {
    const { planned, target } = this.setup;
    const write = async (): Promise<number> => {
      if (this.job !== undefined && this.checkpointAt < Infinity) await this.checkpoint(this.job);
      await writeClosingResults(planned, this.surroundings, this.load(), stream);
      return target.log.end;
    };
    await this.caughtUp();
    if (!this.isActive) return write();
    return new Promise((resolve, reject) => {
      this.errands.push(() => write().then(resolve, reject));
      this.wake();
    });
  }

  /** In place of a view that has given open windows: gives its own, each after a retraction of any earlier version. */
  async supersedeOpenWindows(): Promise<void> {
    const job = this.job ?? (await this.restore());
    await job.flush();
    const { planned, target } = this.setup;
    await this.deliver(job, retractionsOf(target, planned.plan.outputs[0], this.batches));
    await this.checkpoint(job);
  }

  /** In place of a view whose results it cannot take back, as they have no identity or other values. */
  async forgetClosedWindows(): Promise<void> {
    const { archive, job } = this;
    if (archive === undefined || job === undefined) return;
    const floor = Math.min(...job.progress.watermarks.map((watermark) => watermark ?? -Infinity)) + 1;
    archive.manifest = { ...archive.manifest, floor };
    await this.checkpoint(job);
  }

  private async halt(): Promise<void> {
    this.isActive = false;
    this.watch([]);
    await this.running;
  }

  /** Afterwards no row that it has read will be read again. */
  async saveNow(): Promise<void> {
    if (!this.isActive) return;
    await this.caughtUp().catch(() => {});
    await this.stop().finally(() => this.start());
  }

  /** Resolves when it has read the rows that there are now. */
  async caughtUp(): Promise<void> {
    const ends = this.setup.planned.streams.map(({ log }) => log.end);
    while (this.running && this.failure === undefined && ends.some((end, i) => !(this.positions[i] >= end)))
      await new Promise(setImmediate);
    if (this.failure !== undefined) throw this.failure;
  }

  /** Reads on to these positions without giving results, as another view has given them, and saves its state there. */
  async skipTo(positions: readonly number[], reached: ReadonlyMap<string, number> = new Map()): Promise<void> {
    const job = this.job ?? (await this.restore());
    const watermarks = job.timelineNames.map((name) => reached.get(name) ?? null);
    await this.replay(job, { positions, watermarks, hasTicked: true });
  }

  /** Stops, and says how far each timeline had come, which the clock or a timeout may have moved past its rows. */
  async handOver(): Promise<Map<string, number>> {
    await this.halt();
    // One that has failed for good must still be replaceable.
    const job = this.job ?? (await this.restore().catch(() => undefined));
    if (job && this.hasFlushed) await this.advance(job, { forcesFlush: true });
    const reached = new Map(job?.timelineNames.map((name, slot) => [name, job.progress.watermarks[slot] ?? -Infinity]));
    await this.stop();
    return reached;
  }

  private async replay(job: StreamJob, progress: Progress): Promise<void> {
    this.isReplaying = true;
    await job.replay(progress).finally(() => (this.isReplaying = false));
    this.noteFlush(progress);
    await this.checkpoint(job);
  }

  private dropJob(): void {
    this.job?.stop();
    this.job = undefined;
    this.archiveStopped = this.archive?.stop() ?? this.archiveStopped;
    this.archive = undefined;
    this.checkpointAt = Infinity;
  }

  protected get dueAt(): number {
    if (this.isActive && this.errands.length > 0) return -Infinity;
    return !this.isActive ? Infinity : this.job ? Math.min(this.job.dueAt, this.checkpointAt) : this.retryAt;
  }

  protected async step(): Promise<void> {
    try {
      const job = this.job ?? (await this.restore());
      await this.advance(job);
      const stopsAmending = this.earlyResultsLeft <= 0 && this.archive?.manifest.amendsAtOnce;
      const isDue = stopsAmending || this.activity.counts.archivable > MOST_UNSTORED_STATES;
      if (isDue || job.needsCheckpoint || job.isComplete || this.checkpointAt <= this.clock.now())
        await this.checkpoint(job);
      this.failure = undefined;
    } catch (error) {
      this.dropJob();
      this.failure = error as Error;
      // A full disk may get room again, whereas a limit or damage would only be met anew.
      const isPassing = !(error instanceof TidemarkError) || error.code === "disk";
      this.retryAt = isPassing ? this.clock.now() + RETRY_AFTER_MS : Infinity;
    }
    await this.runErrands();
  }

  private async restore(): Promise<StreamJob> {
    const { planned, target, id } = this.setup;
    await this.archiveStopped;
    const saved = this.load();
    Object.assign(this.activity.counts, noCounts(), saved.counts);
    [this.stepCount, this.batches, this.incidents] = [saved.step, [], { rejected: [], late: [] }];
    this.hasFlushed = saved.hasFlushed === true;
    this.archive = saved.manifest && new ViewArchive(this.surroundings.disk, id, saved.manifest);
    this.earlyResultsLeft = saved.manifest?.amendsAtOnce ? MOST_EARLY_RESULTS : 0;
    const mark = target.log.marks.get(String(id)) as Mark | undefined;
    const job = new StreamJob(planned, this.surroundings, saved, {
      take: (batch) => this.isReplaying || this.batches.push(batch),
      activity: this.activity,
      archive: this.archive,
      hear: (rejected, late) => {
        if (this.isReplaying) return undefined;
        for (const incident of rejected) this.incidents.rejected.push(incident);
        for (const incident of late) this.incidents.late.push(incident);
        return undefined;
      },
    });
    this.job = job;
    if (mark !== undefined && mark.step > saved.step) {
      this.stepCount = mark.step;
      await this.replay(job, mark);
    }
    return job;
  }

  private async advance(job: StreamJob, forces?: Parameters<StreamJob["step"]>[0]): Promise<void> {
    await job.step(forces);
    await this.deliver(job);
  }

  private noteFlush({ hasFlushed }: Progress): void {
    if (hasFlushed) [this.hasFlushed, this.earlyResultsLeft] = [true, MOST_EARLY_RESULTS];
  }

  private async deliver({ progress }: StreamJob, addFirst?: (rows: IncomingRows) => void): Promise<void> {
    const { target, id, planned } = this.setup;
    if (this.checkpointAt === Infinity) this.checkpointAt = this.clock.now() + this.checkpointGapMs;
    const batches = this.batches.splice(0);
    for (const { length } of batches) this.earlyResultsLeft -= length;
    this.noteFlush(progress);
    // Rows are set aside before the mark that would drop them in a replay.
    await this.setAside(progress);
    if (batches.length === 0) return;
    const mark: Mark = { ...progress, step: ++this.stepCount };
    const [output] = planned.plan.outputs;
    const fill = (rows: IncomingRows) => {
      addFirst?.(rows);
      addResults(rows, output, batches);
    };
    await target.write(fill, {
      mayRepeatKeys: output.correction !== undefined,
      marks: { [id]: mark },
      onFailures: (failures, rows) => {
        this.incidents.rejected = misfitsOf(target, failures, rows);
        this.activity.counts.rejected += failures.length;
      },
    });
    await this.setAside(progress);
  }

  private async setAside({ positions }: Progress): Promise<void> {
    for (const kind of ["rejected", "late"] as const)
      if (this.incidents[kind].length > 0) await setAside(kind, this.setup, this.incidents[kind].splice(0), positions);
  }

  private async checkpoint(job: StreamJob): Promise<void> {
    // While it reads its history, a running aggregate has changes that no tick may give out yet.
    if (job.awaitsTick) await this.advance(job, { forcesTick: true });
    this.checkpointAt = Infinity;
    if (job.isComplete) {
      // It has met its LIMIT, and goes on as a job that is past every row.
      await this.store({ ranges: job.sources.map(({ rest }) => ({ ...rest, position: Number.MAX_SAFE_INTEGER })) });
      return this.dropJob();
    }
    if (job.awaitsTick) return;
    const begun = performance.now();
    const state = await job.save();
    this.archive?.revise(this.setup.target.expiry, this.earlyResultsLeft > 0);
    this.activity.counts.archivable = 0;
    await this.store(state);
    this.archive?.tidy();
    this.checkpointGapMs = Math.max(CHECKPOINT_EVERY_MS, (performance.now() - begun) / MOST_CHECKPOINT_SHARE);
  }
}
