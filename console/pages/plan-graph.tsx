import { compact, count, counted, percent, sum } from "../format.ts";
import { type Polled, rateOf } from "../hooks.ts";
import { Bars } from "../parts/bars.tsx";
import { Table } from "../parts/basics.tsx";
import { type HotKey, loadNumberOf, routingOf, type ShardRow, type Stage } from "../plan.ts";

type Load = Polled<{ readonly shards: readonly ShardRow[]; readonly hotKeys: readonly HotKey[] }>;
type GraphProps = { stages: readonly Stage[]; load: Load };

function Exchange({ sender, stages, load }: GraphProps & { sender: Stage }) {
  const number = loadNumberOf(sender, stages);
  const own = (all: readonly ShardRow[] = []) => all.filter(({ stage }) => stage === number);
  const shards = own(load.data?.shards);
  const rows = shards.map((shard) => shard.rows);
  const rate = (test: (shard: ShardRow) => boolean) =>
    rateOf(load, (data) =>
      sum(
        own(data.shards)
          .filter(test)
          .map((shard) => shard.rows),
      ),
    );
  const hottest = load.data?.hotKeys.find(({ stage }) => stage === number);
  const mean = sum(rows) / rows.length;
  const bars = shards.map(({ shard, rows }) => ({
    label: String(shard),
    value: rows,
    tone: rows > 2 * mean ? ("late" as const) : undefined,
    title: `Shard ${shard}: ${counted(rows, "row")}`,
  }));
  const figures = shards.map(({ shard, node, rows, backlog }) => [
    node ? `${shard} on ${node}` : shard,
    rate((each) => each.shard === shard && each.node === node),
    compact(backlog),
    percent(rows / (mean * shards.length)),
  ]);
  return (
    <div class="exchange">
      <h3>Exchange</h3>
      <code>{routingOf(sender)}</code>
      {mean > 0 && (
        <>
          {bars.length > 1 && <Bars label="Rows by shard" bars={bars} mostLabels={7} />}
          <p>
            <b>{rate(() => true)}</b> rows/s · backlog <b>{count(sum(shards.map(({ backlog }) => backlog)))}</b>
          </p>
          {bars.length > 1 && (
            <p title="The busiest shard's rows, over the mean of the shards that have any">
              Skew <b>{(Math.max(...rows) / mean).toFixed(1)}×</b> over {counted(bars.length, "shard")} in use
            </p>
          )}
          {hottest && (
            <p>
              Hottest key <b>{hottest.key}</b>, {percent(hottest.share)}
            </p>
          )}
          <details>
            <summary>Each shard</summary>
            <Table label="Shards" heads={["Shard", "Rows/s", "Backlog", "Share"]} rows={figures} />
          </details>
        </>
      )}
    </div>
  );
}

/** A stage, after all that leads to it. */
function Branch({ stage, ...graph }: GraphProps & { stage: Stage }) {
  const senders = stage.senders.flatMap((number) => (number < stage.number ? graph.stages[number - 1] : []));
  return (
    <div class="branch">
      {senders.length > 0 && (
        <div class="senders">
          {senders.map((sender) => (
            <div key={sender.number} class="branch">
              <Branch stage={sender} {...graph} />
              <span class="arrow" />
              <Exchange sender={sender} {...graph} />
              <span class="arrow" />
            </div>
          ))}
        </div>
      )}
      <div class="stage">
        <h3>Stage {stage.number}</h3>
        <dl>
          {stage.steps
            .filter(({ verb }) => verb !== "exchange")
            .map(({ verb, text }, i) => (
              <div key={i}>
                <dt>{verb}</dt>
                <dd>{text}</dd>
              </div>
            ))}
        </dl>
      </div>
    </div>
  );
}

export const PlanGraph = (graph: GraphProps) => (
  <div class={graph.stages.length > 2 || innerWidth < 1100 ? "graph downward" : "graph"}>
    {graph.stages
      .filter((stage) => routingOf(stage) === undefined)
      .map((stage) => (
        <Branch key={stage.number} stage={stage} {...graph} />
      ))}
  </div>
);
