import { Column } from "../../data/column.ts";
import { Heap } from "../../data/heap.ts";
import { ANY } from "../../data/types.ts";
import { instant, type Value } from "../../data/value.ts";
import type { Encoder } from "../../formats/encoder.ts";
import type { OutputColumn } from "../../plan/nodes.ts";
import type { Incident, Sink } from "../../runtime/interfaces.ts";

export interface LocatedIncident extends Incident {
  readonly input: string | undefined;
  readonly file: string | undefined;
}

const timeOf = (ms: number | undefined): Value => (ms !== undefined && Number.isFinite(ms) ? instant(ms) : null);

const FIELDS: Readonly<Record<string, (incident: LocatedIncident) => Value | undefined>> = {
  input: ({ input }) => input,
  file: ({ file }) => file,
  line: ({ line }) => line,
  reason: ({ reason }) => reason,
  event_time: ({ time }) => timeOf(time),
  watermark: ({ watermark }) => timeOf(watermark),
  row: ({ text }) => text,
};

/** Writes rejected or late rows, each with its place, its reason and its text as it was. */
export class IncidentLog {
  private readonly names: readonly string[];
  private readonly cells: readonly Column[];
  private readonly encoder: Encoder;
  private readonly sink: Sink;
  private readonly out = new Heap();

  static columns(hasTimes: boolean): OutputColumn[] {
    const names = Object.keys(FIELDS).filter((name) => hasTimes || (name !== "event_time" && name !== "watermark"));
    return names.map((name, index) => ({ name, index, type: ANY }));
  }

  constructor(columns: readonly OutputColumn[], encoder: Encoder, sink: Sink) {
    this.names = columns.map(({ name }) => name);
    this.cells = columns.map(() => new Column(1));
    this.encoder = encoder;
    this.sink = sink;
  }

  write(incidents: readonly LocatedIncident[]): Promise<void> | undefined {
    const batch = { length: 1, columns: this.cells, piece: 0 };
    for (const incident of incidents) {
      this.cells.forEach((cell, i) => {
        cell.reset(1);
        cell.setValue(0, FIELDS[this.names[i]](incident) ?? null);
      });
      this.encoder.write(this.out, batch, 0);
    }
    if (incidents.length > 0) this.sink.write(0, this.out.take());
    return this.sink.drained();
  }
}
