import { signal } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import { rowsOf } from "../api.ts";
import { quoted, watchSql } from "../catalog.ts";
import { Empty, type PageProps } from "../parts/basics.tsx";
import { DialogButton } from "../parts/dialog.tsx";
import { Editor } from "../parts/editor.tsx";
import { Results } from "../results/results.tsx";
import { Run, watched } from "../results/run.ts";
import { linkTo } from "../route.ts";
import { EXAMPLES } from "./examples.ts";

const HISTORY_KEY = "tidemark.history";
const [MOST_REMEMBERED, MOST_REMEMBERED_CHARACTERS] = [50, 20_000];

const history = signal<string[]>(JSON.parse(localStorage.getItem(HISTORY_KEY) ?? "[]"));
/** It outlasts a visit to another page. */
const draft = signal(history.value[0] ?? "");

function remember(sql: string): void {
  // What may hold a password stays out of the browser's storage.
  if (sql.length > MOST_REMEMBERED_CHARACTERS || /password|secret|:\/\/[^\s/]*@/i.test(sql)) return;
  history.value = [...new Set([sql, ...history.value])].slice(0, MOST_REMEMBERED);
  localStorage.setItem(HISTORY_KEY, JSON.stringify(history.value));
}

function Picker({ label, entries }: { label: string; entries: (readonly [title: string, sql: string])[] }) {
  const pick = ({ currentTarget: select }: { currentTarget: HTMLSelectElement }) => {
    draft.value = select.value;
    select.value = "";
  };
  return (
    <select aria-label={label} onChange={pick} disabled={entries.length === 0}>
      <option value="" hidden>
        {label}
      </option>
      {entries.map(([title, sql]) => (
        <option key={sql} value={sql}>
          {title}
        </option>
      ))}
    </select>
  );
}

async function saveAsView(fields: FormData): Promise<void> {
  const name = String(fields.get("name"));
  await rowsOf(`create ${fields.has("materialized") ? "materialized " : ""}view ${quoted(name)} as\n${draft.value}`);
  location.hash = linkTo("views", { name });
}

export function QueryPage({ params }: PageProps) {
  const [run, setRun] = useState<Run | undefined>(undefined);
  const start = (sql: string) => {
    if (sql.trim() === "") return;
    draft.value = sql;
    remember(sql);
    setRun(new Run(sql));
  };
  useEffect(() => () => run?.stop(), [run]);
  // A link carries a name and never SQL, so following one can change nothing.
  const view = params.get("watch");
  useEffect(() => void (view && start(watchSql(view))), [view]);
  return (
    <div class="stack">
      <section class="card" aria-label="Query">
        <Editor
          text={draft.value}
          error={run?.sql === draft.value ? watched(run).error : undefined}
          onChange={(text) => (draft.value = text)}
          onRun={start}
        />
        <div class="actions">
          <button type="button" class="primary" onClick={() => start(draft.value)}>
            Run <kbd>{/Mac/.test(navigator.userAgent) ? "⌘" : "Ctrl"} Enter</kbd>
          </button>
          <DialogButton label="Save as view" title="Save this query as a view" confirm="Save" act={saveAsView}>
            <label>
              Name <input name="name" required />
            </label>
            <label class="check">
              <input type="checkbox" name="materialized" defaultChecked /> Materialize it: keep it running, and store
              its results
            </label>
          </DialogButton>
          <span class="spacer" />
          <Picker label="Examples" entries={Object.entries(EXAMPLES)} />
          <Picker label="History" entries={history.value.map((sql) => [sql.slice(0, 90), sql])} />
        </div>
      </section>
      {run ? (
        <Results run={run} />
      ) : (
        <Empty>Write a query or pick an example, and run it. Its rows appear here as they come.</Empty>
      )}
    </div>
  );
}
