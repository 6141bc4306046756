/** Creating, replacing, pausing and dropping views. */

import { fail } from "../data/errors.ts";
import { byName } from "../data/names.ts";
import { firstSelect } from "../plan/bind-query.ts";
import { EVENT_TIME_FIELD } from "../plan/catalog.ts";
import { querySettings } from "../plan/settings.ts";
import type { CreateView, Name, Script } from "../sql/ast.ts";
import { parseScript } from "../sql/script-parser.ts";
import { quotedName, typeSql } from "../sql/sql-text.ts";
import type { MaterializationRecord, ViewRecord } from "../storage/catalog-store.ts";
import { checkpointName, Materializer } from "./materializer.ts";
import { readRangeOf } from "./read-range.ts";
import type { Schema } from "./schema.ts";
import type { Stream } from "./stream.ts";
import type { PlannedQuery, Surroundings } from "./stream-job.ts";

const REJECTS_STREAM = "_tp_rejected";

export class Views {
  /** By id, the paused ones too. */
  readonly materializers = new Map<number, Materializer>();
  private readonly schema: Schema;
  private readonly surroundings: Surroundings;
  private readonly retire: (stream: Stream, why: string) => Promise<void>;

  /** `retire` removes a stream that the catalog has ceased to name. */
  constructor(schema: Schema, surroundings: Surroundings, retire: Views["retire"]) {
    this.schema = schema;
    this.surroundings = surroundings;
    this.retire = retire;
    for (const view of schema.record.views) {
      if (view.materialized === undefined) continue;
      const materializer = this.materializerFor(view, view.materialized);
      if (!view.materialized.isPaused) materializer.start();
    }
  }

  private materializerFor({ name, sql, dialect }: ViewRecord, { id, target }: MaterializationRecord): Materializer {
    const { schema } = this;
    const planned = schema.plan(parseScript(sql, dialect), id);
    const streams = {
      target: schema.streams.get(target) as Stream,
      rejects: schema.find(REJECTS_STREAM).stream as Stream,
    };
    const materializer = new Materializer({ id, name, planned, ...streams }, this.surroundings);
    this.materializers.set(id, materializer);
    return materializer;
  }

  of(view: ViewRecord | undefined): Materializer | undefined {
    return view?.materialized && this.materializers.get(view.materialized.id);
  }

  readersOf(stream: Stream): Materializer[] {
    return [...this.materializers.values()].filter(({ setup }) => setup.planned.streams.includes(stream));
  }

  refuseIfUsed({ text, span }: Name, name: string, verb: string, stream?: Stream): void {
    const user = this.schema.record.views.find(
      (view) =>
        view.name !== name && (view.reads.includes(name) || (stream && view.materialized?.target === stream.record.id)),
    );
    if (user !== undefined)
      fail("in_use", `${text} cannot be ${verb}, as the view ${user.name} uses it`, span, `drop ${user.name} first`);
  }

  async create(script: Script, statement: CreateView): Promise<void> {
    const { schema } = this;
    const { name, query, isMaterialized, orReplace, ifNotExists } = statement;
    const { view: old, stream } = schema.find(name.text);
    if ((old ?? stream) && ifNotExists) return;
    if (old ? !orReplace || (old.materialized !== undefined) !== isMaterialized : stream)
      fail("exists", `${name.text} exists already`, name.span);
    if (old !== undefined)
      this.refuseIfUsed(name, old.name, "replaced", old.materialized?.ownsTarget ? stream : undefined);
    const planned = schema.plan({ ...script, statements: [query] });
    if (old !== undefined && planned.reads.includes(old.name))
      fail("circular_view", `${old.name} cannot read itself`, name.span);
    const view: ViewRecord = {
      name: old?.name ?? name.text,
      sql: script.text.slice(query.span.start, query.span.end),
      dialect: script.dialect,
      reads: planned.reads,
      calls: planned.calls,
    };
    // It is parsed again at every start, when a parameter would have no value.
    parseScript(view.sql, view.dialect);
    if (isMaterialized) await this.materialize(view, planned, statement, old);
    else await schema.commit({ views: [...schema.record.views.filter((each) => each !== old), view] });
  }

