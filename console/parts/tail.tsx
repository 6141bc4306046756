import { useState } from "preact/hooks";
import { rowsOf } from "../api.ts";
import { quoted } from "../catalog.ts";
import { useOnce } from "../hooks.ts";
import { useRun } from "../results/run.ts";
import { ResultTable } from "../results/table.tsx";
import { Card, Failure } from "./basics.tsx";

const EARLIER_ROWS = 50;

interface TailProps {
  readonly title: string;
  readonly stream: string;
  /** As SQL. */
  readonly columns: readonly string[];
  readonly stored: number | null;
  readonly empty: string;
}

async function tailSql({ stream, columns, stored }: TailProps): Promise<string> {
  if (!stored) return `select ${columns.join(", ")} from ${quoted(stream)}`;
  const source = `history(${quoted(stream)})`;
  const [{ last }] = await rowsOf<{ last: number | null }>(`select max(_tp_sn) as last from table(${source})`);
  return `select ${columns.join(", ")} from ${source} settings seek_to = ${Math.max(0, (last ?? 0) - EARLIER_ROWS)}`;
}

function Following({ sql, title, empty, onResume }: { sql: string; title: string; empty: string; onResume(): void }) {
  const run = useRun(sql);
  const button = (
    <button type="button" onClick={() => (run.isActive ? run.stop() : onResume())}>
      {run.isActive ? "Pause" : "Resume"}
    </button>
  );
  return (
    <Card title={title} note="Newest first" actions={button}>
      <ResultTable run={run} empty={empty} />
    </Card>
  );
}

function Starting(props: TailProps & { onResume(): void }) {
  const { data: sql, error } = useOnce(() => tailSql(props));
  return sql ? <Following {...props} sql={sql} /> : <Failure error={error} />;
}

/** The last rows of a stream, and each new one. */
export function Tail(props: TailProps) {
  const [starts, setStarts] = useState(0);
  return <Starting key={starts} {...props} onResume={() => setStarts(starts + 1)} />;
}
