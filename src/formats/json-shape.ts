/** What some records show of how the rest are written. */

import type { Heap } from "../data/heap.ts";
import { firstItem, nextItem, OPEN_RECORD, skipColon, skipString, skipValue } from "../data/json-scan.ts";

/** Bytes are held as Latin-1 text. */
export interface Member {
  /** `"key"`, with its quotes. */
  readonly key: string;
  /** Where an example of the key lies in the heap. */
  readonly at: number;
  /** All that precedes the value in the fullest record: `{"key":` or `,"key":`, with any spaces. */
  readonly lead: string;
  /** The values seen, as they were written. */
  readonly values: string[];
}

export interface Shape {
  /** Whether most records have the members in this order and spacing, though they may lack some. */
  readonly isOrdered: boolean;
  readonly members: readonly Member[];
}

const RECORDS = 60;
const MOST_BYTES = 100_000;
const LONGEST_VALUE = 200;

export function learnShape(heap: Heap, from: number, end: number, isDocument: boolean): Shape {
  const { bytes } = heap;
  const members = new Map<string, Member>();
  const records: { member: Member; lead: string }[][] = [];
  for (let start = from; start >= 0 && start < Math.min(end, from + MOST_BYTES) && records.length < RECORDS; ) {
    const recordEnd = bytes[start] === OPEN_RECORD ? skipValue(heap, start, isDocument, 0) : -1;
    const record: (typeof records)[number] = [];
    for (let p = start, at = recordEnd < 0 ? -1 : firstItem(bytes, start); at >= 0; at = nextItem(bytes, p)) {
      const keyEnd = skipString(heap, at);
      const value = skipColon(bytes, keyEnd, true);
      const key = bytes.toString("latin1", at, keyEnd);
      const member = members.get(key) ?? { key, at, lead: "", values: [] };
      members.set(key, member);
      record.push({ member, lead: bytes.toString("latin1", p, value) });
      p = skipValue(heap, value, true);
      member.values.push(bytes.toString("latin1", value, Math.min(p, value + LONGEST_VALUE)));
    }
    records.push(record);
    start = bytes.indexOf(OPEN_RECORD, Math.max(recordEnd, start + 1));
  }
  const fullest = records.reduce((most, record) => (record.length > most.length ? record : most), []);
  const places = new Map(fullest.map(({ lead }, place) => [lead, place]));
  const follows = (record: typeof fullest): boolean =>
    record.every(
      ({ lead }, i) => (places.get(lead) ?? -1) > (i === 0 ? -1 : (places.get(record[i - 1].lead) as number)),
    );
  const isOrdered = records.filter(follows).length >= 0.7 * records.length;
  return {
    isOrdered,
    members: isOrdered ? fullest.map(({ member, lead }) => ({ ...member, lead })) : [...members.values()],
  };
}
