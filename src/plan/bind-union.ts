import { fail, type Span } from "../data/errors.ts";
import { byName, hasName, mergedNames } from "../data/names.ts";
import { INT, NULL } from "../data/types.ts";
import { DELTA_FIELD, IDENTITY_FIELD } from "./catalog.ts";
import { unify } from "./coercion.ts";
import type { Context } from "./context.ts";
import { isLive } from "./context.ts";
import { taggedIdentity } from "./corrections.ts";
import type { Steps, UnionDraft } from "./draft.ts";
import { type Expr, float, literal, type Ref } from "./expr.ts";
import type { StrayWindows, Updates } from "./relation.ts";
import {
  closedEntries,
  type Entry,
  findColumn,
  isNamed,
  isSpread,
  type NamedEntry,
  once,
  type Relation,
  type Scheme,
  type SpreadEntry,
  strayWindowsOf,
  visibleNames,
} from "./relation.ts";
import { describeRouting } from "./schemes.ts";

/** UNION, which keeps duplicates. `matchesByName` says that every side is `SELECT *`, whose columns have no order to rely on. */
export function bindUnion(context: Context, sides: readonly Relation[], matchesByName: boolean, span: Span): Relation {
  return new UnionBinder(context, sides, span).relation(matchesByName);
}

class UnionBinder {
  private readonly context: Context;
  private readonly sides: readonly Relation[];
  private readonly span: Span;
  private readonly steps: readonly Steps[];
  private readonly draft: UnionDraft;

  constructor(context: Context, sides: readonly Relation[], span: Span) {
    this.context = context;
    this.sides = sides;
    this.span = span;
    this.steps = sides.map((side) => context.namer.stepsOver(side.draft));
    this.draft = { kind: "union", inputs: this.steps, merged: new Map() };
  }

  /** One column from an expression of each side, which is NULL where a side has none. */
  private merge(label: string, ofSide: (side: Relation, index: number) => Expr | undefined): Ref {
    const values = this.sides.map((side, i) => ({ expr: ofSide(side, i) ?? literal(null, NULL), span: this.span }));
    const { args, type } = unify(this.context, values);
    const sources = args.map((arg, i) => this.steps[i].define(arg, label));
    const key = sources.map(({ id }) => id).join();
    const existing = this.draft.merged.get(key);
    if (existing !== undefined) return existing.ref;
    // The sides' times are taken to be spelt alike.
    const ref = this.context.namer.ref(
      type.kind === "any" ? (args.find((arg) => arg.type.origin)?.type ?? type) : type,
      label,
    );
    this.draft.merged.set(key, { ref, sources });
    for (const [i, { inputs }] of this.sides.entries()) {
      for (const { holders, clockTimes } of inputs.flatMap((input) => this.context.streamReads.get(input) ?? [])) {
        if (clockTimes?.includes(sources[i].id)) clockTimes.push(ref.id);
        const held = holders.get(sources[i].id);
        if (held !== undefined) holders.set(ref.id, held);
      }
    }
    return ref;
  }

  private mergeIfAny(label: string, ofSide: (side: Relation, index: number) => Expr | undefined): Ref | undefined {
    const values = this.sides.map(ofSide);
    return values.some((value) => value !== undefined) ? this.merge(label, (_, i) => values[i]) : undefined;
  }

  private strayWindows(): StrayWindows | undefined {
    const all = this.sides.map(strayWindowsOf);
    const [first] = all;
    const isAlike = all.every((each) => JSON.stringify(each?.shape) === JSON.stringify(first?.shape));
    if (first === undefined || !isAlike || !this.sides.some(({ inputs }) => isLive(this.context, inputs)))
      return undefined;
    const [start, end, time] = (["start", "end", "time"] as const).map((part) =>
      this.merge(first[part].label, (_, i) => all[i]?.[part]),
    );
    return { shape: first.shape, start, end, time };
  }

  relation(matchesByName: boolean): Relation {
    const { sides } = this;
    const hidden = sides[0].hidden
      .filter(({ name }) => sides.every((side) => side.hidden.some((entry) => entry.name === name)))
      .map(({ name }) =>
        this.entry(
          name,
          sides.map((side) => side.hidden.find((entry) => entry.name === name)),
        ),
      );
    const closed = sides.flatMap((side) => side.closed ?? []);
    const entries = this.entries(matchesByName);
    return {
      draft: this.draft,
      entries,
      hidden,
      time: (span) => {
        const time = this.merge("event time", (side) => side.time(span));
        this.context.eventTimes.add(time.id);
        return time;
      },
      timing: once((span: Span) => ({
        time: this.merge("event time", (side) => side.timing(span).time),
        watermark: sides.some((side) => side.timing(span).watermark)
          ? this.merge("watermark", (side) => side.timing(span).watermark ?? float(-Infinity))
          : undefined,
      })),
      arrival: once(() => {
        const hasMajor = sides.some((side) => side.arrival()[0].kind !== "literal");
        const inputs = sides.flatMap((side) => side.inputs);
        const isTied =
          new Set(inputs).size < inputs.length ||
          this.context.streamReads.size > 0 ||
          sides.some((side) => side.timeline === undefined);
        const major =
          hasMajor || isTied
            ? this.merge("arrival order", (side, i) => (hasMajor ? side.arrival()[0] : float(i)))
            : float(0);
        return [major, this.merge("arrival order", (side) => side.arrival()[1])];
      }),
      timeline: sides.every((side) => side.timeline)
        ? () => ({
            arrival: this.mergeIfAny("arrival", (side) => side.timeline?.().arrival),
            partition: this.mergeIfAny("partition", (side) => side.timeline?.().partition),
            append: this.mergeIfAny("append", (side) => side.timeline?.().append),
          })
        : undefined,
      inputs: sides.flatMap((side) => side.inputs),
      scheme: this.scheme(),
      isRunning: sides.some((side) => side.isRunning),
      isGrouped: sides.every((side) => side.isGrouped),
      isUntimed: sides.some((side) => side.isUntimed),
      mayRepeat: true,
      updates: this.updates(),
      strayWindows: this.strayWindows(),
      closed:
        closed.length < sides.length
          ? undefined
          : {
              start: this.merge("window_start", (side) => side.closed?.start),
              end: this.merge("window_end", (side) => side.closed?.end),
              longestMs: Math.max(...closed.map((each) => each.longestMs)),
              isFixed: closed.every((each) => each.isFixed && each.longestMs === closed[0].longestMs),
              holdsEnd: closed.some((each) => each.holdsEnd),
              isEarly: closed.some((each) => each.isEarly),
              followsClock: closed.some((each) => each.followsClock),
            },
    };
  }

