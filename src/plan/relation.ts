import type { Span } from "../data/errors.ts";
import { byName, hasName } from "../data/names.ts";
import type { WindowSpec } from "../data/windows.ts";
import type { Draft } from "./draft.ts";
import type { Expr, Ref } from "./expr.ts";
import type { AggregateWindow, Routing } from "./nodes.ts";

export interface NamedEntry {
  readonly kind: "named";
  readonly name: string;
  /** `span` is the mention that asks for it. */
  value(span: Span | undefined): Expr;
  /** What `*` writes out, if that is not the value. */
  asRead?: (() => Expr) | undefined;
}

/** The fields of a record, which may differ from row to row. */
export interface SpreadEntry {
  readonly kind: "spread";
  readonly except: readonly string[];
  record(): Expr;
  /** The names seen so far. */
  names(): readonly string[];
  /** With `insist`, the field is wanted even though it is not among the names, if it can exist at all. */
  field(name: string, span: Span, insist: boolean): Expr | undefined;
  /** Every name, and whether a later row could bring another. */
  allNames(span: Span): { readonly names: readonly string[]; readonly isFinal: boolean };
}

export type Entry = NamedEntry | SpreadEntry;

/** How rows are, or are to be, spread over shards. */
export interface Scheme extends Routing {
  /** The SQL asked for it, so it also shapes the output. */
  readonly isDeclared: boolean;
  /** The rows are on their shards already. */
  readonly isPlaced: boolean;
}

export interface Timing {
  readonly time: Ref;
  readonly watermark: Ref | undefined;
}

/** Rows that have been given windows by `tumble()` or `hop()`, and not yet been grouped by them. */
export interface Windowing {
  readonly window: Omit<AggregateWindow, "start" | "end">;
  readonly start: Ref;
  readonly end: Ref;
  /** Says that an aggregate takes over the windows, so that rows need not be repeated for each. */
  absorb(): void;
}

/** The rows of a source or a query, with what names can refer to in them. */
export interface Relation {
  readonly draft: Draft;
  /** What `*` stands for. */
  readonly entries: readonly Entry[];
  /** Columns that can be named but that `*` leaves out. */
  readonly hidden: readonly NamedEntry[];
  /** The rows' event time, with the clock that judges it. */
  timing(span: Span): Timing;
  /** The event time alone. */
  time(span: Span): Ref;
  /** Two numbers that sort the rows into arrival order. */
  arrival(): readonly [Expr, Expr];
  /** Set while each row is still one row of an input, met in arrival order: the fields that tell its timeline. */
  readonly timeline:
    | (() => { arrival: Expr | undefined; partition: Expr | undefined; append?: Expr | undefined })
    | undefined;
  /** The inputs that the rows come from, once for each way by which they do. */
  readonly inputs: readonly string[];
  /** Set on a running aggregate's results, in which a group comes again and again. */
  readonly isRunning?: boolean;
  readonly scheme?: Scheme | undefined;
  readonly windowing?: Windowing | undefined;
  /** Set on the results of a window aggregate, which come in the order of their windows. */
  readonly closed?: { readonly start: Ref; readonly end: Ref; readonly specs: readonly WindowSpec[] } | undefined;
}

export const named = (name: string, expr: Expr): NamedEntry => ({ kind: "named", name, value: () => expr });

export const isNamed = (entry: Entry): entry is NamedEntry => entry.kind === "named";
export const isSpread = (entry: Entry): entry is SpreadEntry => entry.kind === "spread";

interface Column {
  readonly name: string;
  readonly entry: Entry;
}

const columnsOfEntries = new WeakMap<readonly Entry[], readonly Column[]>();

/** The columns known so far, each with the entry that has it. */
function visibleColumns(entries: readonly Entry[]): readonly Column[] {
  const namesOf = (entry: Entry) =>
    isNamed(entry) ? [entry.name] : entry.names().filter((name) => !hasName(entry.except, name));
  const columns =
    columnsOfEntries.get(entries) ?? entries.flatMap((entry) => namesOf(entry).map((name) => ({ name, entry })));
  columnsOfEntries.set(entries, columns);
  return columns;
}

export const visibleNames = (entries: readonly Entry[]): string[] => visibleColumns(entries).map(({ name }) => name);

/** The spelling of the known column that a name matches. */
export const visibleName = (entries: readonly Entry[], name: string): string | undefined =>
  byName(visibleColumns(entries)).find(name)?.name;

/** With `insist`, a field that has not been seen is searched for, or taken on trust if the input is live. */
export function findColumn(
  { entries, hidden }: Pick<Relation, "entries" | "hidden">,
  name: string,
  span: Span,
  insist: boolean,
): Expr | undefined {
  const column = byName(visibleColumns(entries)).findLoosely(name);
  if (column !== undefined) {
    if (isNamed(column.entry)) return column.entry.value(span);
    // The input hears of another letter case, as rows beyond its sample may have both.
    const isOtherCase = name !== column.name && hasName([column.name], name);
    return column.entry.field(isOtherCase ? name : column.name, span, isOtherCase);
  }
  const own = byName(hidden).find(name);
  if (own !== undefined || !insist) return own?.value(span);
  const spreads = entries.filter(isSpread).filter((spread) => !hasName(spread.except, name));
  const candidates = spreads.flatMap((spread) => spread.field(name, span, true) ?? []);
  return candidates.length > 1 ? { kind: "coalesce", args: candidates, type: { kind: "any" } } : candidates[0];
}

export function once<A extends unknown[], T>(compute: (...args: A) => T): (...args: A) => T {
  let result: { value: T } | undefined;
  return (...args) => {
    result ??= { value: compute(...args) };
    return result.value;
  };
}
