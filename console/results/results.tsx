import { count, counted } from "../format.ts";
import { Badge, Card } from "../parts/basics.tsx";
import { ResultChart } from "./chart.tsx";
import { download } from "./download.ts";
import { type Run, watched } from "./run.ts";
import { ResultTable } from "./table.tsx";

function summaryOf({ kept, stats, isLive }: Run): string {
  const parts = [
    kept.isPartial
      ? `the ${isLive ? "newest" : "first"} ${count(kept.rows.length)} of ${counted(kept.received, "row")}`
      : counted(kept.rows.length, "row"),
    kept.amended > 0 && counted(kept.amended, "correction"),
    stats.late > 0 && `${count(stats.late)} late and left out`,
    stats.rejected > 0 && `${count(stats.rejected)} rejected (${stats.lastRejection})`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function emptyTextOf({ status, kept }: Run): string {
  if (status === "live")
    return "Waiting for rows. A live query shows what comes from now on; table(name) reads what is stored.";
  if (status === "running") return "Running…";
  return status === "done" && kept.columns.length === 0 ? "Done." : "No rows.";
}

export function Results({ run }: { run: Run }) {
  const { status, kept } = watched(run);
  const note = (
    <>
      <Badge status={status} /> {summaryOf(run)}
    </>
  );
  const actions = (
    <>
      {run.isActive && (
        <button type="button" onClick={() => run.stop()}>
          Stop
        </button>
      )}
      {kept.rows.length > 0 && (
        <>
          <button type="button" onClick={() => download(run, "csv")}>
            Download CSV
          </button>
          <button type="button" onClick={() => download(run, "ndjson")}>
            Download JSON
          </button>
        </>
      )}
    </>
  );
  return (
    <Card title="Results" note={note} actions={actions}>
      <ResultChart run={run} />
      <ResultTable run={run} empty={emptyTextOf(run)} />
    </Card>
  );
}
