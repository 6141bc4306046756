/**
 * Decides what is read next, and what the watermarks are.
 *
 * Invariants:
 * 1. A round's watermarks come from reports of earlier rounds, or from parts whose last piece is in this round
 *    or an earlier one. So they never run ahead of a row that is still to be delivered.
 * 2. Without clocks, parts are read one after another, which is arrival order. With them, the slowest goes first.
 * 3. No piece of an input is read until a completed round has left nothing to come of those that it waits for.
 */

import type { Plan } from "../plan/nodes.ts";
import type { Offer, Piece, Source } from "./interfaces.ts";
import type { Report, Round } from "./messages.ts";
import { clocksOf, type SharedState } from "./shared-state.ts";

interface Part {
  readonly index: number;
  readonly source: Source;
  readonly slots: number[];
  isOpen: boolean;
  isEnded: boolean;
  /** Whether any of its pieces has been reported. */
  isHeard: boolean;
  tickets: number;
}

export interface DispatchOptions {
  readonly batchBytes: number;
  readonly laneCount: number;
  readonly isLive: boolean;
  readonly wake: () => void;
}

const PIECES_PER_LANE = 4;
/** The first piece of each of several timelines is small, as it serves only to find which is slowest. */
const PROBE_BYTES = 16_384;

export class Dispatcher {
  private readonly plan: Plan;
  private readonly shared: SharedState;
  private readonly options: DispatchOptions;
  private readonly parts: readonly Part[];
  private unfinished: Part[];
  private readonly slotWatermarks: number[];
  private readonly clockCount: number;
  private pieceCount = 0;
  /** By input, whether all that follows from its rows has been done. */
  absorbed: readonly boolean[] = [];

  constructor(
    plan: Plan,
    sources: readonly Source[],
    shared: SharedState,
    ended: readonly boolean[],
    options: DispatchOptions,
  ) {
    this.plan = plan;
    this.shared = shared;
    this.options = options;
    this.parts = sources.map((source, index) => ({
      index,
      source,
      slots: [],
      isOpen: false,
      isEnded: ended[index] ?? false,
      isHeard: false,
      tickets: 0,
    }));
    this.unfinished = this.parts.filter((part) => !part.isEnded);
    this.slotWatermarks = shared.layout.slots.map(({ part }, slot) => {
      this.parts[part].slots.push(slot);
      return shared.timelines(slot).least();
    });
    this.clockCount = clocksOf(plan).length;
  }

  get endedParts(): boolean[] {
    return this.parts.map((part) => part.isEnded);
  }

  hear({ marks }: Report): void {
    for (const { slot, watermark } of marks) {
      this.slotWatermarks[slot] = Math.max(this.slotWatermarks[slot], watermark);
      this.parts[this.shared.layout.slots[slot].part].isHeard = true;
    }
  }

  /** Moves the timelines of a slot on to this watermark. No round may be in flight. */
  raise(slot: number, watermark: number): void {
    this.shared.timelines(slot).raise(watermark);
    this.slotWatermarks[slot] = Math.max(this.slotWatermarks[slot], this.shared.timelines(slot).least());
  }

  watermarks(): Pick<Round, "endedInputs" | "inputWatermarks" | "clockWatermarks"> {
    const endedInputs = this.plan.inputs.map(() => true);
    const inputWatermarks = this.plan.inputs.map(() => Infinity);
    const clockWatermarks = new Array<number>(this.clockCount).fill(Infinity);
    for (const { source, slots } of this.unfinished) {
      endedInputs[source.input] = false;
      inputWatermarks[source.input] = source.watermark ?? -Infinity;
      for (const slot of slots) {
        const { clock } = this.shared.layout.slots[slot];
        clockWatermarks[clock] = source.holdsTime
          ? -Infinity
          : Math.min(clockWatermarks[clock], this.slotWatermarks[slot]);
      }
    }
    return { endedInputs, inputWatermarks, clockWatermarks };
  }

  /** The pieces of the next round, which may be none. */
  take(): { pieces: Piece[]; offers: Offer[] } {
    const { batchBytes, laneCount, isLive, wake } = this.options;
    const pieces: Piece[] = [];
    const offers: Offer[] = [];
    let room = PIECES_PER_LANE * laneCount * batchBytes;
    if (this.clockCount > 0) this.unfinished.sort((a, b) => this.urgency(a) - this.urgency(b) || a.tickets - b.tickets);
    else if (isLive) this.unfinished.sort((a, b) => a.tickets - b.tickets);
    for (const part of this.unfinished) {
      if (!this.plan.inputs[part.source.input].waitsFor.every((input) => this.absorbed[input])) continue;
      if (!part.isOpen) part.source.open(this.shared.cursor(part.index), wake);
      part.isOpen = true;
      const isProbe = part.slots.length > 0 && part.tickets === 0 && this.unfinished.length > 1;
      while (room > 0 && !part.isEnded && !(isProbe && part.tickets > 0)) {
        const offer = part.source.next(isProbe ? Math.min(PROBE_BYTES, batchBytes) : batchBytes);
        if (offer === undefined) break;
        pieces.push({ part: part.index, ticket: part.tickets++, number: ++this.pieceCount, payload: offer.payload });
        offers.push(offer);
        room -= Math.max(offer.bytes, batchBytes / 16);
        part.isEnded = offer.isLast;
      }
      const mayMoveOn = part.isEnded || isLive || (isProbe && part.tickets > 0);
      if (room <= 0 || !mayMoveOn) break;
    }
    if (offers.some((offer) => offer.isLast)) this.unfinished = this.unfinished.filter((part) => !part.isEnded);
    return { pieces, offers };
  }

  /** Lower is sooner. A part whose probe is still out waits until more is known of it. */
  private urgency({ slots, tickets, isHeard }: Part): number {
    const watermark = tickets > 0 && !isHeard ? Infinity : Math.min(...slots.map((slot) => this.slotWatermarks[slot]));
    return Math.max(-Number.MAX_SAFE_INTEGER, Math.min(watermark, Number.MAX_SAFE_INTEGER));
  }
}
