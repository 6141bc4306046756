/**
 * Sessions that late rows extend, start and bridge. A closed session's slot is the time of its last row.
 *
 * Invariants:
 * 1. The closed sessions of a key, and its open one, are those that its rows so far would give in time order.
 *    A late row that would move a cut to within a session is left out, as a state cannot be split.
 * 2. An open session whose result has been given early has a copy among the closed ones, at the slot `SHOWN`.
 *    It `IS_STALE` if rows have come since.
 */

import type { Batch } from "../data/batch.ts";
import { isTrue } from "../data/cells.ts";
import type { Column } from "../data/column.ts";
import { States } from "./aggregate-states.ts";
import type { ClosedWindows } from "./closed-windows.ts";
import type { Pulse } from "./operator.ts";
import { FLOOR, HAS_RESULT, IS_STALE, LAST, NUMBERS, OPENED, Sessions, SHOWN, START } from "./sessions.ts";

/** A closed session's id, or -1 for the open one. */
interface Part {
  readonly id: number;
  readonly start: number;
  readonly last: number;
  readonly end: number;
}

export class CorrectedSessions extends Sessions {
  private readonly closed = this.tools.closed as ClosedWindows;
  /** The keys whose open sessions are to be shown at the end of the round. */
  private readonly toShow = new Set<number>();
  private readonly united = new States(this.tools.layout);
  private verdict = -Infinity;

  override open(key: number): void {
    super.open(key);
    this.numbers[NUMBERS * key + SHOWN] = NaN;
  }

  override add(key: number, batch: Batch, row: number, time: number, now: number): void {
    const { numbers } = this;
    const at = NUMBERS * key;
    const opened = numbers[at + OPENED];
    // A flush lets rows through before their time, which later ones may then be behind.
    const reached = Number.isNaN(opened) ? now : Math.max(now, numbers[at + LAST]);
    this.verdict = now;
    if (time < opened && (reached > now || this.shape.maxMs < Infinity)) this.takeLate(key, batch, row, time, reached);
    else super.add(key, batch, row, time, reached);
  }

  protected override include(key: number, columns: readonly Column[], row: number, time: number): void {
    super.include(key, columns, row, time);
    this.numbers[NUMBERS * key + IS_STALE] = 1;
    if (!Number.isNaN(this.numbers[NUMBERS * key + SHOWN]) && this.closed.archive.terms.amendsAtOnce)
      this.toShow.add(key);
  }

  /** The sessions that lie within a gap of this time, in order. */
  private partsNear(key: number, group: number, time: number): Part[] {
    const { closed, numbers } = this;
    const at = NUMBERS * key;
    const reach = this.shape.gapMs + this.shift;
    const parts: Part[] = [];
    for (let id = closed.find(group, time - reach + 1, Infinity); id >= 0 && closed.startOf(id) < time + reach; ) {
      const last = closed.slotOf(id);
      if (last !== numbers[at + SHOWN]) parts.push({ id, start: closed.startOf(id), last, end: closed.endOf(id) });
      id = last >= time ? -1 : closed.find(group, last + 1, Infinity);
    }
    if (!Number.isNaN(numbers[at + OPENED]) && numbers[at + START] < time + reach)
      parts.push({ id: -1, start: numbers[at + START], last: numbers[at + LAST], end: this.endOf(at) });
    return parts;
  }

  /** The session that the row makes of these parts; undefined if that needs one of them split. */
  private joined(parts: readonly Part[], time: number): (Omit<Part, "id"> & { members: Part[] }) | undefined {
    const { shift } = this;
    const { gapMs } = this.shape;
    const own = parts.find(({ start, end }) => start <= time && time < end + shift);
    if (own !== undefined && time <= own.last) return { ...own, members: [own] };
    const start = own?.start ?? time;
    const cut = this.cutAfter(start);
    const next = parts.find((part) => part.start > time && part.start < Math.min(time + gapMs, cut) + shift);
    const last = next?.last ?? time;
    // In ASA, what reaches beyond a cut goes on as a session that starts there.
    const isSplit = shift === 0 ? last >= cut : last + gapMs > cut || (own === undefined && parts[0]?.last < time);
    return isSplit
      ? undefined
      : { start, last, end: Math.min(last + gapMs, cut), members: [own ?? [], next ?? []].flat() };
  }

