import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Collector } from "../collector/collector.ts";
import type { Engine } from "../database/engine.ts";

export function metricsOf({ schema, views, subscriptions }: Engine, collector: Collector) {
  const registry = new Registry();
  const registers = [registry];
  const gauge = (name: string, help: string, label: string | undefined, read: () => [string, number][]) =>
    new Gauge({
      name,
      help,
      registers,
      labelNames: label ? [label] : [],
      collect() {
        this.reset();
        for (const [key, value] of read()) this.set(label ? { [label]: key } : {}, value);
      },
    });
  const perStream = (name: string, help: string, field: "rowCount" | "byteSize") =>
    gauge(`tidemark_stream_${name}`, help, "stream", () =>
      schema.record.streams.flatMap((record): [string, number][] => {
        const { stream } = schema.find(record.name);
        return stream ? [[record.name, stream.log[field]]] : [];
      }),
    );
  const perView = (name: string, help: string, read: (view: NonNullable<ReturnType<typeof views.of>>) => number) =>
    gauge(`tidemark_view_${name}`, help, "view", () =>
      schema.record.views.flatMap((record): [string, number][] => {
        const running = views.of(record);
        return running ? [[record.name, read(running)]] : [];
      }),
    );

  perStream("rows", "Rows on the disk", "rowCount");
  perStream("bytes", "Bytes on the disk", "byteSize");
  perView("backlog_rows", "Rows that the view has yet to read", (view) => view.backlog);
  perView("late_rows", "Rows that came after their window closed", (view) => view.activity.counts.late);
  perView("corrected_rows", "Late rows that the view has taken in", (view) => view.activity.counts.corrected);
  perView("rejected_rows", "Rows on which an expression failed", (view) => view.activity.counts.rejected);
  perView("state_bytes", "Memory held by the view's state", (view) => view.stateBytes);
  perView("failed", "1 if the view has stopped on a failure", (view) => (view.failure ? 1 : 0));
  perView("retrying", "1 while the view waits for a service that is down", (view) => (view.trouble ? 1 : 0));
  gauge("tidemark_collected_events", "Events since the start: stored, dropped as retries, or failed", "outcome", () =>
    Object.entries(collector.counts),
  );
  gauge("tidemark_running_queries", "Queries that have a reader", undefined, () => [["", subscriptions.size]]);
  gauge("process_resident_memory_bytes", "Resident memory", undefined, () => [["", process.memoryUsage.rss()]]);
  return {
    registry,
    ingestedRows: new Counter({
      name: "tidemark_ingested_rows_total",
      help: "Rows stored through the ingest route",
      labelNames: ["stream"],
      registers,
    }),
    requestSeconds: new Histogram({
      name: "tidemark_request_duration_seconds",
      help: "Time from a request to the end of its answer",
      labelNames: ["route", "status"],
      buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10],
      registers,
    }),
  };
}