  private async materialize(
    draft: ViewRecord,
    planned: PlannedQuery,
    statement: CreateView,
    old: ViewRecord | undefined,
  ): Promise<void> {
    const { schema, surroundings } = this;
    if (planned.streams.some(({ name }) => name === REJECTS_STREAM))
      fail(
        "circular_view",
        `what this view set aside would come back to it from ${REJECTS_STREAM}`,
        statement.query.span,
        "use a live query",
      );
    if (!planned.plan.inputs.some(({ read }) => read?.isTable === false)) {
      fail(
        "bounded_view",
        "this query ends, so there is nothing to keep up to date",
        statement.query.span,
        "use INSERT INTO … SELECT, or read the stream without table()",
      );
    }
    await this.ensureRejects();
    const named = statement.target ?? firstSelect(statement.query).into;
    const target = named ? this.givenTarget(named, planned) : await this.ownTarget(draft.name, planned, old);
    const materialized = {
      id: schema.newId(),
      target: target.record.id,
      ownsTarget: named === undefined,
      isPaused: querySettings(statement.query).pause_on_start === true,
    };
    const view = { ...draft, materialized };
    const [fresh, previous] = [this.materializerFor(view, materialized), this.of(old)];
    try {
      const { plan, streams, zone } = fresh.setup.planned;
      const ranges = plan.inputs.map(({ read }, i) =>
        readRangeOf(read as NonNullable<typeof read>, streams[i], surroundings.clock.now(), zone, old !== undefined),
      );
      await fresh.store({ ranges });
      if (previous !== undefined) await this.takeOver(fresh, previous);
      const dropped = old?.materialized?.ownsTarget ? old.materialized.target : undefined;
      const streamRecords = [
        ...schema.record.streams.filter(({ id }) => id !== dropped),
        ...(named ? [] : [target.record]),
      ];
      await schema.commit({
        streams: streamRecords,
        views: [...schema.record.views.filter((each) => each !== old), view],
      });
    } catch (error) {
      await this.discard(view, "was not created");
      if (old?.materialized?.isPaused === false) previous?.start();
      throw error;
    }
    if (materialized.isPaused) await fresh.stop();
    else fresh.start();
    if (old !== undefined) await this.discard(old, "was replaced; query it again");
  }

  /** The new view reads the history while the old one serves. Into a shared target, it gives results from where the old one stops. */
  private async takeOver(fresh: Materializer, previous: Materializer): Promise<void> {
    if (fresh.setup.target !== previous.setup.target) {
      fresh.start();
      await fresh.caughtUp();
      // Saving makes a running aggregate give its results, so that the switch is never to an empty table.
      await fresh.saveNow();
      return;
    }
    const stoppedAt = (stream: Stream) =>
      Math.min(stream.log.end, previous.positions[previous.setup.planned.streams.indexOf(stream)] ?? Infinity);
    await fresh.skipTo(fresh.setup.planned.streams.map(stoppedAt));
    const reached = await previous.handOver();
    await fresh.skipTo(fresh.setup.planned.streams.map(stoppedAt), reached);
  }

  private async ensureRejects(): Promise<void> {
    const { schema } = this;
    if (schema.find(REJECTS_STREAM).stream !== undefined) return;
    const columns = Object.entries({
      view: "string",
      stream: "string",
      position: "int64",
      reason: "string",
      row: "string",
    }).map(([name, type]) => ({ name, sql: `${name} ${type}` }));
    await schema.addStream({ name: REJECTS_STREAM, dialect: "timeplus", settings: [] }, columns);
  }

  /** It keeps the retention of the view that it replaces. */
  private ownTarget(name: string, { plan }: PlannedQuery, old: ViewRecord | undefined): Promise<Stream> {
    const { ttl, settings = [] } = (old?.materialized?.ownsTarget && this.schema.find(name).stream?.record) || {};
    const columns = plan.outputs[0].columns.map(({ name: column, type }) => ({
      name: column,
      sql: `${quotedName(column)} ${column === EVENT_TIME_FIELD ? "datetime64(3)" : typeSql(type)}`,
    }));
    return this.schema.openStream(this.schema.newStreamRecord({ name, dialect: "timeplus", ttl, settings }, columns));
  }

  private givenTarget(name: Name, { plan, streams }: PlannedQuery): Stream {
    const target = this.schema.writableStream(name);
    const feeds = (from: Stream): boolean =>
      streams.includes(from) || this.readersOf(from).some(({ setup }) => feeds(setup.target));
    if (feeds(target))
      fail("circular_view", `rows written to ${target.name} would come back to this view for ever`, name.span);
    const fields = target.definition.conversion.fields.map(({ ref }) => ref.label);
    if (!plan.outputs[0].columns.some((column) => byName(fields).find(column.name))) {
      fail(
        "output_columns",
        `no column of the query has the name of one of ${target.name}`,
        name.span,
        "columns are matched by name; rename them with AS",
      );
    }
    return target;
  }

  /** Removes what belonged to a view that the catalog does not name. */
  private async discard(view: ViewRecord, why: string): Promise<void> {
    const materializer = this.of(view);
    if (materializer === undefined) return;
    const { id, target } = materializer.setup;
    await materializer.stop({ saves: false });
    this.materializers.delete(id);
    this.surroundings.disk.remove(checkpointName(id));
    if (view.materialized?.ownsTarget) await this.retire(target, why);
  }

  async drop(name: Name, view: ViewRecord): Promise<void> {
    const { schema } = this;
    const owned = view.materialized?.ownsTarget ? schema.find(view.name).stream : undefined;
    this.refuseIfUsed(name, view.name, "dropped", owned);
    await schema.commit({
      views: schema.record.views.filter((each) => each !== view),
      streams: schema.record.streams.filter(({ id }) => id !== owned?.record.id),
    });
    await this.discard(view, "was dropped");
  }

  async setPaused(name: Name, isPaused: boolean): Promise<void> {
    const { schema } = this;
    const { view } = schema.find(name.text);
    const { materialized = schema.unknown("materialized view", name) } = view ?? {};
    await schema.commit({
      views: schema.record.views.map((each) =>
        each === view ? { ...view, materialized: { ...materialized, isPaused } } : each,
      ),
    });
    if (isPaused) await this.of(view)?.stop();
    else this.of(view)?.start();
  }
}
