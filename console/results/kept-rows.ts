import type { WireValue } from "../../src/database/wire.ts";

export const MOST_ROWS = 10_000;
export const MOST_CHARACTERS = 16_000_000;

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
  rows: KeptRow[] = [];
  received = 0;
  amended = 0;
  isPartial = false;
  private characters = 0;
  private readonly keepsNewest: boolean;
  private readonly deltaAt: number;
  private readonly isKey: readonly boolean[];
  /** The kept rows by their values, if rows can be taken back. */
  private readonly twins = new Map<string, KeptRow[]>();
  /** A −1 and its +1 may come in different pages. */
  private vacated = new Map<string, KeptRow>();
  private vacatedBefore = new Map<string, KeptRow>();

  /** `isKey` marks the columns that say which result a row is a version of. */
  constructor(keepsNewest: boolean, deltaAt: number, isKey: readonly boolean[]) {
    this.keepsNewest = keepsNewest;
    this.deltaAt = deltaAt;
    this.isKey = isKey;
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

  private keyOf(values: readonly WireValue[]): string {
    return JSON.stringify(values.filter((_, i) => this.isKey[i]));
  }

  /** Takes the row out of `twins`. */
  private forget(values: readonly WireValue[], end: "shift" | "pop"): KeptRow | undefined {
    const text = JSON.stringify(values);
    const twins = this.twins.get(text);
    if (twins?.length === 1) this.twins.delete(text);
    return twins?.[end]();
  }

  private applyChanges(page: readonly WireValue[][], characters: number): void {
    [this.vacatedBefore, this.vacated] = [this.vacated, new Map()];
    const successors = new Map<KeptRow, KeptRow | undefined>();
    for (const change of page) {
      const values = change.toSpliced(this.deltaAt, 1);
      const key = this.keyOf(values);
      if (change[this.deltaAt] === -1) {
        const old = this.forget(values, "pop");
        if (old) successors.set(old, undefined);
        if (old) this.vacated.set(key, old);
        continue;
      }
      const old = this.vacated.get(key) ?? this.vacatedBefore.get(key);
      const row = { values, characters, amends: old && { values: old.values, at: Date.now() } };
      for (const vacated of [this.vacated, this.vacatedBefore]) vacated.delete(key);
      if (old) this.amended++;
      if (old && successors.has(old)) successors.set(old, row);
      else this.append(row);
      const text = JSON.stringify(values);
      if (!this.twins.get(text)?.push(row)) this.twins.set(text, [row]);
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
      if (this.deltaAt >= 0) this.forget(row.values, keepsNewest ? "shift" : "pop");
      this.characters -= row.characters;
      excess++;
    }
    rows.splice(keepsNewest ? 0 : rows.length - excess, excess);
    this.isPartial ||= excess > 0;
  }
}
