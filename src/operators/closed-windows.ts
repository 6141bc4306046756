/**
 * The states of an aggregate's closed windows, by group and slot, and the rows that correct their results.
 *
 * Invariants:
 * 1. A state here is newer than the archive's for its slot. Those that differ go there at the next checkpoint,
 *    and only then may any be forgotten.
 * 2. The result that was last given for a state follows from that state, unless it is `AMENDED`: then that result has
 *    been taken back, and `giveAmended` gives the new one.
 * 3. A result and its retraction have the same identity, which is a fingerprint of the group and the window.
 */

import { extendFingerprint, FINGERPRINT_WORDS, seededFingerprint } from "../data/fingerprint.ts";
import { withRoom } from "../data/heap.ts";
import { firstIndex } from "../data/search.ts";
import { INT_TAG, TEXT_TAG } from "../data/tags.ts";
import type { Correction } from "../plan/nodes.ts";
import type { Merge } from "./aggregate-states.ts";
import { type StateLayout, States } from "./aggregate-states.ts";
import type { Archive, Archived, WindowRun } from "./archive.ts";
import { GroupTable } from "./group-table.ts";
import type { Host } from "./operator.ts";
import type { ResultRows } from "./result-rows.ts";

const [SLOT, START, END, FLAGS, KEY, FIELDS] = [0, 1, 2, 3, 4, 5];
const [HAS_RESULT, REMOVED, UNSTORED, AMENDED] = [1, 2, 4, 8];
/** In the archive, the start, the end and whether there is a result come before the state's numbers. */
const STORED_FIELDS = 3;
const MOST_KEPT = 200_000;
const MOST_KEPT_BYTES = 32 * 2 ** 20;

const bounds = new Float64Array(2);
const boundWords = new Int32Array(bounds.buffer);
const hash = new Int32Array(FINGERPRINT_WORDS);

export class ClosedWindows {
  /** `key` is to be written before a call of `group`. */
  readonly groups = new GroupTable();
  states: States;
  readonly merge: Merge;
  readonly correction: Correction;
  readonly archive: Archive;
  private readonly layout: StateLayout;
  private readonly results: ResultRows;
  private readonly host: Host;
  private seed: Int32Array | undefined;
  private fingerprints = new Int32Array(0);
  /** By group, its states in the order of their slots. */
  private byGroup: number[][] = [];
  private fields = new Float64Array(0);
  private count = 0;
  private readonly unstored: number[] = [];
  private readonly amended: number[] = [];

  constructor(correction: Correction, layout: StateLayout, results: ResultRows, host: Host) {
    this.correction = correction;
    this.layout = layout;
    this.results = results;
    this.host = host;
    this.archive = host.archive as Archive;
    this.states = new States(layout);
    this.merge = layout.compileMerge();
  }

  group(): number {
    const { groups } = this;
    const group = groups.find();
    if (!groups.wasAdded) return group;
    this.seed ??= seededFingerprint(this.archive.terms.seed + this.correction.ordinal);
    extendFingerprint(this.seed, 0, groups.key.words, groups.key.length, hash);
    this.fingerprints = withRoom(this.fingerprints, FINGERPRINT_WORDS * (group + 1));
    for (let i = 0; i < FINGERPRINT_WORDS; i++) this.fingerprints[FINGERPRINT_WORDS * group + i] = hash[i];
    this.byGroup[group] = [];
    return group;
  }

  /** The group with the key that another table has under this id. */
  groupOf(table: GroupTable, id: number): number {
    const { key } = this.groups;
    const place = table.placeOf(id);
    key.length = 0;
    for (let i = 0; i < table.arena[place - 1]; i++) key.addWord(table.arena[place + i]);
    return this.group();
  }

  /** Half of the group's fingerprint. */
  private half(group: number, which: 0 | 1): number {
    const { fingerprints } = this;
    const at = FINGERPRINT_WORDS * group;
    return (fingerprints[at + 2 * which] >>> 0) * 2 ** 16 + ((fingerprints[at + 1] >>> (16 * which)) & 0xffff);
  }

  slotOf(id: number): number {
    return this.fields[FIELDS * id + SLOT];
  }

  startOf(id: number): number {
    return this.fields[FIELDS * id + START];
  }

  endOf(id: number): number {
    return this.fields[FIELDS * id + END];
  }

  hasResult(id: number): boolean {
    return this.is(id, HAS_RESULT);
  }

  private is(id: number, flag: number): boolean {
    return (this.fields[FIELDS * id + FLAGS] & flag) !== 0;
  }

  private placeOf(ids: readonly number[], slot: number): number {
    if (ids.length === 0 || this.slotOf(ids[ids.length - 1]) < slot) return ids.length;
    return firstIndex(ids, (id) => this.slotOf(id) >= slot);
  }

  /** The group's state with the least slot from `from` to `to`; -1 if there is none. */
  find(group: number, from: number, to: number): number {
    const ids = this.byGroup[group];
    for (let slot = from; slot <= to; ) {
      const place = this.placeOf(ids, slot);
      let id = place < ids.length && this.slotOf(ids[place]) <= to ? ids[place] : -1;
      const last = id < 0 ? to : this.slotOf(id) - 1;
      const stored = last < slot ? undefined : this.archive.find(this.half(group, 0), this.half(group, 1), slot, last);
      if (stored !== undefined) id = this.load(group, stored);
      if (id < 0 || !this.is(id, REMOVED)) return id;
      slot = this.slotOf(id) + 1;
    }
    return -1;
  }

