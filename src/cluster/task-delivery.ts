/** Gathers what a task is to write in its next transaction. Only results for a service go through an outbox. */

import type { Batch } from "../data/batch.ts";
import { LIMITS } from "../data/limits.ts";
import type { PackedBatch } from "../data/packing.ts";
import { pack, unpack } from "../data/packing.ts";
import type { Activity } from "../database/activity.ts";
import type { DeliveryState } from "../database/delivery.ts";
import type { ViewSetup } from "../database/materializer.ts";
import { OutboxDelivery } from "../database/outbox-delivery.ts";
import type { SetAsideKind } from "../database/set-aside.ts";
import { setAside } from "../database/set-aside.ts";
import { writeResults } from "../database/view-results.ts";
import type { Router } from "../operators/router.ts";
import type { Incident } from "../runtime/interfaces.ts";
import type { ExchangeMessage } from "./exchange-source.ts";
import { encoded } from "./messages.ts";
import { sendingInto } from "./stream-topics.ts";
import type { Topics } from "./topics.ts";
import { Transaction } from "./transaction.ts";
import type { ViewTask } from "./view-task.ts";

export interface ExchangeTarget {
  readonly topic: string;
  readonly partitions: number;
  readonly writer: number;
  readonly router: Router;
}

export class TaskDelivery extends OutboxDelivery {
  exchangedBytes = 0;
  private readonly topics: Topics;
  private readonly setup: ViewSetup;
  private readonly activity: Activity;
  private readonly exchange: ExchangeTarget | undefined;
  private readonly watermarkNow: () => number;
  private transaction = new Transaction();
  private readonly results: PackedBatch[] = [];
  private readonly incidents: Record<SetAsideKind, Incident[]> = { rejected: [], late: [] };
  private readonly index: number;
  private heldBytes = 0;
  private committedRows: number;
  private sentWatermark = -Infinity;

  constructor(
    topics: Topics,
    setup: ViewSetup,
    task: ViewTask,
    saved: DeliveryState,
    exchange: ExchangeTarget | undefined,
  ) {
    super(saved, true, task.wake);
    this.topics = topics;
    this.setup = setup;
    this.activity = task.activity;
    this.index = task.place.index;
    this.exchange = exchange;
    this.committedRows = task.activity.counts.read;
    this.watermarkNow = () => (exchange && task.job?.watermarkOfOutput(0)) ?? -Infinity;
    this.take = (batch) => {
      this.heldBytes += batch.buffer.byteLength;
      if (exchange) this.route(unpack(batch), exchange);
      else this.results.push(batch);
    };
    this.hear = (rejected, late) => {
      for (const [kind, incidents] of [
        ["rejected", rejected],
        ["late", late],
      ] as const) {
        for (const incident of incidents)
          this.heldBytes += 200 + this.incidents[kind][this.incidents[kind].push(incident) - 1].text.length;
      }
      return undefined;
    };
  }

  private post(partition: number, contents: Omit<ExchangeMessage, "writer">): void {
    const { topic, writer } = this.exchange as ExchangeTarget;
    const value = encoded({ writer, ...contents });
    this.exchangedBytes += value.length;
    this.transaction.addMessage(topic, partition, undefined, value);
  }

  private route(batch: Batch, { router, partitions }: ExchangeTarget): void {
    router.split(batch, partitions, (partition, rows) =>
      this.post(partition, { batch: pack(batch, rows, rows.length, (size) => new ArrayBuffer(size)) }),
    );
  }

  /** A partial aggregate may hold its rows until the next checkpoint. */
  private get hasNews(): boolean {
    const mayHold = this.exchange !== undefined && this.activity.counts.read > this.committedRows;
    return mayHold || this.heldBytes > 0 || this.watermarkNow() > this.sentWatermark;
  }

  override isFull(): boolean {
    return super.isFull() || this.heldBytes > LIMITS.outboxBytes;
  }

  override get wantsCheckpoint(): boolean {
    return super.wantsCheckpoint || this.hasNews;
  }

  /** All that has been gathered. It starts afresh. */
  async takeTransaction(): Promise<Transaction> {
    const { topics, setup, transaction, incidents, exchange } = this;
    const watermark = this.watermarkNow();
    for (let partition = 0; watermark > this.sentWatermark && partition < (exchange?.partitions ?? 0); partition++)
      this.post(partition, { watermark });
    [this.transaction, this.heldBytes, this.sentWatermark] = [new Transaction(), 0, watermark];
    this.committedRows = this.activity.counts.read;
    while (this.results.length > 0) {
      let [count, bytes] = [0, 0];
      while (count < this.results.length && bytes < LIMITS.frameBytes) bytes += this.results[count++].buffer.byteLength;
      const misfits = await writeResults(setup, this.results.splice(0, count).map(unpack), undefined, {
        send: sendingInto(transaction, topics, setup.target, this.index),
      });
      incidents.rejected = incidents.rejected.concat(misfits);
      this.activity.counts.rejected += misfits.length;
    }
    for (const kind of ["rejected", "late"] as const)
      while (incidents[kind].length > 0)
        await setAside(kind, setup, incidents[kind].splice(0, 10_000), {
          send: sendingInto(transaction, topics, setup.asides[kind]),
        });
    return transaction;
  }
}
