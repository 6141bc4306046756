/** Builds one lane's operators from a plan. Every lane builds the same ones, so nodes are known by their index. */

import { pack, unpack } from "../data/packing.ts";
import { clockOperator, type Turns } from "../operators/clock.ts";
import { ComputeOperator } from "../operators/compute.ts";
import { FinalAggregateOperator } from "../operators/final-aggregate.ts";
import { holdOperator, unionOperators } from "../operators/merging.ts";
import type { Host, Operator, StatefulOperator } from "../operators/operator.ts";
import { PartialAggregateOperator } from "../operators/partial-aggregate.ts";
import { Router } from "../operators/router.ts";
import { partialSortOperator, SortOperator } from "../operators/sort.ts";
import { statefulOperator } from "../operators/stateful.ts";
import { partialTopOperator } from "../operators/top.ts";
import { type Clock, type Exchange, type Node, nodesOf } from "../plan/nodes.ts";
import { ExchangeReceiver, ExchangeSender } from "./exchange.ts";
import type { JobSpec, Parcel, SavedState } from "./messages.ts";

export interface Wiring {
  readonly lane: number;
  readonly host: Host;
  turnsFor(clock: Clock): Turns;
  send(lane: number, parcel: Parcel): void;
  save(node: number, state: SavedState): void;
}

export class Pipeline {
  /** The operators that each input's batches go to. */
  readonly scans: Operator[][];
  /** The operators of SELECTs without FROM. */
  readonly constants: Operator[] = [];
  readonly receivers = new Map<number, ExchangeReceiver>();
  private readonly stateful: StatefulOperator[] = [];
  private readonly spec: JobSpec;
  private readonly wiring: Wiring;
  private readonly nodes: readonly Node[];

  constructor(spec: JobSpec, wiring: Wiring, outputs: readonly Operator[]) {
    this.spec = spec;
    this.wiring = wiring;
    this.nodes = nodesOf(spec.plan);
    this.scans = spec.plan.inputs.map(() => []);
    for (const [i, { input }] of spec.plan.lookups.entries())
      this.build(input, this.checkpointed(input, input, wiring.host.lookups[i]));
    for (const [i, output] of spec.plan.outputs.entries()) this.build(output.input, outputs[i]);
  }

  stateBytes(): number {
    return this.stateful.reduce((total, operator) => total + operator.byteSize(), 0);
  }

  private build(node: Node, next: Operator): void {
    if (node.kind === "scan") (node.source === undefined ? this.constants : this.scans[node.source]).push(next);
    else if (node.kind !== "union") this.build(node.input, this.operatorFor(node, next));
    else
      for (const [side, operator] of unionOperators(node.inputs.length, next).entries())
        this.build(node.inputs[side], operator);
  }

  private operatorFor(node: Exclude<Node, { kind: "scan" | "union" }>, next: Operator): Operator {
    const { host, lane } = this.wiring;
    switch (node.kind) {
      case "compute":
        return new ComputeOperator(node, next, host);
      case "clock":
        return clockOperator(node, next, host, this.wiring.turnsFor(node));
      case "hold":
        return holdOperator(node.ms, next);
      case "partialAggregate":
        return new PartialAggregateOperator(node, next, host);
      case "finalAggregate":
        return this.checkpointed(node, node.input, new FinalAggregateOperator(node, next, host));
      case "sort":
        if (node.isPartial) return partialSortOperator(node, next);
        // Only the first lane gets rows, so the others must not hold its watermark back.
        return lane === 0
          ? this.checkpointed(node, node.input as Exchange, new SortOperator(node, next, host))
          : finished(next);
      case "partialTop":
        return partialTopOperator(node, next);
      case "stateful":
        if (node.spec.kind === "clock" && node.spec.keys.length === 0 && lane > 0) return finished(next);
        return this.checkpointed(
          node,
          { routing: node.routing, columns: node.input.columns },
          statefulOperator(node, next, host),
        );
      case "exchange": {
        if (node.isLocal) return next;
        const exchange = this.nodes.indexOf(node);
        this.receivers.set(exchange, new ExchangeReceiver(this.spec.laneCount, next));
        return new ExchangeSender(node, this.spec.laneCount, (to, contents) =>
          this.wiring.send(to, { exchange, from: lane, ...contents }),
        );
      }
    }
  }

  /** Restores the operator's shards, and saves them at each checkpoint. */
  private checkpointed(
    node: Node,
    { routing, columns }: Pick<Exchange, "routing" | "columns">,
    operator: StatefulOperator,
  ): Operator {
    const { restored, laneCount } = this.spec;
    const index = this.nodes.indexOf(node);
    this.stateful.push(operator);
    const before = restored?.get(index);
    for (const [shard, batches] of before?.shards ?? []) {
      if (routing.isBroadcast || shard % laneCount === this.wiring.lane)
        for (const batch of batches) operator.load(unpack(batch));
    }
    if (before !== undefined) operator.restore(before.progress);
    const router = new Router(routing, columns);
    return {
      push: (batch) => operator.push(batch),
      advance: (watermark, pulse) => {
        operator.advance(watermark, pulse);
        // A lane that has none of the shards has nothing to save, and its progress means nothing.
        if (pulse !== "checkpoint" || this.wiring.lane >= routing.shards) return;
        const state: SavedState = { progress: -Infinity, shards: new Map() };
        operator.snapshot({
          saveProgress: (progress) => (state.progress = progress),
          saveRows: (batch) =>
            router.split(batch, routing.shards, (shard, rows) => {
              // The operator goes on changing its objects, so the snapshot takes copies.
              const copy = structuredClone(pack(batch, rows, rows.length));
              state.shards.set(shard, [...(state.shards.get(shard) ?? []), copy]);
            }),
        });
        this.wiring.save(index, state);
      },
    };
  }
}

const finished = (next: Operator): Operator => ({
  push: () => {},
  advance: (_, pulse) => next.advance(Infinity, pulse),
});
