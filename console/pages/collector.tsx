import { useState } from "preact/hooks";
import { fail } from "../../src/data/errors.ts";
import { listStreams } from "../catalog.ts";
import { count, ifKnown } from "../format.ts";
import { rateOf, useAction, usePolled } from "../hooks.ts";
import { Card, Failure, Figures, Heading, Tabs } from "../parts/basics.tsx";
import { Tail } from "../parts/tail.tsx";
import { pixelQuery, SNIPPETS } from "./snippets.ts";

type Language = keyof typeof SNIPPETS;

const COLUMNS = [
  "_tp_time",
  "event",
  "app_id",
  "domain_userid",
  "dvce_clock_error_ms",
  "page_url",
  "page_title",
  "se_action",
  "se_label",
];

async function sendTestEvent(appId: string): Promise<void> {
  const { status } = await fetch(`${pixelQuery(appId)}&page=Test+event`);
  if (status === 404)
    fail("not_found", "the collector has a port of its own", undefined, "enter its address, and use a snippet");
  if (status !== 200) fail("http", `the collector answered ${status}`);
}

export function CollectorPage() {
  const [language, choose] = useState<Language>("Browser");
  const [url, setUrl] = useState(new URL(".", location.href).href.slice(0, -1));
  const [appId, setAppId] = useState("my-app");
  const [copied, setCopied] = useState("");
  const { run, error } = useAction();
  const polled = usePolled(async () => new Map((await listStreams()).map(({ name, rows }) => [name, rows])));
  const stored = (name: string) => polled.data?.get(name) ?? null;
  const snippet = SNIPPETS[language](url, appId);
  const copy = async () => {
    if (!isSecureContext)
      fail("forbidden", "a browser copies only on HTTPS or localhost", undefined, "select the text instead");
    await navigator.clipboard.writeText(snippet);
    setCopied(snippet);
  };
  const rate = rateOf(polled, (rows) => rows.get("events"));
  return (
    <div class="stack">
      <Heading title="Collector">
        <button type="button" class="primary" onClick={() => run(() => sendTestEvent(appId))}>
          Send a test event
        </button>
      </Heading>
      <Failure error={error ?? polled.error} />
      <Figures
        of={{
          Events: ifKnown(stored("events"), count),
          "Events a second": rate,
          "Failed events": ifKnown(stored("failed_events"), count),
        }}
      />
      <Card
        title="Tracking snippet"
        note="Any Snowplow tracker works unchanged, and needs no token."
        actions={<Tabs names={Object.keys(SNIPPETS) as Language[]} chosen={language} onChoose={choose} />}
      >
        <pre>{snippet}</pre>
        <div class="actions fields">
          <label>
            Collector's address <input value={url} onInput={({ currentTarget }) => setUrl(currentTarget.value)} />
          </label>
          <label>
            App id <input value={appId} onInput={({ currentTarget }) => setAppId(currentTarget.value)} />
          </label>
          <button type="button" onClick={() => run(copy)}>
            {copied === snippet ? "Copied" : "Copy snippet"}
          </button>
        </div>
      </Card>
      {polled.data && (
        <Tail
          title="Events as they arrive"
          stream="events"
          columns={COLUMNS}
          stored={stored("events")}
          empty="Waiting for the first event. Paste the snippet into your app, or send a test event."
        />
      )}
    </div>
  );
}
