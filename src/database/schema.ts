/**
 * The streams and views that exist.
 *
 * Invariant: the catalog file is the truth. Files are made before it names them and removed after it has ceased to,
 * so after a crash there may be files that it does not name, and `open` removes those.
 */

import { randomInt } from "node:crypto";
import { fail } from "../data/errors.ts";
import { byName } from "../data/names.ts";
import { closest } from "../data/suggest.ts";
import type { Catalog, StreamProfile, ViewProfile } from "../plan/catalog.ts";
import { planScript } from "../plan/planner.ts";
import { scriptSettings } from "../plan/settings.ts";
import type { CreateFunction, Name, Script } from "../sql/ast.ts";
import { parseScript } from "../sql/script-parser.ts";
import {
  type CatalogRecord,
  readCatalog,
  type StreamRecord,
  type ViewRecord,
  writeCatalog,
} from "../storage/catalog-store.ts";
import { Log } from "../storage/log.ts";
import { SEGMENT_NAME } from "../storage/segment.ts";
import { DRAFT_SUFFIX } from "../storage/whole-files.ts";
import { EMPTY_CATALOG } from "./single-step.ts";
import { Stream } from "./stream.ts";
import type { PlannedQuery, Surroundings } from "./stream-job.ts";

const QUERY_MEMORY_LIMIT = 2 ** 30;

export function allowed(statement: CreateFunction, { allowsJavaScript }: Surroundings): CreateFunction {
  if (statement.body.kind === "javascript" && !allowsJavaScript)
    fail(
      "forbidden",
      `${statement.name.text} is JavaScript, which could do anything that the server can`,
      undefined,
      "start the server with --allow-javascript",
    );
  return statement;
}

export class Schema {
  record: CatalogRecord;
  /** By id. A view that is being rebuilt has one here before the catalog names it. */
  readonly streams = new Map<number, Stream>();
  private readonly surroundings: Surroundings;
  private nextId: number;
  private lastStamp = 0;
  private readonly nextStamp = (arrival: number): number =>
    (this.lastStamp = Math.max(this.lastStamp + 1, 1000 * arrival));

  private constructor(surroundings: Surroundings, record: CatalogRecord) {
    this.surroundings = surroundings;
    this.record = record;
    this.nextId = record.nextId;
  }

  static async open(surroundings: Surroundings): Promise<Schema> {
    const { disk } = surroundings;
    const stored = readCatalog(disk);
    const schema = new Schema(surroundings, stored ?? { nextId: 1, streams: [], views: [], tokens: [] });
    // What a crash left renamed but not synced must not go back once it has been relied on.
    await (stored ? disk.syncNames() : writeCatalog(disk, schema.record));
    const { streams, views } = schema.record;
    const ids = new Set([...streams.map(({ id }) => id), ...views.map(({ materialized }) => materialized?.id)]);
    for (const name of disk.names()) {
      const owner = (SEGMENT_NAME.exec(name) ?? /^v(\d+)\.checkpoint$/.exec(name))?.[1];
      const isOwnDraft = /^(catalog|s\d+-[\d-]+\.\w+|v\d+\.checkpoint)\.\w+$/.test(name) && name.endsWith(DRAFT_SUFFIX);
      if (isOwnDraft || (owner !== undefined && !ids.has(Number(owner)))) disk.remove(name);
    }
    await disk.syncNames();
    const names = disk.names();
    for (const record of streams) await schema.openStream(record, names);
    return schema;
  }

  async openStream(record: StreamRecord, names: readonly string[] = []): Promise<Stream> {
    const { disk, clock } = this.surroundings;
    const stream = new Stream(record, await Log.open(disk, record, names), clock, this.nextStamp);
    this.lastStamp = Math.max(this.lastStamp, stream.log.lastStamp);
    this.streams.set(record.id, stream);
    return stream;
  }

  async removeStream(stream: Stream): Promise<void> {
    this.streams.delete(stream.record.id);
    await stream.log.destroy();
  }

  /** Ids rise with time, and serve streams, columns and views alike. */
  newId(): number {
    return this.nextId++;
  }

  newStreamRecord(
    fields: Omit<StreamRecord, "id" | "salt" | "columns">,
    columns: readonly { name: string; sql: string }[],
  ): StreamRecord {
    return {
      ...fields,
      id: this.newId(),
      salt: randomInt(2 ** 31),
      columns: columns.map((column) => ({ ...column, id: this.newId(), since: 0 })),
    };
  }

