/**
 * A final aggregate that keeps its closed windows, and corrects their results.
 *
 * Invariants:
 * 1. It goes by its own watermark, and not by the rows' verdicts. So where corrections fall depends on batches,
 *    but what they add up to after a step does not.
 * 2. Every due window is out by the end of a round, so a window is either closed or open.
 */

import type { Batch } from "../data/batch.ts";
import { STRIP_ROWS } from "../data/strips.ts";
import type { WindowGrid } from "../data/windows.ts";
import type { Correction, FinalAggregate } from "../plan/nodes.ts";
import type { AddRow, States } from "./aggregate-states.ts";
import { ClosedGrid } from "./closed-grid.ts";
import { ClosedWindows } from "./closed-windows.ts";
import { FinalAggregateOperator } from "./final-aggregate.ts";
import type { GroupTable } from "./group-table.ts";
import type { Host, Operator, Pulse } from "./operator.ts";

export class CorrectingAggregateOperator extends FinalAggregateOperator {
  private readonly closed: ClosedGrid;
  private readonly mergeRow: AddRow;
  private readonly emitted = new Set<number>();
  protected override readonly rowsPerRound = Infinity;

  constructor(node: FinalAggregate, correction: Correction, next: Operator, host: Host) {
    super(node, next, host);
    const { layout } = this.slices;
    this.closed = new ClosedGrid(new ClosedWindows(correction, layout, this.results, host), this.grid as WindowGrid);
    this.mergeRow = layout.compileMergeRow(node.keys.length + 2);
  }

  private get firstOpen(): number {
    const { passedWatermark: watermark } = this;
    return Number.isFinite(watermark) ? (this.grid as WindowGrid).first(watermark) : watermark;
  }

  override push(batch: Batch): void {
    const { firstOpen, closed } = this;
    const [firsts, lasts] = batch.columns.slice(this.node.keys.length).map(({ numbers }) => numbers);
    this.mergeCount += batch.length;
    for (let from = 0, row = 0; from < batch.length; from = row) {
      const end = Math.min(batch.length, from + STRIP_ROWS);
      while (row < end && firsts[row] >= firstOpen && !closed.takesEarly(firsts[row], lasts[row])) row++;
      this.mergeRows(batch, from, row, 0);
      if (row < end) this.amend(batch, row++, firstOpen);
    }
  }

  /** Adds a slice to each of its closed windows, and keeps it for each run of open ones. */
  private amend(batch: Batch, row: number, firstOpen: number): void {
    const { columns } = batch;
    const { closed } = this;
    const { windows } = closed;
    const keyCount = this.node.keys.length;
    const [firsts, lasts] = [columns[keyCount].numbers, columns[keyCount + 1].numbers];
    windows.groups.key.length = 0;
    for (let i = 0; i < keyCount; i++) windows.groups.key.addCell(columns[i], row);
    const [group, last] = [windows.group(), lasts[row]];
    const isClosed = (window: number) => window < firstOpen || closed.takesEarly(window, window);
    for (let window = firsts[row]; window <= last; window++) {
      if (isClosed(window)) {
        const id = closed.amend(group, window);
        if (id >= 0) this.mergeRow(windows.states, id, columns, row);
        continue;
      }
      firsts[row] = window;
      while (window < last && !isClosed(window + 1)) window++;
      lasts[row] = window;
      this.mergeRows(batch, row, row + 1, 0);
    }
  }

  protected override give(table: GroupTable, key: number, states: States, state: number): void {
    const { windows } = this.closed;
    if (table === this.slices.table) this.slices.copyKeys(key, windows.groups.key);
    this.closed.close(
      table === this.slices.table ? windows.group() : windows.groupOf(table, key),
      this.window,
      states,
      state,
    );
    this.emitted.add(this.window);
  }

  protected override emitDue(watermark: number, pulse: Pulse): number {
    super.emitDue(watermark, pulse);
    this.emitted.clear();
    if (pulse === "flush") {
      const { window } = this;
      super.emitDue(Infinity, pulse);
      this.closed.noteFlushed(this.emitted);
      this.window = window;
    }
    this.closed.windows.giveAmended();
    if (pulse === "checkpoint") this.closed.store(Math.max(watermark, this.passedWatermark));
    return watermark;
  }
}
