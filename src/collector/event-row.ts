/** The rows of `events`, while they are made and while they wait to be written. */

import { Column } from "../data/column.ts";
import { BOOL_TAG, FLOAT_TAG, INT_TAG, NULL_TAG, TEXT_TAG, TIME_TAG } from "../data/tags.ts";
import type { InsertResult } from "../database/database.ts";
import type { Stream } from "../database/stream.ts";
import { CANONICAL_COLUMNS, DERIVED_TIME } from "../formats/canonical-event.ts";

export const EVENT_COLUMNS: typeof CANONICAL_COLUMNS = [
  ...CANONICAL_COLUMNS,
  { name: "derived_tstamp_rule", type: "string" },
  { name: "dvce_clock_error_ms", type: "int64" },
];

/** A time is its milliseconds. */
export type EventValue = string | number | boolean | null;

export const columnAt = (name: string): number => EVENT_COLUMNS.findIndex((column) => column.name === name);

/** Several columns' places, by their names. */
export const columnsAt = <const Names extends readonly string[]>(...names: Names) =>
  Object.fromEntries(names.map((name) => [name, columnAt(name)])) as Record<Names[number], number>;

/** One event. Most columns are NULL, so it lists those that are not. */
export class EventRow {
  readonly values: EventValue[] = EVENT_COLUMNS.map(() => null);
  readonly filled: number[] = [];

  set(column: number, value: EventValue): void {
    if (value !== null && this.values[column] === null) this.filled.push(column);
    this.values[column] = value;
  }

  clear(): void {
    for (const column of this.filled) this.values[column] = null;
    this.filled.length = 0;
  }
}

const TAGS = {
  string: TEXT_TAG,
  int32: INT_TAG,
  int64: INT_TAG,
  float64: FLOAT_TAG,
  bool: BOOL_TAG,
  "datetime64(3)": TIME_TAG,
};
const TAG_OF_COLUMN = EVENT_COLUMNS.map(({ type }) => TAGS[type]);

export class EventBatch {
  length = 0;
  private readonly columns = EVENT_COLUMNS.map(() => new Column());
  private readonly isUsed = new Uint8Array(EVENT_COLUMNS.length);
  /** The events of a request have much in common, and text that repeats is stored once. */
  private readonly lastTexts = EVENT_COLUMNS.map(() => "");
  private readonly typed = new Map<string, Column | undefined>();

  add({ values, filled }: EventRow): void {
    const row = this.length++;
    for (const index of filled) {
      const [column, value] = [this.columns[index], values[index]];
      if (value === null) continue;
      column.reserve(row + 1);
      this.isUsed[index] = 1;
      if (typeof value !== "string") column.setScalar(row, TAG_OF_COLUMN[index], Number(value));
      else if (row > 0 && value === this.lastTexts[index] && column.tags[row - 1] === TEXT_TAG)
        column.setSpan(row, TEXT_TAG, column.spans[2 * row - 2], column.spans[2 * row - 1]);
      else {
        column.setText(row, value);
        this.lastTexts[index] = value;
      }
    }
  }

  /** It is empty afterwards. */
  writeTo(stream: Stream): Promise<InsertResult> {
    const { columns, isUsed, length, typed } = this;
    try {
      for (let i = 0; i < columns.length; i++) {
        if (isUsed[i]) columns[i].reserve(length);
        typed.set(EVENT_COLUMNS[i].name, isUsed[i] ? columns[i] : undefined);
      }
      return stream.writeTyped(length, typed.get(DERIVED_TIME) as Column, typed);
    } finally {
      this.clear();
    }
  }

  clear(): void {
    for (const [i, column] of this.columns.entries()) {
      if (!this.isUsed[i]) continue;
      column.tags.fill(NULL_TAG, 0, this.length);
      column.reset(0);
    }
    this.isUsed.fill(0);
    this.length = 0;
  }
}
