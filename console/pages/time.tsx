import { useState } from "preact/hooks";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/data/calendar.ts";
import { spelled } from "../../src/database/lateness.ts";
import { EVENT_TIME_FIELD } from "../../src/plan/catalog.ts";
import { rowsOf } from "../api.ts";
import { listAll, quoted, type StreamInfo, type Timeline } from "../catalog.ts";
import { counted } from "../format.ts";
import { useOnce, usePolled } from "../hooks.ts";
import { Card, Empty, Failure, Heading, type PageProps, Table, Tabs } from "../parts/basics.tsx";
import { Chooser, chosenOf } from "../parts/chooser.tsx";
import { queryRowsOf, stagesOf } from "../plan.ts";
import { timingOf } from "../timing.ts";
import { Arrivals } from "./arrivals.tsx";
import { ClockErrors, Lateness } from "./lateness.tsx";
import { SetAside } from "./set-aside.tsx";

const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY };

/** The delay that a view has on a stream, or that a query on the stream would have. */
async function delayOf(stream: string, view: string | undefined): Promise<number> {
  const [running] = view === undefined ? [] : await queryRowsOf(view);
  const stages = await stagesOf(
    running?.sql ?? `select count() from tumble(${quoted(stream)}, 1s) group by window_start`,
  );
  const steps = stages.flatMap((stage) => stage.steps);
  const read = steps.findIndex(({ verb, text }) => verb === "read" && text.startsWith(`${stream} (`));
  const clock = steps.slice(Math.max(0, read)).find(({ verb }) => verb === "watermark");
  const [, number, unit] = /, delay ([\d.]+)(ms|[smhd])/.exec(clock?.text ?? "") ?? [];
  return unit ? Number(number) * UNITS[unit] : 0;
}

const NoRows = ({ stream }: { stream: string }) => (
  <Empty>{stream} has no stored rows yet. Once it has, this page shows how late they come.</Empty>
);

function Timing({ stream, time, view }: { stream: string; time: string; view: string | undefined }) {
  const { data, error } = usePolled(() => timingOf(stream, time), time, 1500);
  const usual = useOnce(() => delayOf(stream, view)).data;
  const [tried, setTried] = useState<number | undefined>(undefined);
  const delayMs = tried ?? usual ?? 0;
  if (data === undefined) return error ? <Failure error={error} /> : <Empty>Measuring…</Empty>;
  if (data.arrivals.length === 0) return <NoRows stream={stream} />;
  const note = `The last ${counted(data.arrivals.length, "row")} of ${stream}, by ${data.column}, with a delay of ${spelled(delayMs)}.`;
  return (
    <>
      <Card title="Event time against arrival" note={note}>
        <Arrivals arrivals={data.arrivals} delayMs={delayMs} />
      </Card>
      <div class="pair">
        <Lateness disorder={data.disorder} delayMs={delayMs} onDelay={setTried} />
        <ClockErrors clock={data.clock} devices={data.devices} />
      </div>
    </>
  );
}

function stateOf({ holds_back, backlog, follows_clock, watermark, key, time }: Timeline): string {
  if (time === null) return "Follows the stage before it";
  if (!holds_back) return key === null ? "Ahead of another input" : "Has a watermark of its own";
  if (backlog) return `Holds time back: ${counted(backlog, "row")} unread`;
  if (follows_clock) return "Follows the server's clock";
  return watermark === null ? "Holds time back: no row yet" : "Holds time back until its next row";
}

/** An exchange between a cluster's tasks has none. */
const streamOf = ({ stream, time }: Timeline) => (time ? stream?.replace(/, partition \d+$/, "") : undefined);

function Timelines({ timelines }: { timelines: readonly Timeline[] }) {
  const hasNodes = timelines.some(({ node }) => node);
  const rows = timelines.map((timeline) => {
    const { query, stream, key, time, watermark, node = null } = timeline;
    const behind = watermark && spelled(Math.max(0, Date.now() - watermark.getTime()));
    return [
      query,
      ...(hasNodes ? [node] : []),
      stream ?? key,
      time ?? "",
      stateOf(timeline),
      watermark ?? "",
      behind ?? "",
    ];
  });
  return (
    <Card title="What holds time back" note="A query's windows close by the slowest of its inputs.">
      <Table
        label="Timelines"
        heads={["Query", ...(hasNodes ? ["Node"] : []), "Input", "Timed by", "State", "Watermark", "Behind now"]}
        rows={rows}
        empty="No running query or view has a watermark on this."
      />
    </Card>
  );
}

function TimeDetails(props: { name: string; isView: boolean; hasViews: boolean; streams: readonly StreamInfo[] }) {
  const { name, isView, hasViews, streams } = props;
  const sql = `select * from system.timelines where ${isView ? "query" : "replace_regex(stream, ', partition [0-9]+$', '')"} = ? order by holds_back desc, query, watermark limit 100`;
  const { data: timelines, error } = usePolled(() => rowsOf<Timeline>(sql, name));
  const [chosen, choose] = useState("");
  if (timelines === undefined) return <Failure error={error} />;
  const inputs = isView ? [...new Set(timelines.flatMap((each) => streamOf(each) ?? []))].sort() : [];
  const stream = inputs.find((each) => each === chosen) ?? inputs[0] ?? name;
  // To measure a random stream would read it without end.
  const storesNothing = streams.some((each) => each.name === stream && each.rows === 0);
  const time = (isView && timelines.find((each) => streamOf(each) === stream)?.time) || EVENT_TIME_FIELD;
  return (
    <>
      <Heading title={name}>{inputs.length > 1 && <Tabs names={inputs} chosen={stream} onChoose={choose} />}</Heading>
      {storesNothing ? (
        <NoRows stream={stream} />
      ) : (
        <Timing key={stream} stream={stream} time={time} view={inputs.length > 0 ? name : undefined} />
      )}
      <Timelines timelines={timelines} />
      <SetAside name={name} isCollected={stream === "events"} hasViews={hasViews} />
    </>
  );
}

export function TimePage({ params }: PageProps) {
  const { data, error } = usePolled(listAll, "", 3000);
  const views = data?.views.filter(({ status }) => status !== "view") ?? [];
  const choices = [
    ...(data?.streams ?? []).map(({ name }) => ({ name, detail: "stream" })),
    ...views.map(({ name }) => ({ name, detail: "view" })),
  ];
  const chosen = chosenOf(choices, params);
  return (
    <Chooser page="time" choices={choices} chosen={chosen?.name}>
      <Failure error={error} />
      {chosen && (
        <TimeDetails
          key={chosen.name}
          name={chosen.name}
          isView={chosen.detail === "view"}
          hasViews={views.length > 0}
          streams={data?.streams ?? []}
        />
      )}
    </Chooser>
  );
}