  async addStream(...definition: Parameters<Schema["newStreamRecord"]>): Promise<Stream> {
    const stream = await this.openStream(this.newStreamRecord(...definition));
    await this.commit({ streams: [...this.record.streams, stream.record] });
    return stream;
  }

  async commit(changes: Partial<CatalogRecord>): Promise<void> {
    const record = { ...this.record, ...changes, nextId: this.nextId };
    await writeCatalog(this.surroundings.disk, record);
    this.record = record;
    for (const own of record.streams) this.streams.get(own.id)?.update(own);
  }

  /** A stream that was made for a view goes by the view's name, and is found as the view. */
  find(name: string): { view?: ViewRecord | undefined; stream?: Stream | undefined } {
    const view = byName(this.record.views).find(name);
    const id = view ? view.materialized?.target : byName(this.record.streams).find(name)?.id;
    return { view, stream: id === undefined ? undefined : this.streams.get(id) };
  }

  get names(): string[] {
    return [...new Set([...this.record.streams, ...this.record.views].map(({ name }) => name))];
  }

  unknown(what: string, { text, span }: { text: string; span?: Name["span"] }): never {
    const near = closest(text, this.names);
    return fail(
      "unknown_stream",
      `there is no ${what} "${text}"`,
      span,
      near ? `did you mean "${near}"?` : "SHOW STREAMS and SHOW VIEWS list them",
    );
  }

  /** A stream that rows can be put into and taken out of. */
  plainStream(name: { text: string; span?: Name["span"] }): Stream {
    const { view, stream } = this.find(name.text);
    if (view !== undefined) fail("not_a_stream", `${view.name} is a view`, name.span, "name a stream");
    return stream ?? this.unknown("stream", name);
  }

  writableStream(name: { text: string; span?: Name["span"] }): Stream {
    const stream = this.plainStream(name);
    return stream.record.isRandom ? fail("not_a_stream", `${stream.name} makes up its own rows`, name.span) : stream;
  }

  /** A plain stream, or the one in which a view keeps its own results. Either can have a retention, and lose rows. */
  keptStream(name: Name): Stream {
    const { view, stream } = this.find(name.text);
    return view?.materialized?.ownsTarget ? (stream as Stream) : this.plainStream(name);
  }

  /** For a script that reads no stream. The functions that it calls are added to `calls`. */
  catalog(calls = new Set<string>()): Catalog {
    const { functions = [] } = this.record;
    const storedFunction = (name: string): CreateFunction | undefined => {
      const record = byName(functions).find(name);
      if (record === undefined) return undefined;
      calls.add(record.name);
      return allowed(parseScript(record.sql, record.dialect).statements[0] as CreateFunction, this.surroundings);
    };
    return functions.length === 0 ? EMPTY_CATALOG : { ...EMPTY_CATALOG, storedFunction };
  }

  /** A materialized view sees only the columns that are older than its own id, so that its plan never changes.
   * `extra` is a stream that the catalog does not name yet. */
  plan(script: Script, asOf = Infinity, extra?: Stream): PlannedQuery & { reads: string[]; calls: string[] } {
    const [reads, calls] = [new Set<string>(), new Set<string>()];
    const stored = (name: string): StreamProfile | ViewProfile | undefined => {
      const { view, stream = extra } = this.find(name);
      const found = view ?? stream;
      if (found !== undefined) reads.add(found.name);
      if (stream === undefined) return view && { kind: "view", script: parseScript(view.sql, view.dialect) };
      const { profile } = stream.definition;
      return { ...profile, columns: profile.columns.filter(({ id }) => id < asOf) };
    };
    const settings = scriptSettings(script);
    const { plan } = planScript(script, { ...this.catalog(calls), settings, inputNames: this.names, stored });
    const streams = plan.inputs.map(({ read }) => this.streams.get(read?.stream as number) as Stream);
    return {
      plan,
      streams,
      zone: settings.timezone ?? "UTC",
      memoryLimit: settings.memory_limit ?? QUERY_MEMORY_LIMIT,
      reads: [...reads],
      calls: [...calls],
    };
  }
}
