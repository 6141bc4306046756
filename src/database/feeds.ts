/** The parts of a query's inputs: where each starts, and how it is read. */

import type { Address, TableAddress, TopicAddress } from "../connectors/addresses.ts";
import type { TopicReaderSpec } from "../connectors/kafka/topic-reader.ts";
import type { TopicRange } from "../connectors/kafka/topic-source.ts";
import { TopicSource, topicRangeOf } from "../connectors/kafka/topic-source.ts";
import type { ReaderSpec } from "../connectors/lane-connectors.ts";
import { TableSource } from "../connectors/postgres/table-source.ts";
import type { SourceRange, SteppedSource } from "../connectors/stepped-source.ts";
import { PacedSource } from "../connectors/streams/paced-source.ts";
import { RandomSource } from "../connectors/streams/random-source.ts";
import type { ReadRange } from "../connectors/streams/stream-source.ts";
import { StreamSource } from "../connectors/streams/stream-source.ts";
import { fail } from "../data/errors.ts";
import { csvColumnFor, JSON_LINES } from "../formats/layout.ts";
import type { Node, Plan, StreamRead } from "../plan/nodes.ts";
import { isCorrecting, nodesUnder } from "../plan/nodes.ts";
import type { Settings } from "../plan/settings.ts";
import { clocksOf } from "../runtime/shared-state.ts";
import type { ColumnDefinition } from "../sql/ast.ts";
import { readRangeOf, timeToSeek } from "./read-range.ts";
import type { Stream } from "./stream.ts";

export interface Start {
  readonly now: number;
  readonly zone: string;
  /** If so, a read that would start at the latest row starts at the first. */
  readonly replays: boolean;
  /** The streams that are to be read as they were a moment ago. */
  readonly ends?: ReadonlyMap<Stream, number>;
}

export interface Opening {
  readonly pieceRows: number;
  /** Whether the query goes on for ever. */
  readonly isLive: boolean;
  now(): number;
  /** To be called when a step may have something new to do. */
  wake(): void;
}

export interface Feed {
  readonly name: string;
  readonly reader: ReaderSpec;
  /** Set if its rows are stored here, so that reading them again gives the same. */
  readonly stream?: Stream;
  /** Set for a cluster's stream whose rows are timed by their arrival. */
  readonly isArrivalTimed?: boolean;
  rangeAt(start: Start): SourceRange | Promise<SourceRange>;
  open(range: SourceRange, opening: Opening): SteppedSource;
}

export const rangesOf = (feeds: readonly Feed[], start: Start): Promise<SourceRange[]> =>
  Promise.all(feeds.map((feed) => feed.rangeAt(start)));

export function streamFeed(plan: Plan, input: number, stream: Stream): Feed {
  const read = plan.inputs[input].read as StreamRead;
  const open = (range: ReadRange, { pieceRows, now }: Opening): StreamSource => {
    if (stream.record.isRandom)
      return new RandomSource(input, stream, range, pieceRows, stream.definition.options.rowsPerSecond, now);
    if (read.replaySpeed) return new PacedSource(input, stream, range, pieceRows, read.replaySpeed, now);
    return Object.assign(new StreamSource(input, stream, range, pieceRows), { readsExpired: isCorrecting(plan) });
  };
  return {
    name: stream.name,
    reader: { kind: "stream" },
    stream,
    rangeAt: ({ now, zone, replays, ends }) => readRangeOf(read, stream, now, zone, replays, ends?.get(stream)),
    open,
  };
}

/** An input that a service has. */
export interface ServiceInput {
  readonly name: string;
  /** It has no secrets. */
  readonly address: TopicAddress | TableAddress;
  /** The address to connect to. */
  resolve(): Address;
  readonly columns: readonly ColumnDefinition[];
  readonly settings: Settings;
}

function topicReaderOf(input: number, { address, columns, settings, name }: ServiceInput): TopicReaderSpec {
  const own = columns.filter((column) => !column.isAlias && !column.name.text.startsWith("_tp_"));
  const isOneText = own.length === 1 && own[0].type?.kind === "string";
  const { format = isOneText ? "raw" : "json", label } = address as TopicAddress;
  const spec = { kind: "topic", input, label, rawField: own[0]?.name.text } as const;
  if (format === "json" || format === "raw") return { ...spec, layout: format === "raw" ? undefined : JSON_LINES };
  if (own.length === 0)
    fail("no_header", `the messages of ${name} have no header`, undefined, "list their columns with CREATE STREAM");
  const cells = own.map(({ name: { text }, type }) => csvColumnFor(text, type, settings, ","));
  return {
    ...spec,
    layout: {
      format: "csv",
      delimiter: settings.delimiter ?? (format === "csv" ? "," : "\t"),
      headerLine: "",
      trims: false,
      columns: cells,
    },
  };
}

/** Once a delay is declared, rows of the history can be late, so windows need not wait for its end. */
export function holdsForHistory(plan: Plan, input: number): boolean {
  const readsIt = (node: Node) => nodesUnder(node).some((each) => each.kind === "scan" && each.source === input);
  const policies = clocksOf(plan)
    .filter(readsIt)
    .map(({ policy }) => policy);
  const isUndeclared =
    policies.length === 0 || policies.some((policy) => policy.kind === "delay" && !policy.isDeclared);
  return isUndeclared || plan.inputs[input].read?.hasSnapshot === true;
}

export function serviceFeed(plan: Plan, input: number, service: ServiceInput): Feed {
  const { name, address, resolve } = service;
  if (address.service === "postgresql") {
    const part = {
      input,
      index: 0,
      label: address.label,
      path: undefined,
      dataStart: 0,
      firstLine: 1,
      layout: JSON_LINES,
    };
    return {
      name,
      reader: { kind: "file", part },
      rangeAt: () => ({ position: 0 }),
      open: (range, { isLive, wake }) => new TableSource(input, resolve() as TableAddress, range, isLive, wake),
    };
  }
  const { isTable, seekTo } = plan.inputs[input].read as StreamRead;
  const waitsForHistory = holdsForHistory(plan, input);
  return {
    name,
    reader: topicReaderOf(input, service),
    rangeAt: ({ now, zone, replays }) =>
      topicRangeOf(
        resolve() as TopicAddress,
        seekTo ?? address.start ?? (isTable || replays ? "earliest" : "latest"),
        isTable,
        (text) => timeToSeek(text, now, zone),
      ),
    open: (range, { now, wake }) =>
      new TopicSource(input, resolve() as TopicAddress, range as TopicRange, { waitsForHistory, now, onChange: wake }),
  };
}
