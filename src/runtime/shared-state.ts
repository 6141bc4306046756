/**
 * The memory that a job's threads share: who reads which piece, and what must pass from piece to piece in order.
 *
 * Invariants:
 * 1. Pieces are claimed in order, and a thread finishes one before it claims the next. So a turn that a thread
 *    waits for is always held, or about to be, by a thread that is running.
 * 2. A part's cursor, and its timelines in each slot, are touched only in that turn, or while no round is in flight.
 * 3. A slot is one way by which an input's rows reach a clock. Every piece passes each of its slots once.
 */

import { fail } from "../data/errors.ts";
import { Timelines } from "../operators/timelines.ts";
import { nodesOf, nodesUnder, type Plan } from "../plan/nodes.ts";
import { CURSOR_LENGTH, type Source } from "./interfaces.ts";

export interface Slot {
  /** An index among the plan's clocks. */
  readonly clock: number;
  readonly part: number;
  readonly start: number;
  readonly end: number;
}

export interface SharedLayout {
  readonly flags: Int32Array<SharedArrayBuffer>;
  /** Each part's cursor, then each slot's timelines. */
  readonly numbers: Float64Array<SharedArrayBuffer>;
  readonly partCount: number;
  readonly slots: readonly Slot[];
}

export const MOST_ROUNDS_IN_FLIGHT = 4;

const ABORTED = 0;
const CLAIMS = 1;
const TURNS = CLAIMS + MOST_ROUNDS_IN_FLIGHT;
const SPINS = 2000;
const WAIT_MS = 100;
const MOST_WAITS = 3000;

export const clocksOf = (plan: Plan) => nodesOf(plan).filter((node) => node.kind === "clock");

/** `spareTimelines` is the room for those that a live input may add. */
export function layOut(plan: Plan, sources: readonly Source[], spareTimelines: number): SharedLayout {
  const slots: Slot[] = [];
  let length = sources.length * CURSOR_LENGTH;
  clocksOf(plan).forEach((node, clock) => {
    for (const scan of nodesUnder(node).filter((each) => each.kind === "scan")) {
      sources.forEach(({ input, timelineIds }, part) => {
        if (input !== scan.source) return;
        const start = length;
        length += Timelines.lengthFor(
          (node.isFloor ? 2 : 1) + (node.partition ? timelineIds.length + spareTimelines : 0),
        );
        slots.push({ clock, part, start, end: length });
      });
    }
  });
  const flags = new Int32Array(new SharedArrayBuffer(4 * (TURNS + sources.length + slots.length)));
  const layout = {
    flags,
    numbers: new Float64Array(new SharedArrayBuffer(8 * length)),
    partCount: sources.length,
    slots,
  };
  const shared = new SharedState(layout);
  const hasPartitions = clocksOf(plan).map((node) => node.partition !== undefined);
  slots.forEach(({ clock, part }, slot) => {
    if (hasPartitions[clock]) for (const id of sources[part].timelineIds) shared.timelines(slot).placeOf(id);
  });
  return layout;
}

export class SharedState {
  readonly layout: SharedLayout;
  private readonly flags: Int32Array;
  private readonly timelinesOfSlot: Timelines[] = [];

  constructor(layout: SharedLayout) {
    this.layout = layout;
    this.flags = layout.flags;
  }

  cursor(part: number): Float64Array {
    return this.layout.numbers.subarray(part * CURSOR_LENGTH, (part + 1) * CURSOR_LENGTH);
  }

  timelines(slot: number): Timelines {
    const { start, end } = this.layout.slots[slot];
    this.timelinesOfSlot[slot] ??= new Timelines(this.layout.numbers.subarray(start, end));
    return this.timelinesOfSlot[slot];
  }

  resetClaims(round: number): void {
    Atomics.store(this.flags, CLAIMS + (round % MOST_ROUNDS_IN_FLIGHT), 0);
  }

  /** The index of the round's next piece that nobody has taken. */
  claim(round: number): number {
    return Atomics.add(this.flags, CLAIMS + (round % MOST_ROUNDS_IN_FLIGHT), 1);
  }

  inCursorTurn(part: number, ticket: number, update: (cursor: Float64Array) => void): void {
    this.inTurn(TURNS + part, ticket, () => update(this.cursor(part)));
  }

  inSlotTurn(slot: number, ticket: number, keepsTurn: boolean, judge: (timelines: Timelines) => void): void {
    this.inTurn(TURNS + this.layout.partCount + slot, ticket, () => judge(this.timelines(slot)), keepsTurn);
  }

  private inTurn(index: number, ticket: number, work: () => void, keepsTurn = false): void {
    const { flags } = this;
    for (let tries = 0, turn = Atomics.load(flags, index); turn !== (ticket | 0); turn = Atomics.load(flags, index)) {
      // Most waits are shorter than going to sleep and being woken.
      if (++tries < SPINS) continue;
      if (this.isAborted || tries > SPINS + MOST_WAITS) fail("aborted", "another thread of the job has stopped");
      Atomics.wait(flags, index, turn, WAIT_MS);
    }
    work();
    if (keepsTurn) return;
    Atomics.store(flags, index, ticket + 1);
    Atomics.notify(flags, index);
  }

  get isAborted(): boolean {
    return Atomics.load(this.flags, ABORTED) !== 0;
  }

  abort(): void {
    Atomics.store(this.flags, ABORTED, 1);
  }
}
