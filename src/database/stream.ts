import { expiryAt } from "../connectors/streams/stream-reader.ts";
import type { Readable } from "../connectors/streams/stream-source.ts";
import type { Batch } from "../data/batch.ts";
import type { Interval } from "../data/calendar.ts";
import { fail } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { EVENT_TIME_FIELD } from "../plan/catalog.ts";
import type { StreamRecord } from "../storage/catalog-store.ts";
import { type Memo, TIME_COLUMN } from "../storage/frames.ts";
import { type Log, USUAL_SEGMENT_BYTES } from "../storage/log.ts";
import type { Clock } from "./clock.ts";
import { IncomingRows, refuseRow } from "./incoming-rows.ts";
import { BodyDecoder } from "./request-body.ts";
import { type RowFailure, singleStep } from "./single-step.ts";
import { defineStream, type StreamDefinition } from "./stream-definition.ts";

export interface InsertResult {
  readonly rows: number;
  /** The idempotency key had been seen, so nothing was added. */
  readonly isDuplicate: boolean;
}

export interface WriteOptions {
  readonly key?: string | undefined;
  readonly marks?: Memo["marks"];
  /** Without it, a row that does not fit refuses them all. */
  readonly onFailures?: (failures: readonly RowFailure[], rows: Batch) => void;
}

/** All that follows from the stream's record. */
function shapeOf(record: StreamRecord) {
  const definition = defineStream(record);
  const incoming = new IncomingRows(definition);
  const ownTimes = definition.conversion.fields.findIndex(({ ref }) => ref.label === EVENT_TIME_FIELD);
  return {
    record,
    definition,
    incoming,
    ownTimes,
    bodies: new BodyDecoder(definition, incoming),
    convert: singleStep(definition.conversion.node),
  };
}

/** A stream that is open: its log, and the way in for rows. */
export class Stream implements Readable {
  readonly log: Log;
  trimmedBefore = 0;
  private readonly clock: Clock;
  /** Gives the next place in the commit order of the database. */
  private readonly stampAt: (arrival: number) => number;
  private shape: ReturnType<typeof shapeOf>;
  private hold: Promise<unknown> | undefined;

  constructor(record: StreamRecord, log: Log, clock: Clock, stampAt: Stream["stampAt"]) {
    this.stampAt = stampAt;
    this.log = log;
    this.clock = clock;
    this.shape = shapeOf(record);
    this.update(record);
  }

  update(record: StreamRecord): void {
    if (record !== this.record) this.shape = shapeOf(record);
    // Space is given back a segment at a time.
    this.log.segmentBytes = Math.min(USUAL_SEGMENT_BYTES, this.definition.options.retentionBytes / 4);
  }

  get record(): StreamRecord {
    return this.shape.record;
  }

  get definition(): StreamDefinition {
    return this.shape.definition;
  }

  get name(): string {
    return this.record.name;
  }

  get ttl(): Interval | undefined {
    return this.record.ttl;
  }

  /** Rows before this time have expired. */
  get expiry(): number {
    return expiryAt(this.clock.now(), this.ttl);
  }

  /** Runs `work` with every earlier write durable, and every later one waiting. */
  whileStill(work: () => Promise<void>): Promise<void> {
    const done = this.log
      .flushed()
      .then(work)
      .finally(() => (this.hold = undefined));
    this.hold = done.catch(() => {});
    return done;
  }

  /** The rows that `fill` gathers are one append. It resolves when they are durable. */
  write(fill: (rows: IncomingRows) => void, options: WriteOptions = {}): Promise<InsertResult> {
    if (this.hold) return this.hold.then(() => this.write(fill, options));
    const { incoming } = this.shape;
    incoming.clear();
    fill(incoming);
    return this.append(incoming.batch(), (row) => `row ${row + 1}`, options);
  }

  writeBody(body: Buffer, isCsv: boolean, options: WriteOptions): Promise<InsertResult> {
    if (this.hold) return this.hold.then(() => this.writeBody(body, isCsv, options));
    const { batch, placeOf } = this.shape.bodies.decode(body, isCsv);
    return this.append(batch, placeOf, options);
  }

  private append(
    fields: Batch,
    placeOf: (row: number) => string,
    { key, marks, onFailures }: WriteOptions,
  ): Promise<InsertResult> {
    const { definition, convert, ownTimes } = this.shape;
    if (key !== undefined && (key === "" || key.length > LIMITS.idempotencyKeyCharacters)) {
      fail("bad_key", `an idempotency key has 1 to ${LIMITS.idempotencyKeyCharacters} characters`);
    }
    const arrival = Math.max(this.clock.now(), this.log.lastArrival);
    const { batch, failures } = convert(fields, arrival);
    if (failures.length > 0)
      onFailures ? onFailures(failures, fields) : refuseRow(placeOf(failures[0].row), failures[0].reason);
    const { length } = batch;
    if (length === 0 && marks === undefined) return Promise.resolve({ rows: 0, isDuplicate: false });
    const outputs = definition.conversion.outputs.map(({ index }) => batch.columns[index]);
    const columns = new Map([[TIME_COLUMN, outputs[outputs.length - 1]]]);
    for (const [i, column] of definition.profile.columns.entries())
      if (!column.definition.isAlias) columns.set(column.id, outputs[i]);
    const hasOwnTimes = !this.log.hasOwnTimes && fields.columns[ownTimes].tags.subarray(0, fields.length).some(Boolean);
    return this.log
      .append({ length, columns, arrival, stamp: this.stampAt(arrival), key, marks, hasOwnTimes })
      .then((isNew) => ({ rows: isNew ? length : 0, isDuplicate: !isNew }));
  }
}
