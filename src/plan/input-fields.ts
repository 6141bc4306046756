import type { Span } from "../data/errors.ts";
import { byName, spellingOf } from "../data/names.ts";
import { closest } from "../data/suggest.ts";
import { ANY, type DataType, EVENT_TIME, FLOAT, INT, NESTED, STRING } from "../data/types.ts";
import { type InputProfile, SurveyNeeded } from "./catalog.ts";
import { type Context, settleDoubt } from "./context.ts";
import type { Ref } from "./expr.ts";
import type { ColumnSource, InputColumn } from "./nodes.ts";

const SPECIAL_TYPES = {
  record: ANY,
  position: FLOAT,
  part: INT,
  arrival: EVENT_TIME,
  append: FLOAT,
  stamp: FLOAT,
  offset: INT,
  key: STRING,
  headers: NESTED,
  time: EVENT_TIME,
  verdict: FLOAT,
  closing: FLOAT,
};

/** The columns of one input as it is stored. Every scan of the input shares them. */
export class InputFields {
  readonly profile: InputProfile;
  readonly names: readonly string[];
  private readonly context: Context;
  private readonly columns: Map<string, InputColumn>;

  constructor(context: Context, profile: InputProfile) {
    this.context = context;
    this.profile = profile;
    this.names = profile.fields.map((field) => field.name);
    this.columns = context.inputColumns.get(profile.name) ?? new Map();
    context.inputColumns.set(profile.name, this.columns);
  }

  private column(key: string, source: ColumnSource, type: DataType, label: string): Ref {
    const column = this.columns.get(key) ?? { ref: this.context.namer.ref(type, label), source };
    this.columns.set(key, column);
    return column.ref;
  }

  special(kind: keyof typeof SPECIAL_TYPES): Ref {
    return this.column(kind, { kind }, SPECIAL_TYPES[kind], kind === "record" ? "*" : kind);
  }

  /** A field whether or not it exists, and however it is spelt. */
  asRead(name: string, asText = false): Ref {
    const type: DataType = { kind: "any", origin: { input: this.profile.name, field: name } };
    return this.column(`.${name}`, { kind: "field", name, asText, spellings: this.spellingsOf(name) }, type, name);
  }

  private spellingsOf(name: string): string[] {
    const key = JSON.stringify([this.profile.name, name]);
    const spellings = this.context.fieldSpellings.get(key) ?? [];
    this.context.fieldSpellings.set(key, spellings);
    return spellings;
  }

  /** A field with a meaning of its own, which rows may have without the SQL naming it. */
  optional(name: string): Ref | undefined {
    const spelt = spellingOf(name, this.names) ?? (this.profile.isOpen ? name : undefined);
    return spelt === undefined ? undefined : this.asRead(spelt);
  }

  /** The spelling of a field that the SQL names; undefined if no row has it. */
  find(name: string): string | undefined {
    const { profile } = this;
    const spelt = spellingOf(name, this.names);
    if (spelt !== undefined && spelt !== name) this.spellingsOf(spelt).push(name);
    if (spelt !== undefined || (this.names.length === 0 && profile.seen === "all")) return spelt ?? name;
    if (!profile.isOpen || profile.seen === "all") return undefined;
    if (profile.seen === "sample") throw new SurveyNeeded(profile.name, name);
    if (closest(name, this.names) !== undefined) return undefined;
    this.context.warnings.add(
      `no row of ${profile.name} has had the field "${name}" so far; it is NULL until one does`,
    );
    return name;
  }

  /** A field that the SQL computes with, so that it must read in one way only. */
  used(name: string, span: Span | undefined): Ref {
    const field = byName(this.profile.fields).exactly(name);
    if (field?.doubt?.on === "use") settleDoubt(this.profile, field, span);
    return this.asRead(name);
  }

  /** A field that `*` passes on. If the whole input leaves a doubt, it stays the text that it was. */
  passed(name: string): Ref {
    const field = byName(this.profile.fields).exactly(name);
    if (field?.doubt?.on === "use" && !field.isSurveyed) throw new SurveyNeeded(this.profile.name, name);
    return this.asRead(name);
  }
}