  protected override takeLate(key: number, batch: Batch, row: number, time: number, now: number): void {
    const { closed, tools, verdict: watermark } = this;
    const { gapMs } = this.shape;
    const isGone =
      time + gapMs + this.shift <= watermark - closed.correction.withinMs || time - gapMs < closed.archive.terms.floor;
    const group = closed.groupOf(tools.keys, key);
    const session = isGone ? undefined : this.joined(this.partsNear(key, group, time), time);
    if (session === undefined) {
      const reason = isGone
        ? "its session had closed too long ago to be corrected"
        : "it would move where a session was cut";
      tools.late(batch, row, { reason, time, watermark });
      return;
    }
    const { start, last, end, members } = session;
    const { numbers, united } = this;
    const at = NUMBERS * key;
    const stored = members.filter(({ id }) => id >= 0);
    const isOpen = stored.length < members.length || end + this.shift > now;
    if (!isOpen || stored.length > 0) tools.host.count("corrected", 1);
    united.reset(0);
    for (const { id } of stored) {
      closed.remove(id);
      closed.merge(united, 0, closed.states, id);
    }
    const hadResult = stored.some(({ id }) => closed.hasResult(id));
    if (isOpen) {
      if (numbers[at + HAS_RESULT] === 0) this.states.reset(key);
      closed.merge(this.states, key, united, 0);
      numbers[at + HAS_RESULT] ||= Number(hadResult);
      numbers[at + OPENED] = numbers[at + START] = start;
      numbers[at + LAST] = last;
      this.include(key, batch.columns, row, time);
      // A session that had its result must not vanish until it closes again.
      if (stored.length > 0) this.toShow.add(key);
      return;
    }
    const counts = this.filterAt < 0 || isTrue(batch.columns[this.filterAt], row);
    if (counts) this.addRow(united, 0, batch.columns, row);
    const id = closed.create(group, last, start, end, hadResult || counts);
    closed.merge(closed.states, id, united, 0);
    numbers[at + FLOOR] = Math.max(numbers[at + FLOOR], end);
  }

  /** Puts the open session among the closed ones, in place of any earlier copy. */
  private keep(key: number, end: number): void {
    const { closed, numbers } = this;
    const at = NUMBERS * key;
    const [shown, start, last, hasResult] = [
      numbers[at + SHOWN],
      numbers[at + START],
      numbers[at + LAST],
      numbers[at + HAS_RESULT] === 1,
    ];
    if (!Number.isNaN(shown) && numbers[at + IS_STALE] === 0) return;
    const group = closed.groupOf(this.tools.keys, key);
    const copy = Number.isNaN(shown) ? -1 : closed.find(group, shown, shown);
    if (copy >= 0) closed.remove(copy);
    // What goes on after a cut may have no row.
    if (!hasResult && last <= start && this.shift === 1) return;
    const id = closed.create(group, last, start, end, hasResult);
    if (hasResult) closed.merge(closed.states, id, this.states, key);
    numbers[at + SHOWN] = last;
    numbers[at + IS_STALE] = 0;
  }

  protected override emit(key: number, end: number): void {
    this.keep(key, end);
    this.numbers[NUMBERS * key + SHOWN] = NaN;
    this.toShow.delete(key);
  }

  flush(key: number): void {
    if (!Number.isNaN(this.numbers[NUMBERS * key + OPENED])) this.keep(key, this.endOf(NUMBERS * key));
  }

  endRound(watermark: number, pulse: Pulse): void {
    const { closed, numbers } = this;
    for (const key of this.toShow) this.flush(key);
    this.toShow.clear();
    closed.giveAmended();
    if (pulse !== "checkpoint") return;
    let floor = watermark - closed.correction.withinMs - 2 * this.shape.gapMs;
    for (const key of floor > -Infinity ? this.tools.keys.liveIds() : [])
      if (numbers[NUMBERS * key + SHOWN] < floor) floor = numbers[NUMBERS * key + SHOWN];
    closed.store(floor, []);
  }
}
