import { rowsOf } from "../api.ts";
import { definitionOf, listViews, quoted, type ViewInfo } from "../catalog.ts";
import { count, size, sum } from "../format.ts";
import { rateOf, useAction, usePolled } from "../hooks.ts";
import { Badge, Card, Empty, Failure, Figures, Heading, type PageProps, Table } from "../parts/basics.tsx";
import { Chooser, chosenOf } from "../parts/chooser.tsx";
import { DialogButton } from "../parts/dialog.tsx";
import { type Counts, type HotKey, type QueryRow, queryRowsOf, type ShardRow, stagesOf } from "../plan.ts";
import { linkTo } from "../route.ts";
import { PlanGraph } from "./plan-graph.tsx";

const loadOf = async (view: string) => ({
  queries: await queryRowsOf(view),
  shards: await rowsOf<ShardRow>("select * from system.shards where query = ? order by stage, shard", view),
  hotKeys: await rowsOf<HotKey>("select * from system.hot_keys where query = ? order by rows desc", view),
});

async function planOf(view: string) {
  const [running] = await queryRowsOf(view);
  return { sql: await definitionOf(view), stages: await stagesOf(running?.sql ?? `select * from ${quoted(view)}`) };
}

function ViewDetails({ view: { name, status, error, warning } }: { view: ViewInfo }) {
  const load = usePolled(() => loadOf(name), name);
  const plan = usePolled(() => planOf(name), name, 10_000);
  const action = useAction();
  const isMaterialized = status !== "view";
  const change = status === "paused" || status === "failed" ? "Resume" : "Pause";
  const queries = load.data?.queries ?? [];
  const figuresOf = (isCounted: (row: QueryRow) => boolean) => {
    const total = (field: keyof Counts, rows = queries) => sum(rows.filter(isCounted).map((row) => row[field]));
    const rate = (field: keyof Counts) => rateOf(load, (data) => total(field, data.queries));
    return {
      "Rows in/s": rate("read"),
      "Rows out/s": rate("written"),
      Backlog: count(total("backlog")),
      Corrected: count(total("corrected")),
      Late: count(total("late")),
      Rejected: count(total("rejected")),
      State: size(total("state_bytes")),
    };
  };
  const totals = figuresOf(() => true);
  const nodes = [...new Set(queries.flatMap(({ node }) => node ?? []))];
  return (
    <>
      <Heading title={name}>
        <a class="button primary" href={linkTo("query", { watch: name })}>
          Watch results
        </a>
        {isMaterialized && (
          <>
            <a class="button" href={linkTo("time", { name })}>
              See its time
            </a>
            <button
              type="button"
              onClick={() => action.run(() => rowsOf(`${change} materialized view ${quoted(name)}`))}
            >
              {change}
            </button>
          </>
        )}
        <DialogButton
          label="Drop"
          title={`Drop ${name}?`}
          confirm="Drop it"
          isDangerous
          act={() => rowsOf(`drop view ${quoted(name)}`)}
        >
          <p>This cannot be undone. The view goes, with the results that it stores itself.</p>
        </DialogButton>
      </Heading>
      <Failure error={error ? { code: status, message: error } : (action.error ?? load.error ?? plan.error)} />
      {warning && <p class="warning">{warning}</p>}
      {isMaterialized && <Figures of={totals} />}
      {plan.data && (
        <Card
          title="Plan"
          note={
            isMaterialized
              ? "Rows flow through stages, and an exchange deals them out to shards by key."
              : "This view stores nothing, and runs as a part of each query that reads it."
          }
        >
          <PlanGraph stages={plan.data.stages} load={load} />
        </Card>
      )}
      {nodes.length > 0 && (
        <Card title="Nodes">
          <Table
            label="Figures by node"
            heads={["Node", ...Object.keys(totals)]}
            rows={nodes.map((node) => [node, ...Object.values(figuresOf((row) => row.node === node))])}
          />
        </Card>
      )}
      {plan.data && (
        <Card title="Definition">
          <pre>{plan.data.sql}</pre>
        </Card>
      )}
    </>
  );
}

export function ViewsPage({ params }: PageProps) {
  const { data: views, error } = usePolled(listViews);
  if (views === undefined) return <Failure error={error} />;
  const chosen = chosenOf(views, params);
  if (chosen === undefined)
    return (
      <Empty>
        No views yet. A materialized view keeps a query running, and corrects its results when rows come late.{" "}
        <a href={linkTo("query")}>Write a query</a> and save it as one.
      </Empty>
    );
  return (
    <Chooser
      page="views"
      chosen={chosen.name}
      choices={views.map(({ name, status }) => ({ name, detail: <Badge status={status} /> }))}
    >
      <ViewDetails key={chosen.name} view={chosen} />
    </Chooser>
  );
}
