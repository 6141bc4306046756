/**
 * Moves rows between the lanes of one process. Shard `s` runs on lane `s % laneCount`.
 *
 * Invariants:
 * 1. Each lane sends each lane one parcel in every round, even an empty one, so parcels need no round number.
 * 2. A round is delivered when all its parcels are in: their rows in the order of the pieces that they came from,
 *    and then the least of their watermarks.
 */

import type { Batch } from "../data/batch.ts";
import { type PackedBatch, pack, unpack } from "../data/packing.ts";
import type { Operator, Pulse } from "../operators/operator.ts";
import { Router } from "../operators/router.ts";
import type { ShardLoad } from "../operators/shard-load.ts";
import type { Exchange } from "../plan/nodes.ts";
import { BufferPool, bufferFrom, giveBack } from "./buffer-pool.ts";
import type { Parcel } from "./messages.ts";

export class ExchangeSender implements Operator {
  private readonly router: Router;
  private readonly load: ShardLoad | undefined;
  private readonly isBroadcast: boolean;
  private readonly pool: BufferPool | undefined;
  private readonly outboxes: PackedBatch[][];
  private readonly send: (lane: number, contents: Omit<Parcel, "exchange" | "from">) => void;

  constructor(
    { routing, columns }: Exchange,
    laneCount: number,
    load: ShardLoad | undefined,
    send: ExchangeSender["send"],
  ) {
    this.router = new Router(routing, columns);
    this.outboxes = Array.from({ length: laneCount }, () => []);
    this.send = send;
    this.load = load;
    this.pool = laneCount > 1 ? new BufferPool() : undefined;
    this.isBroadcast = routing.isBroadcast === true;
  }

  push(batch: Batch): void {
    const laneCount = this.outboxes.length;
    const allocate = (size: number) => bufferFrom(this.pool, size, this.isBroadcast ? laneCount : 1);
    this.load?.noteAll(batch);
    this.router.split(batch, laneCount, (lane, rows) => {
      const packed = pack(batch, rows, rows.length, allocate);
      for (const outbox of this.isBroadcast ? this.outboxes : [this.outboxes[lane]]) outbox.push(packed);
    });
  }

  advance(watermark: number, pulse: Pulse): void {
    for (const [lane, outbox] of this.outboxes.entries())
      this.send(lane, { batches: outbox.splice(0), watermark, pulse });
  }
}

export class ExchangeReceiver {
  /** The next round to deliver. */
  round = 0;
  private readonly inboxes: Parcel[][];
  private readonly next: Operator;

  constructor(laneCount: number, next: Operator) {
    this.inboxes = Array.from({ length: laneCount }, () => []);
    this.next = next;
  }

  accept(parcel: Parcel): void {
    this.inboxes[parcel.from].push(parcel);
  }

  get isReady(): boolean {
    return this.inboxes.every((inbox) => inbox.length > 0);
  }

  deliver(): void {
    const parcels = this.inboxes.map((inbox) => inbox.shift() as Parcel);
    for (const packed of parcels.flatMap(({ batches }) => batches).sort((a, b) => a.piece - b.piece)) {
      this.next.push(unpack(packed));
      giveBack(packed.buffer);
    }
    this.next.advance(Math.min(...parcels.map(({ watermark }) => watermark)), parcels[0].pulse);
    this.round++;
  }
}
