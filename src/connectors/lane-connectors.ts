/** The readers and encoders of one thread, for a plan whose inputs and outputs may be of any kind. */

import type { PackedBatch } from "../data/packing.ts";
import { unpack } from "../data/packing.ts";
import type { Encoder } from "../formats/encoder.ts";
import type { EncodedColumns, Plan } from "../plan/nodes.ts";
import { aggregationOf, nodesOf } from "../plan/nodes.ts";
import { once } from "../plan/relation.ts";
import type { LaneConnectors, SourceReader } from "../runtime/interfaces.ts";
import type { Disk } from "../storage/disk.ts";
import { LaneArchive } from "../storage/lane-archive.ts";
import type { PartSpec } from "./files/file-reader.ts";
import { createEncoder, FileReader } from "./files/file-reader.ts";
import type { FileFormat } from "./files/paths.ts";
import type { FrameReaderSpec } from "./kafka/frame-messages.ts";
import { FrameTopicReader } from "./kafka/frame-messages.ts";
import type { MessageEncodingSpec } from "./kafka/message-encoder.ts";
import { MessageEncoder } from "./kafka/message-encoder.ts";
import type { TopicReaderSpec } from "./kafka/topic-reader.ts";
import { TopicReader } from "./kafka/topic-reader.ts";
import type { CopyEncodingSpec } from "./postgres/copy-encoder.ts";
import { CopyEncoder } from "./postgres/copy-encoder.ts";
import { StreamReader } from "./streams/stream-reader.ts";

export type ReaderSpec =
  | { readonly kind: "stream" }
  | { readonly kind: "file"; readonly part: PartSpec }
  | TopicReaderSpec
  | FrameReaderSpec
  | { readonly kind: "batches" };

export type EncodingSpec =
  | { readonly kind: "file"; readonly format: FileFormat; readonly escapesFormulas: boolean }
  | CopyEncodingSpec
  | MessageEncodingSpec;

export interface ConnectorSpec {
  readonly kind: "mixed";
  /** By part. */
  readonly readers: readonly ReaderSpec[];
  /** By output. One that has none takes batches. */
  readonly encodings: readonly EncodingSpec[];
  readonly folder: string;
  /** Set under a manual clock. */
  readonly fixedNow: number | undefined;
}

export function encoderOf(spec: EncodingSpec, output: EncodedColumns, now: () => number): Encoder {
  if (spec.kind === "file") return createEncoder(spec.format, output.columns, spec.escapesFormulas);
  return spec.kind === "copy" ? new CopyEncoder(output, spec) : new MessageEncoder(output, spec, now);
}

/** Its pieces are rows already, which another task has packed. */
const BATCH_READER: SourceReader = {
  read: ({ payload, number }) => ({
    batch: { ...unpack(payload as PackedBatch), piece: number },
    faults: [],
    placeOf: () => ({ line: 0, position: -1, text: "" }),
  }),
};

/** `disks` has each input's, where not all are in the data folder. */
export function laneConnectors(
  plan: Plan,
  { readers: specs, encodings }: ConnectorSpec,
  disk: Disk,
  now: () => number,
  disks = plan.inputs.map(() => disk),
): LaneConnectors {
  const streams = once(() => new StreamReader(plan, disks));
  const files = once(
    () =>
      new FileReader(
        plan,
        specs.map((spec) => (spec as { part: PartSpec }).part),
      ),
  );
  const readers = specs.map((spec): SourceReader => {
    if (spec.kind === "topic") return new TopicReader(plan, spec, now);
    if (spec.kind === "frames") return new FrameTopicReader(plan, spec);
    return spec.kind === "batches" ? BATCH_READER : spec.kind === "file" ? files() : streams();
  });
  return {
    reader: { read: (piece, inTurn) => readers[piece.part].read(piece, inTurn) },
    encoderFor: (output) => encodings[output] && encoderOf(encodings[output], plan.outputs[output], now),
    now,
    archive: nodesOf(plan).some((node) => (node.kind === "partialAggregate" ? node : aggregationOf(node))?.correction)
      ? new LaneArchive(disk)
      : undefined,
  };
}
