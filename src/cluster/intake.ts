/**
 * Stores once what may be sent twice. A retry can reach any node, so imports, and appends that have an idempotency key or `dedup_keys`, go to
 * an inbox first. The task that owns a stream's partition of the inbox passes on what is new, and writes receipts.
 *
 * Invariant: the rows, the keys that have been seen, the inbox's offset and the receipts are one transaction.
 */

import { frameOf, openFrame } from "../connectors/kafka/frame-messages.ts";
import { Outages } from "../connectors/outages.ts";
import { LIMITS } from "../data/limits.ts";
import type { InsertResult } from "../database/database.ts";
import type { ImportReceipt } from "../database/imports.ts";
import { progressBefore, writerOf } from "../database/imports.ts";
import { RetryFilter } from "../database/retry-filter.ts";
import type { IntakeNote, Sending } from "../database/stream.ts";
import { chosenRows, type Stream } from "../database/stream.ts";
import { FrameRows } from "../storage/frame-rows.ts";
import { decoded, encoded } from "./messages.ts";
import type { ClusterNode } from "./node.ts";
import type { Files } from "./state-store.ts";
import { StateStore } from "./state-store.ts";
import { addAppend } from "./stream-topics.ts";
import { Tail } from "./tail.ts";
import { Transaction } from "./transaction.ts";

export interface Parcel {
  readonly id: string;
  readonly stream: number;
  readonly salt: number;
  readonly frame: Uint8Array | undefined;
  readonly note: IntakeNote | undefined;
}

export type Receipts = readonly (readonly [id: string, outcome: InsertResult | undefined])[];

interface Seen {
  readonly stream: number;
  readonly arrival: number;
  readonly key: string | undefined;
  readonly added: Int32Array | undefined;
}

/** Its shards go as one more column. */
const SHARDS_COLUMN = 2 ** 30;
const NOTHING: InsertResult = { rows: 0, isDuplicate: false };
const SEALED_BYTES = 2 ** 18;
const [OPEN_FILE, MARKS_FILE, TRIM_EVERY_MS] = ["open", "marks", 10_000];

export function parcelOf(id: string, { record }: Stream, rows: Parameters<Sending>[0]): Parcel {
  const columns = rows.shards ? new Map([...rows.columns, [SHARDS_COLUMN, rows.shards]]) : rows.columns;
  return {
    id,
    stream: record.id,
    salt: record.salt,
    frame: rows.length > 0 ? frameOf({ ...rows, columns }, record.salt) : undefined,
    note: rows.note,
  };
}

export class Intake {
  private readonly node: ClusterNode;
  private readonly partition: number;
  private readonly store: StateStore;
  private readonly outages = new Outages(() => {});
  private tail: Tail | undefined;
  private filters = new Map<
    number,
    { readonly shape: string; readonly retries: RetryFilter | undefined; readonly keys: Set<string> }
  >();
  /** By their files' names, oldest first. Only the open one changes. */
  private sealed = new Map<string, readonly Seen[]>();
  private open: Seen[] = [];
  /** By stream, how far each imported file has come. Their file gets a new name when they change. */
  private marks = new Map<number, Map<string, number>>();
  private marksFile = MARKS_FILE;
  private running: Promise<void> | undefined;

  constructor(node: ClusterNode, partition: number) {
    this.node = node;
    this.partition = partition;
    this.store = new StateStore(node.topics, node.topics.named("intake"), partition);
  }

  start(): void {
    this.running = this.outages
      .outlast(() => this.run().finally(() => this.tail?.close()))
      .catch((error) => void (this.outages.isStopped || this.node.onTrouble(error)));
  }

  private async run(): Promise<void> {
    const { node, store, partition } = this;
    const { topics } = node;
    const inbox = topics.named("inbox");
    let offset = 0;
    [this.sealed, this.open, this.filters, this.marks] = [new Map(), [], new Map(), new Map()];
    await node.confirmMembership();
    await store.open((name, bytes) => {
      if (name === OPEN_FILE) [this.open, offset] = decoded(bytes, inbox);
      else if (name.startsWith(MARKS_FILE)) [this.marks, this.marksFile] = [decoded(bytes, inbox), name];
      else this.sealed.set(name, decoded(bytes, inbox));
    });
    if (this.outages.isStopped) return;
    const tail = new Tail(topics, inbox, partition, offset);
    this.tail = tail;
    for (let trimAt = 0; ; ) {
      const parcels = (await tail.next()).map(({ value }) => decoded<Parcel>(value as Buffer, inbox));
      if (parcels.some(({ stream }) => !node.engine.schema.streams.has(stream))) await node.engine.sync();
      const transaction = new Transaction();
      const receipts: Receipts = parcels.map((parcel) => [parcel.id, this.admit(parcel, transaction)]);
      transaction.addMessage(topics.named("receipts"), 0, undefined, encoded(receipts));
      await store.commit(this.filesAt(tail.offset), transaction);
      if (Date.now() < trimAt) continue;
      trimAt = Date.now() + TRIM_EVERY_MS;
      topics.trim(inbox, partition, tail.offset).catch(() => {});
    }
  }