  private load(group: number, { slot, numbers, objects }: Archived): number {
    const id = this.place(group, slot, numbers[0], numbers[1], numbers.length === 0 ? REMOVED : numbers[2]);
    this.states.load(id, { numbers: numbers.subarray(STORED_FIELDS), objects });
    return id;
  }

  private place(group: number, slot: number, start: number, end: number, flags: number): number {
    const ids = this.byGroup[group];
    const place = this.placeOf(ids, slot);
    const isThere = place < ids.length && this.slotOf(ids[place]) === slot;
    const id = isThere ? ids[place] : this.count++;
    if (place === ids.length) ids.push(id);
    else if (!isThere) ids.splice(place, 0, id);
    this.fields = withRoom(this.fields, FIELDS * (id + 1));
    const { fields } = this;
    const at = FIELDS * id;
    fields[at + SLOT] = slot;
    fields[at + START] = start;
    fields[at + END] = end;
    fields[at + FLAGS] = flags | (isThere ? fields[at + FLAGS] & (UNSTORED | AMENDED) : 0);
    fields[at + KEY] = group;
    return id;
  }

  private mark(id: number, flag: number, list: number[]): void {
    if (this.is(id, flag)) return;
    this.fields[FIELDS * id + FLAGS] |= flag;
    list.push(id);
    if (flag === UNSTORED) this.host.count("archivable", 1);
  }

  /** An empty state in a slot that is free. Its result is still to be given. */
  create(group: number, slot: number, start: number, end: number, hasResult = true): number {
    const id = this.place(group, slot, start, end, Number(hasResult));
    this.states.reset(id);
    this.mark(id, UNSTORED, this.unstored);
    this.mark(id, AMENDED, this.amended);
    return id;
  }

  /** To be called before a state changes. */
  retract(id: number): void {
    if (!this.is(id, AMENDED)) this.give(id, -1);
    this.mark(id, UNSTORED, this.unstored);
    this.mark(id, AMENDED, this.amended);
  }

  /** Its state can be read until the slot is used again. */
  remove(id: number): void {
    this.retract(id);
    this.fields[FIELDS * id + FLAGS] |= REMOVED;
  }

  private give(id: number, delta: number): void {
    if (!this.hasResult(id) || this.is(id, REMOVED)) return;
    const { results } = this;
    const { columns, length: row } = results;
    const group = this.fields[FIELDS * id + KEY];
    bounds[0] = this.startOf(id);
    bounds[1] = this.endOf(id);
    extendFingerprint(this.fingerprints, FINGERPRINT_WORDS * group, boundWords, boundWords.length, hash);
    const identities = columns[columns.length - 1];
    const { heap } = identities;
    heap.reserve(hash.byteLength);
    // Seven bits a byte, so that it is text.
    for (let i = 0; i < FINGERPRINT_WORDS; i++) heap.view.setInt32(heap.used + 4 * i, hash[i] & 0x7f7f7f7f, true);
    identities.setSpan(row, TEXT_TAG, heap.used, heap.used + hash.byteLength);
    heap.used += hash.byteLength;
    results.set(columns.length - 2, INT_TAG, delta);
    results.emit(this.groups, group, this.states, id, bounds[0], bounds[1]);
  }

  /** Gives the results of the states that are new or have changed, after all the retractions. */
  giveAmended(): void {
    for (const id of this.amended) {
      this.fields[FIELDS * id + FLAGS] &= ~AMENDED;
      this.give(id, 1);
    }
    this.amended.length = 0;
  }

  /** Such states are never asked for again, and would only take memory. */
  private isMostlyBefore(floor: number): boolean {
    if (floor === -Infinity) return false;
    let before = 0;
    for (let id = 0; id < this.count; id++) if (this.slotOf(id) < floor) before++;
    return 2 * before > this.count;
  }

  /** At a checkpoint. No slot before `floor` will be asked for again. */
  store(floor: number, flushed: readonly WindowRun[]): void {
    const { states, fields } = this;
    const { stride } = states;
    const { objectCount } = this.layout;
    const [numbers, none] = [new Float64Array(STORED_FIELDS + stride), { numbers: new Float64Array(0), objects: [] }];
    for (const id of this.unstored) {
      const [group, slot] = [fields[FIELDS * id + KEY], this.slotOf(id)];
      fields[FIELDS * id + FLAGS] &= ~UNSTORED;
      numbers[0] = this.startOf(id);
      numbers[1] = this.endOf(id);
      numbers[2] = Number(this.hasResult(id));
      for (let i = 0; i < stride; i++) numbers[STORED_FIELDS + i] = states.numbers[id * stride + i];
      const objects = objectCount === 0 ? none.objects : states.objects.slice(id * objectCount, (id + 1) * objectCount);
      if (slot >= floor)
        this.archive.add(
          this.half(group, 0),
          this.half(group, 1),
          this.is(id, REMOVED) ? { ...none, slot } : { slot, numbers, objects },
        );
    }
    this.unstored.length = 0;
    this.archive.settle(this.correction.ordinal, floor, flushed);
    const isSmall = this.count <= MOST_KEPT && states.byteSize(Infinity) <= MOST_KEPT_BYTES;
    if (isSmall && !this.isMostlyBefore(Math.max(floor, this.archive.terms.floor))) return;
    this.groups.clear();
    [this.states, this.byGroup, this.count] = [new States(this.layout), [], 0];
  }
}
