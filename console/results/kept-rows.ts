import type { ColumnInfo } from "../../src/database/query.ts";
import type { WireValue } from "../../src/database/wire.ts";
import { DELTA_FIELD, EVENT_TIME_FIELD } from "../../src/plan/catalog.ts";

export const MOST_ROWS = 10_000;
export const MOST_CHARACTERS = 16_000_000;

export const isNumeric = ({ type }: ColumnInfo): boolean => /^(u?int|float|decimal)/.test(type);

function addTo<T>(lists: Map<string, T[]>, key: string, item: T): void {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}

export interface KeptRow {
  readonly values: readonly WireValue[];
  readonly characters: number;
  /** Set if it has taken the place of a row that was taken back. */
  readonly amends?: { readonly values: readonly WireValue[]; readonly at: number } | undefined;
}

/**
 * The rows of a result that the page keeps, within both limits: the newest of a live query, or the first of one that ends.
 * A row with a delta of −1 removes its twin, and the +1 that is most like it takes that place.
 */
export class KeptRows {
  /** Without the delta. */
  readonly columns: readonly ColumnInfo[];
  rows: KeptRow[] = [];
  received = 0;
  amended = 0;
  isPartial = false;
  private characters = 0;
  private readonly keepsNewest: boolean;
  private readonly deltaAt: number;
  private readonly timeAt: number;
  /** The kept rows by their values, if rows can be taken back. */
  private readonly twins = new Map<string, KeptRow[]>();
  /** A −1 and its +1 may come in different pages. */
  private vacated = new Map<string, KeptRow[]>();
  private vacatedBefore = new Map<string, KeptRow[]>();

  constructor(columns: readonly ColumnInfo[], keepsNewest: boolean) {
    this.keepsNewest = keepsNewest;
    this.deltaAt = columns.findIndex(({ name }) => name === DELTA_FIELD);
    this.columns = columns.filter((_, i) => i !== this.deltaAt);
    this.timeAt = this.columns.findIndex(({ name }) => name === EVENT_TIME_FIELD);
  }

  add(page: readonly WireValue[][], pageCharacters: number): void {
    const characters = pageCharacters / page.length;
    this.received += page.length;
    if (this.deltaAt >= 0) this.applyChanges(page, characters);
    else for (const values of page) this.append({ values, characters });
    this.trim();
  }

  private append(row: KeptRow): void {
    this.rows.push(row);
    this.characters += row.characters;
  }

  /** What a −1 shares with the +1 that replaces it. */
  private keyOf(values: readonly WireValue[]): string {
    return JSON.stringify(values.filter((_, i) => !isNumeric(this.columns[i])));
  }

  /** A view times a −1 by when it was written, so its time may not be its twin's. */
  private twinTextOf(values: readonly WireValue[]): string {
    return JSON.stringify(values.filter((_, i) => i !== this.timeAt));
  }

  /** Takes a row with these values out of `twins`: the one sought, or else the last. */
  private forget(values: readonly WireValue[], isSought: (twin: KeptRow) => boolean): KeptRow | undefined {
    const text = this.twinTextOf(values);
    const twins = this.twins.get(text);
    if (twins?.length === 1) this.twins.delete(text);
    return twins?.splice(twins.findIndex(isSought), 1)[0];
  }

  private applyChanges(page: readonly WireValue[][], characters: number): void {
    [this.vacatedBefore, this.vacated] = [this.vacated, new Map()];
    const successors = new Map<KeptRow, KeptRow | undefined>();
    const timeOf = (values: readonly WireValue[]) => JSON.stringify(values[this.timeAt]);
    for (const change of page) {
      const values = change.toSpliced(this.deltaAt, 1);
      const key = this.keyOf(values);
      if (change[this.deltaAt] === -1) {
        const old = this.forget(values, (twin) => timeOf(twin.values) === timeOf(values));
        if (old === undefined) continue;
        successors.set(old, undefined);
        addTo(this.vacated, key, old);
        continue;
      }
      const old = this.vacated.get(key)?.shift() ?? this.vacatedBefore.get(key)?.shift();
      const row = { values, characters, amends: old && { values: old.values, at: Date.now() } };
      if (old) this.amended++;
      if (old && successors.has(old)) successors.set(old, row);
      else this.append(row);
      addTo(this.twins, this.twinTextOf(values), row);
    }
    if (successors.size === 0) return;
    const current = (first: KeptRow) => {
      let row: KeptRow | undefined = first;
      while (row && successors.has(row)) row = successors.get(row);
      return row ?? [];
    };
    this.rows = this.rows.flatMap(current);
    this.characters = this.rows.reduce((total, row) => total + row.characters, 0);
  }

  private trim(): void {
    const { rows, keepsNewest } = this;
    let excess = 0;
    while (rows.length - excess > MOST_ROWS || (this.characters > MOST_CHARACTERS && rows.length - excess > 1)) {
      const row = rows[keepsNewest ? excess : rows.length - 1 - excess];
      if (this.deltaAt >= 0) this.forget(row.values, (twin) => twin === row);
      this.characters -= row.characters;
      excess++;
    }
    rows.splice(keepsNewest ? 0 : rows.length - excess, excess);
    this.isPartial ||= excess > 0;
  }
}
