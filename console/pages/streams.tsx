import { useState } from "preact/hooks";
import { columnsOf, definitionOf, listStreams, quoted, type StreamInfo } from "../catalog.ts";
import { compact, count, ifKnown, size } from "../format.ts";
import { rateOf, usePolled } from "../hooks.ts";
import { Card, Failure, Figures, Heading, type PageProps, Table } from "../parts/basics.tsx";
import { Chooser, chosenOf } from "../parts/chooser.tsx";
import { Tail } from "../parts/tail.tsx";
import { linkTo } from "../route.ts";
import { Upload } from "./upload.tsx";

function StreamDetails({ stream: { name, rows, bytes, ttl }, rate }: { stream: StreamInfo; rate: string }) {
  const { data, error } = usePolled(
    async () => ({ columns: await columnsOf(name), sql: await definitionOf(name) }),
    name,
    5000,
  );
  const mostBytes = /\bretention_bytes = '?(\d+)/.exec(data?.sql ?? "")?.[1];
  const retention = [ttl, mostBytes && size(Number(mostBytes))].filter(Boolean).join(", ") || "Forever";
  return (
    <>
      <Heading title={name}>
        <a class="button" href={linkTo("time", { name })}>
          See its time
        </a>
      </Heading>
      <Figures
        of={{
          Rows: ifKnown(rows, count),
          "Rows a second": rate,
          "On disk": ifKnown(bytes, size),
          Retention: retention,
        }}
      />
      <Failure error={error} />
      {data && (
        <>
          <Tail
            key={name}
            title="Live tail"
            stream={name}
            columns={[
              "_tp_time",
              ...data.columns.flatMap((column) => (column.name === "_tp_time" ? [] : quoted(column.name))),
            ]}
            stored={rows}
            empty={`${rows === null ? "Waiting for new rows" : "No rows yet"}. Insert some, or post them to /v1/streams/${name}/events.`}
          />
          <Card title="Schema">
            <Table
              label="Columns"
              heads={["Column", "Type", "Default"]}
              rows={data.columns.map((column) => [column.name, column.type, column.default ?? ""])}
            />
          </Card>
        </>
      )}
    </>
  );
}

export function StreamsPage({ params }: PageProps) {
  const [file, setFile] = useState<File | undefined>(undefined);
  const polled = usePolled(listStreams);
  const streams = polled.data ?? [];
  const chosen = chosenOf(streams, params);
  const rate = (name: string) => rateOf(polled, (all) => all.find((each) => each.name === name)?.rows);
  const drop = (event: DragEvent) => {
    event.preventDefault();
    setFile(event.dataTransfer?.files[0]);
  };
  const pick = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) => {
    setFile(input.files?.[0]);
    input.value = "";
  };
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the file field does the same by keyboard.
    <div onDragOver={(event) => event.preventDefault()} onDrop={drop}>
      <Chooser
        page="streams"
        chosen={file ? undefined : chosen?.name}
        choices={streams.map(({ name, rows }) => ({
          name,
          detail: rows === null ? "stored elsewhere" : `${compact(rows)} rows · ${rate(name)}/s`,
        }))}
        extra={
          <label class="drop">
            <b>New from a file</b>
            <small>Drop CSV or JSON here, or browse</small>
            <input type="file" onChange={pick} />
          </label>
        }
      >
        <Failure error={polled.error} />
        {file ? (
          <Upload key={file} file={file} onClose={() => setFile(undefined)} />
        ) : (
          chosen && <StreamDetails stream={chosen} rate={rate(chosen.name)} />
        )}
      </Chooser>
    </div>
  );
}
