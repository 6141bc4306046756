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
 */

import { deserialize, serialize } from "node:v8";
import type { Batch } from "../data/batch.ts";
import { cellValue } from "../data/cells.ts";
import { jsonText } from "../data/convert.ts";
import { TidemarkError } from "../data/errors.ts";
import type { Incident } from "../runtime/interfaces.ts";
import { readChecked, writeChecked } from "../storage/whole-files.ts";
import type { IncomingRows } from "./incoming-rows.ts";
import type { RowFailure } from "./single-step.ts";
import type { Stream } from "./stream.ts";
import { type JobState, type PlannedQuery, type Progress, StreamJob, type Surroundings } from "./stream-job.ts";
import { Task } from "./task.ts";

export interface ViewSetup {
  readonly id: number;
  readonly name: string;
  readonly planned: PlannedQuery;
  readonly target: Stream;
  /** Where rows are set aside. */
  readonly rejects: Stream;
}

interface Saved extends JobState {
  /** Counts the steps that had results, so that a mark can be told to be before the checkpoint or after it. */
  readonly step: number;
  readonly counts: { late: number; rejected: number };
}

type Mark = Progress & { readonly step: number };

export const checkpointName = (id: number): string => `v${id}.checkpoint`;

const CHECKPOINT_EVERY_MS = 5000;
/** Large state is saved less often, so that saving takes no more than this share of the time. */
const MOST_CHECKPOINT_SHARE = 0.05;
const RETRY_AFTER_MS = 2000;

export class Materializer extends Task {
  readonly setup: ViewSetup;
  counts = { late: 0, rejected: 0 };
  failure: Error | undefined;
  /** How far each input had been read at the last checkpoint. What lies beyond must be kept for a replay. */
  savedPositions: readonly number[] = [];
  private readonly surroundings: Surroundings;
  private job: StreamJob | undefined;
  private isReplaying = false;
  private isActive = false;
  private stepCount = 0;
  private batches: Batch[] = [];
  private rejected: Incident[] = [];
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

  async store(state: JobState): Promise<void> {
    const saved: Saved = { ...state, step: this.stepCount, counts: this.counts };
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
    }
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
    const reached = new Map(job?.timelineNames.map((name, slot) => [name, job.progress.watermarks[slot] ?? -Infinity]));
    await this.stop();
    return reached;
  }

  private async replay(job: StreamJob, progress: Progress): Promise<void> {
    this.isReplaying = true;
    await job.replay(progress).finally(() => (this.isReplaying = false));
    await this.checkpoint(job);
  }

  private dropJob(): void {
    this.job?.stop();
    this.job = undefined;
    this.checkpointAt = Infinity;
  }

  protected get dueAt(): number {
    return !this.isActive ? Infinity : this.job ? Math.min(this.job.dueAt, this.checkpointAt) : this.retryAt;
  }

  protected async step(): Promise<void> {
    try {
      const job = this.job ?? (await this.restore());
      await this.advance(job, false);
      if (job.needsCheckpoint || job.isComplete || this.checkpointAt <= this.clock.now()) await this.checkpoint(job);
      this.failure = undefined;
    } catch (error) {
      this.dropJob();
      this.failure = error as Error;
      // A full disk may get room again, whereas a limit or damage would only be met anew.
      const isPassing = !(error instanceof TidemarkError) || error.code === "disk";
      this.retryAt = isPassing ? this.clock.now() + RETRY_AFTER_MS : Infinity;
    }
  }

  private async restore(): Promise<StreamJob> {
    const { planned, target, id } = this.setup;
    const saved = this.load();
    [this.counts, this.stepCount, this.batches, this.rejected] = [saved.counts, saved.step, [], []];
    const mark = target.log.marks.get(String(id)) as Mark | undefined;
    const job = new StreamJob(planned, this.surroundings, saved, {
      take: (batch) => this.isReplaying || this.batches.push(batch),
      hear: (rejected, lateCount) => {
        this.counts.late += lateCount;
        this.counts.rejected += rejected.length;
        if (!this.isReplaying) for (const incident of rejected) this.rejected.push(incident);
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

  private async advance(job: StreamJob, forcesTick: boolean): Promise<void> {
    const { target, id, planned } = this.setup;
    await job.step({ forcesTick });
    if (this.checkpointAt === Infinity) this.checkpointAt = this.clock.now() + this.checkpointGapMs;
    const [batches, { progress }] = [this.batches.splice(0), job];
    // Rows are set aside before the mark that would drop them in a replay.
    if (this.rejected.length > 0) await this.setAside(progress.positions);
    if (batches.length === 0) return;
    const mark: Mark = { ...progress, step: ++this.stepCount };
    const fill = (rows: IncomingRows) => {
      for (const batch of batches) rows.addBatch(planned.plan.outputs[0].columns, batch);
    };
    await target.write(fill, {
      marks: { [id]: mark },
      onFailures: (failures, rows) => this.noteMisfits(failures, rows),
    });
    if (this.rejected.length > 0) await this.setAside(progress.positions);
  }

  private noteMisfits(failures: readonly RowFailure[], rows: Batch): void {
    const { name, definition } = this.setup.target;
    for (const { row, reason } of failures) {
      const text = jsonText(
        new Map(definition.conversion.fields.map(({ ref }, i) => [ref.label, cellValue(rows.columns[i], row)])),
      );
      this.rejected.push({
        part: undefined,
        line: undefined,
        position: -1,
        reason: `it does not fit ${name}: ${reason}`,
        text,
      });
      this.counts.rejected++;
    }
  }

  private async setAside(positions: readonly number[]): Promise<void> {
    const { rejects, id, name, planned } = this.setup;
    const done = (rejects.log.marks.get(String(id)) ?? []) as readonly number[];
    const fresh = this.rejected
      .splice(0)
      .filter(({ part, position }) => part === undefined || position >= (done[part] ?? 0));
    const rows = fresh.map(({ part, position, reason, text }) => [
      name,
      part === undefined ? null : planned.streams[part].name,
      part === undefined ? null : position,
      reason,
      text,
    ]);
    const marks = { [id]: positions.map((position, i) => Math.max(position, done[i] ?? 0)) };
    await rejects.write((incoming) => incoming.addValues(["view", "stream", "position", "reason", "row"], rows), {
      marks,
    });
  }

  private async checkpoint(job: StreamJob): Promise<void> {
    // While it reads its history, a running aggregate has changes that no tick may give out yet.
    if (job.awaitsTick) await this.advance(job, true);
    this.checkpointAt = Infinity;
    if (job.isComplete) {
      // It has met its LIMIT, and goes on as a job that is past every row.
      await this.store({ ranges: job.sources.map(({ rest }) => ({ ...rest, position: Number.MAX_SAFE_INTEGER })) });
      return this.dropJob();
    }
    if (job.awaitsTick) return;
    const begun = performance.now();
    await this.store(await job.save());
    this.checkpointGapMs = Math.max(CHECKPOINT_EVERY_MS, (performance.now() - begun) / MOST_CHECKPOINT_SHARE);
  }
}