  private updates(): Updates | undefined {
    const { sides } = this;
    if (!sides.some((side) => side.updates) || sides.some((side) => side.isRunning && !side.updates)) return undefined;
    const flows = sides.flatMap(({ updates }) => (updates ? [updates.correction] : []));
    return {
      delta: this.merge(DELTA_FIELD, (side) => side.updates?.delta ?? literal(1, INT)),
      isExplicit: sides.some((side) => side.updates?.isExplicit),
      correction: flows.every(Boolean)
        ? {
            identity: this.merge(
              IDENTITY_FIELD,
              ({ updates }, i) =>
                updates?.correction && taggedIdentity(this.context, updates.correction.identity, `${i}.`),
            ),
            isOwn: flows.every((flow) => flow?.isOwn),
          }
        : undefined,
    };
  }

  private entry(name: string, ofSides: readonly (NamedEntry | undefined)[]): NamedEntry {
    return {
      kind: "named",
      name,
      value: (span) => this.merge(name, (_, i) => ofSides[i]?.value(span)),
      asRead: () => this.merge(name, (_, i) => ofSides[i]?.asRead?.() ?? ofSides[i]?.value(this.span)),
    };
  }

  private entries(matchesByName: boolean): Entry[] {
    const { sides, span } = this;
    const spreads = sides.map((side) => side.entries.filter(isSpread));
    const keepsSpread = spreads.every(
      (own) => own.length === 1 && own[0].except.join() === spreads[0][0].except.join(),
    );
    const lists = sides.map((side) => (keepsSpread ? side.entries.filter(isNamed) : closedEntries(side, span)));
    let entries: Entry[];
    if (matchesByName || spreads.some((own) => own.length > 0)) {
      const names = mergedNames(lists.map((list) => list.map((entry) => entry.name)));
      entries = names.map((name) =>
        this.entry(
          name,
          lists.map((list) => byName(list).find(name)),
        ),
      );
    } else {
      const other = lists.find((list) => list.length !== lists[0].length);
      if (other !== undefined) {
        fail(
          "union_columns",
          `one side of this UNION has ${lists[0].length} columns and another has ${other.length}`,
          span,
          "select NULL for a column that a side lacks",
        );
      }
      entries = lists[0].map(({ name }, column) =>
        this.entry(
          name,
          lists.map((list) => list[column]),
        ),
      );
    }
    if (keepsSpread) entries.splice(sides[0].entries.findIndex(isSpread), 0, this.spread(spreads.map(([own]) => own)));
    return entries;
  }

  private spread(ofSides: readonly SpreadEntry[]): SpreadEntry {
    const entriesOfSides = ofSides.map((spread) => [spread]);
    return {
      kind: "spread",
      except: ofSides[0].except,
      record: () => this.merge("*", (_, i) => ofSides[i].record()),
      names: () => mergedNames(ofSides.map((spread) => spread.names())),
      field: (name, span) =>
        this.mergeIfAny(name, (_, i) => findColumn({ entries: entriesOfSides[i], hidden: [] }, name, span, true)),
      allNames: (span) => {
        const all = ofSides.map((spread) => spread.allNames(span));
        return {
          names: mergedNames(all.map(({ names }) => names)),
          isFinal: all.every(({ isFinal }) => isFinal),
        };
      },
    };
  }

  /** Every side takes the first declared key, and the greatest count. */
  private scheme(): Scheme | undefined {
    const { sides, span, context } = this;
    const declared = sides.flatMap((side) => (side.scheme?.isDeclared ? side.scheme : []));
    const [leader] = declared;
    if (leader === undefined) return undefined;
    const keyOn = (side: Relation, index: number): Expr | undefined => {
      const { label } = leader.keys[index];
      const own = side.scheme?.isDeclared ? side.scheme.keys : [];
      if (own.length === leader.keys.length && hasName([own[index].label], label)) return own[index];
      const isVisible = hasName([...visibleNames(side.entries), ...side.hidden.map((entry) => entry.name)], label);
      return isVisible ? findColumn(side, label, span, false) : own[index];
    };
    const keys = leader.keys.map(({ label }, index) => this.merge(label, (side) => keyOn(side, index)));
    const counts = declared
      .filter((scheme) => scheme.byPartitionId === leader.byPartitionId)
      .map((scheme) => scheme.shards);
    const scheme = {
      ...leader,
      keys: keys.map((key, i) => ({ ...key, label: leader.keys[i].label })),
      shards: Math.max(...counts),
      isPlaced: false,
    };
    const described = sides.map((side) => (side.scheme?.isDeclared ? describeRouting(side.scheme) : "no scheme"));
    if (new Set(described.map((text) => text.toLowerCase())).size > 1) {
      context.notes.add(`aligned the sides of a UNION (${described.join("; ")}) to ${describeRouting(scheme)}`);
    }
    return scheme;
  }
}
