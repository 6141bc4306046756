import { useState } from "preact/hooks";
import { rowsOf } from "../api.ts";
import { usePolled } from "../hooks.ts";
import { Card, Failure, Table, Tabs } from "../parts/basics.tsx";

const NEWEST = "order by _tp_time desc limit 50";

/** The rows that a view, or any view of a stream, set aside. The server makes these streams with its first view. */
const setAside = (from: string, columns: string) => (name: string) =>
  rowsOf(`select ${columns} from table(${from}) where view = ? or stream = ? ${NEWEST}`, name, name);

const KINDS = {
  Late: {
    load: setAside("_tp_late", "view, reason, time, watermark, row"),
    empty: "No row has been left out for being late. Rows that a view took in as corrections do not count.",
  },
  Rejected: { load: setAside("_tp_rejected", "view, reason, row"), empty: "No view's expression has failed on a row." },
  Failed: {
    load: () => rowsOf(`select collector_tstamp, kind, reason, app_id, payload from table(failed_events) ${NEWEST}`),
    empty: "The collector has had no event that was not valid.",
  },
};
type Kind = keyof typeof KINDS;

export function SetAside({ name, isCollected, hasViews }: { name: string; isCollected: boolean; hasViews: boolean }) {
  const [kind, choose] = useState<Kind>("Late");
  const load = async () => (hasViews || kind === "Failed" ? KINDS[kind].load(name) : []);
  const { data, error } = usePolled(load, `${kind} ${hasViews}`, 2000);
  const names: Kind[] = isCollected ? ["Late", "Rejected", "Failed"] : ["Late", "Rejected"];
  return (
    <Card
      title="Rows set aside"
      note="The newest, each with its reason."
      actions={<Tabs names={names} chosen={kind} onChoose={choose} />}
    >
      <Failure error={error} />
      {data && (
        <Table
          label={`${kind} rows`}
          heads={Object.keys(data[0] ?? {})}
          rows={data.map(Object.values)}
          empty={KINDS[kind].empty}
        />
      )}
    </Card>
  );
}