  private filterOf(stream: Stream) {
    const { id, salt } = stream.record;
    const { dedupIds, definition } = stream;
    const shape = [dedupIds, definition.options.dedupWithinMs].join(" ");
    const known = this.filters.get(id);
    if (known?.shape === shape) return known;
    const own = {
      shape,
      retries: dedupIds.length > 0 ? new RetryFilter(dedupIds, definition.options.dedupWithinMs, salt) : undefined,
      keys: new Set<string>(),
    };
    for (const { key, added, arrival } of [...this.sealed.values(), this.open]
      .flat()
      .filter((seen) => seen.stream === id)) {
      if (key !== undefined) own.keys.add(key);
      if (added !== undefined) own.retries?.recall(added, arrival);
    }
    this.filters.set(id, own);
    return own;
  }

  /** Undefined if the stream has been dropped. */
  private admit(parcel: Parcel, transaction: Transaction): ImportReceipt | undefined {
    const { stream: id, salt, note } = parcel;
    const stream = this.node.engine.schema.streams.get(id);
    if (stream?.record.salt !== salt) return undefined;
    if (note === undefined) return this.admitRows(stream, parcel, transaction);
    this.marksFile = MARKS_FILE + parcel.id;
    if (note === "forget") return this.forget(parcel);
    const marks = this.marks.get(id) ?? new Map<string, number>();
    this.marks.set(id, marks);
    if (note.restarts) marks.delete(writerOf(note.id));
    const before = progressBefore(marks, note);
    if (before !== undefined) return { ...NOTHING, before };
    marks.set(writerOf(note.id), note.to);
    return this.admitRows(stream, parcel, transaction);
  }

  private forget({ id, stream }: Parcel): InsertResult {
    const others = (file: readonly Seen[]) => file.filter((seen) => seen.stream !== stream);
    this.sealed = new Map([...this.sealed.values()].map((file, i) => [`${id} ${i}`, others(file)]));
    this.open = others(this.open);
    this.filters.delete(stream);
    this.marks.delete(stream);
    return NOTHING;
  }

  private admitRows(
    stream: Stream,
    { stream: id, salt, frame: bytes }: Parcel,
    transaction: Transaction,
  ): InsertResult {
    if (bytes === undefined) return NOTHING;
    const { reader, frame } = openFrame(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), salt, stream.name);
    const { retries, keys } = this.filterOf(stream);
    const [key] = frame.keys ?? [];
    if (key !== undefined && keys.has(key)) return { rows: 0, isDuplicate: true };
    const ids = frame.columns.map(([own]) => own);
    const read = new FrameRows(ids);
    read.add(reader, frame);
    const all = { length: read.length, columns: new Map(ids.map((own) => [own, read.column(own)])) };
    const arrival = frame.appends[0][1];
    const fresh = retries?.admit(all, arrival);
    const { length, columns } = fresh ? chosenRows(all, fresh.rows) : all;
    const stored = new Map([...columns].filter(([own]) => own !== SHARDS_COLUMN));
    addAppend(transaction, this.node.topics, stream, {
      length,
      columns: stored,
      shards: columns.get(SHARDS_COLUMN),
      arrival,
      hasOwnTimes: frame.hasOwnTimes === true,
    });
    if (key !== undefined) keys.add(key);
    for (const oldest of keys) if (keys.size <= LIMITS.idempotencyKeys || !keys.delete(oldest)) break;
    this.open.push({ stream: id, arrival, key, added: fresh?.added.slice() });
    return { rows: length, isDuplicate: false };
  }

  private filesAt(offset: number): Files {
    if (this.open.reduce((total, { added }) => total + 64 + (added?.byteLength ?? 0), 0) > SEALED_BYTES) {
      this.sealed.set(String(offset), this.open);
      this.open = [];
      this.forgetOld();
    }
    const sealed = [...this.sealed].map(([name, seen]) => [name, () => encoded(seen)] as const);
    return new Map<string, Uint8Array | (() => Uint8Array)>([
      ...sealed,
      [this.marksFile, () => encoded(this.marks)],
      [OPEN_FILE, encoded([this.open, offset])],
    ]);
  }

  /** Drops each file that has nothing within its stream's limits. */
  private forgetOld(): void {
    const counts = new Map<number, { keys: number; rows: number }>();
    for (const [name, file] of [...this.sealed].reverse()) {
      const isNeeded = file.map(({ stream: id, arrival, key, added }) => {
        const count = counts.get(id) ?? { keys: 0, rows: 0 };
        counts.set(id, { keys: count.keys + Number(key !== undefined), rows: count.rows + (added?.length ?? 0) / 2 });
        const withinMs = this.node.engine.schema.streams.get(id)?.definition.options.dedupWithinMs;
        const hasRows = added !== undefined && count.rows < LIMITS.retryKeys && arrival >= Date.now() - (withinMs ?? 0);
        return withinMs !== undefined && (hasRows || (key !== undefined && count.keys < LIMITS.idempotencyKeys));
      });
      if (!isNeeded.includes(true)) this.sealed.delete(name);
    }
  }

  async stop(_?: { saves: boolean }): Promise<void> {
    this.outages.stop();
    this.tail?.close();
    this.store.close();
    await this.running;
  }
}
