import { useState } from "preact/hooks";
import type { UploadPreview, UploadReport } from "../../src/database/files/uploads.ts";
import { checkRequestSize } from "../../src/database/wire.ts";
import { EVENT_TIME_FIELD } from "../../src/plan/catalog.ts";
import { call, rowsOf } from "../api.ts";
import { quoted } from "../catalog.ts";
import { counted, size } from "../format.ts";
import { useAction, useOnce } from "../hooks.ts";
import { Card, Empty, Failure, Heading, Table } from "../parts/basics.tsx";
import { linkTo } from "../route.ts";

async function send<T>(path: string, file: File): Promise<T> {
  checkRequestSize(file.size);
  const headers = { "content-type": "application/octet-stream" };
  return call(`${path}?filename=${encodeURIComponent(file.name)}`, { body: file, headers });
}

async function makeStream(name: string, eventTime: string, { columns }: UploadPreview, file: File) {
  const definitions = columns.map(
    (column) => `${quoted(column.name)} ${column.name === EVENT_TIME_FIELD ? "datetime64(3)" : column.type}`,
  );
  const settings =
    eventTime && eventTime !== EVENT_TIME_FIELD ? `settings event_time_column = ${quoted(eventTime)}` : "";
  await rowsOf(`create stream ${quoted(name)} (${definitions.join(", ")}) ${settings}`);
  return send<UploadReport>(`v1/streams/${encodeURIComponent(name)}/files`, file).catch(async (error) => {
    // The stream is new and empty, and would block a second try.
    await rowsOf(`drop stream ${quoted(name)}`);
    throw error;
  });
}

const countsOf = ({ rows, rejected }: UploadReport): string =>
  `${counted(rows, "row")}${rejected > 0 ? `, and ${counted(rejected, "row")} rejected` : ""}`;

const Notes = ({ notes }: UploadReport) =>
  notes.map((note) => (
    <p key={note} class="warning">
      {note}
    </p>
  ));

function Preview({ file, preview, onClose }: { file: File; preview: UploadPreview; onClose(): void }) {
  const { run, error, isBusy } = useAction();
  const [made, setMade] = useState<(UploadReport & { name: string }) | undefined>(undefined);
  const { columns, sample } = preview;
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const fields = new FormData(event.target as HTMLFormElement);
    const name = String(fields.get("name"));
    run(async () => setMade({ name, ...(await makeStream(name, String(fields.get("time")), preview, file)) }));
  };
  if (made)
    return (
      <Card title={`Made the stream ${made.name}`} note={countsOf(made)}>
        <Notes {...made} />
        <div class="actions">
          <a class="button primary" href={linkTo("streams", { name: made.name })} onClick={onClose}>
            Open it
          </a>
        </div>
      </Card>
    );
  // A row's own _tp_time always wins, so nothing else can be offered beside it.
  const own = columns.filter(({ name }) => name === EVENT_TIME_FIELD);
  const times = own.length > 0 ? own : columns.toSorted((a, b) => Number(b.mayBeTime) - Number(a.mayBeTime));
  const ingestion = own.length === 0 && <option value="">Ingestion time: when the rows are stored</option>;
  return (
    <Card title="Preview" note={`${size(file.size)} · ${countsOf(preview)}`}>
      <Table
        label="First rows"
        heads={columns.map(({ name, type }) => `${name} · ${type}`)}
        rows={sample
          .map((line) => new Map(Object.entries<string>(JSON.parse(line))))
          .map((row) => columns.map(({ name }) => row.get(name) ?? null))}
      />
      <Notes {...preview} />
      <form class="actions fields" onSubmit={submit}>
        <label>
          Stream name <input name="name" required defaultValue={file.name.split(".")[0].replace(/\W+/g, "_")} />
        </label>
        <label>
          Event time
          <select name="time">
            {!times[0].mayBeTime && ingestion}
            {times.map(({ name }) => (
              <option key={name} value={name}>
                {name}
              </option>
            ))}
            {times[0].mayBeTime && ingestion}
          </select>
        </label>
        <button type="submit" class="primary" disabled={isBusy}>
          {isBusy ? "Storing…" : "Create stream"}
        </button>
      </form>
      <Failure error={error} />
    </Card>
  );
}

export function Upload({ file, onClose }: { file: File; onClose(): void }) {
  const { data, error } = useOnce(() => send<UploadPreview>("v1/files/preview", file));
  return (
    <>
      <Heading title={file.name}>
        <button type="button" onClick={onClose}>
          Close
        </button>
      </Heading>
      <Failure error={error} />
      {data ? <Preview file={file} preview={data} onClose={onClose} /> : !error && <Empty>Reading the file…</Empty>}
    </>
  );
}
