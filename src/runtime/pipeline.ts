/** Builds one lane's operators from a plan. Every lane builds the same ones, so nodes are known by their index. */

import { pack, unpack } from "../data/packing.ts";
import { clockOperator, type Turns } from "../operators/clock.ts";
import { ComputeOperator } from "../operators/compute.ts";
import { CorrectingAggregateOperator } from "../operators/correcting-aggregate.ts";
import { FinalAggregateOperator } from "../operators/final-aggregate.ts";
import { holdOperator, unionOperators } from "../operators/merging.ts";
import type { Host, Operator, StatefulOperator } from "../operators/operator.ts";
import { PartialAggregateOperator } from "../operators/partial-aggregate.ts";
import { Router } from "../operators/router.ts";
import type { Load } from "../operators/shard-load.ts";
import { ShardLoad } from "../operators/shard-load.ts";
import { partialSortOperator, SortOperator } from "../operators/sort.ts";
import { statefulOperator } from "../operators/stateful.ts";
import { partialTopOperator } from "../operators/top.ts";
import type { PartialAggregate } from "../plan/nodes.ts";
import { aggregationOf, type Clock, type Exchange, type Node, nodesOf, nodesUnder } from "../plan/nodes.ts";
import { ExchangeReceiver, ExchangeSender } from "./exchange.ts";
import type { Holder, Holdings } from "./holdings.ts";
import { holdingsOf } from "./holdings.ts";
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
  private readonly holders: Holder[] = [];
  private readonly partials: Holder[] = [];
  private readonly loads = new Map<Node, readonly [exchange: number, ShardLoad]>();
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
    return this.holders.reduce((total, { operator }) => total + operator.byteSize(), 0);
  }

  holdings(): Holdings {
    return { ...holdingsOf([...this.holders, ...this.partials], this.nodes), loads: this.takeLoads() };
  }

  takeLoads(): [number, Load][] {
    return [...this.loads.values()].map(([exchange, load]) => [exchange, load.take()]);
  }

  /** Only rows of the inputs count as filtered, and not the results of an aggregate. */
  private hostFor(node: Node): Host {
    const isOfInputs = this.spec.isWatched && !nodesUnder(node).some((each) => aggregationOf(each));
    return { ...this.wiring.host, countsFiltered: isOfInputs };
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
        return new ComputeOperator(node, next, this.hostFor(node));
      case "clock":
        return clockOperator(node, next, host, this.wiring.turnsFor(node));
      case "hold":
        return holdOperator(node.ms, next);
      case "partialAggregate":
        return this.partialAggregate(node, next);
      case "finalAggregate":
        return this.checkpointed(
          node,
          node.input,
          node.correction
            ? new CorrectingAggregateOperator(node, node.correction, next, host)
            : new FinalAggregateOperator(node, next, host),
        );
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
        const load =
          this.spec.isWatched && !node.routing.isBroadcast ? new ShardLoad(node.routing, node.columns) : undefined;
        if (load) this.loads.set(node.input, [exchange, load]);
        // A partial aggregate knows how many rows each of its states stands for.
        const ofRows = node.input.kind === "partialAggregate" ? undefined : load;
        return new ExchangeSender(node, this.spec.laneCount, ofRows, (to, contents) =>
          this.wiring.send(to, { exchange, from: lane, ...contents }),
        );
      }
    }
  }

  private partialAggregate(node: PartialAggregate, next: Operator): Operator {
    const [exchange, load] = this.loads.get(node) ?? [];
    const operator = new PartialAggregateOperator(node, next, this.hostFor(node), load);
    const { table } = operator;
    const stage = exchange === undefined ? undefined : (this.nodes[exchange] as Exchange);
    if (stage === undefined) return operator;
    const shown: Holder["operator"] = {
      snapshot: ({ saveRows }) => table.showKeys(saveRows),
      byteSize: () => table.byteSize,
    };
    this.partials.push({
      node,
      operator: shown,
      stage,
      router: new Router(stage.routing, node.columns),
      shards: stage.routing.shards,
    });
    return operator;
  }

  /** Restores the operator's shards, and saves them at each checkpoint. */
  private checkpointed(
    node: Node,
    { routing, columns }: Pick<Exchange, "routing" | "columns">,
    operator: StatefulOperator,
  ): Operator {
    const { restored, laneCount } = this.spec;
    const index = this.nodes.indexOf(node);
    const before = restored?.get(index);
    for (const [shard, batches] of before?.shards ?? []) {
      if (routing.isBroadcast || shard % laneCount === this.wiring.lane)
        for (const batch of batches) operator.load(unpack(batch));
    }
    if (before !== undefined) operator.restore(before.progress);
    const router = new Router(routing, columns);
    const stage = nodesUnder(node).findLast((each) => each.kind === "exchange" && !each.isLocal);
    this.holders.push({ node, operator, stage, router, shards: routing.shards });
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
              // The operator goes on changing its objects, so the snapshot takes copies. Unused bytes are 0, so that equal states are equal.
              const copy = structuredClone(pack(batch, rows, rows.length, (size) => new ArrayBuffer(size)));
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
