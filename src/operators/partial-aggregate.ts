import type { Batch } from "../data/batch.ts";
import { type Code, js } from "../data/code.ts";
import { type WindowGrid, windowGrid } from "../data/windows.ts";
import type { AggregateWindow, PartialAggregate } from "../plan/nodes.ts";
import { StateLayout } from "./aggregate-states.ts";
import { judgeLateRow } from "./late-windows.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import { PartialRows } from "./partial-rows.ts";
import { PartialTable } from "./partial-table.ts";
import type { RowCompiler } from "./row-compiler.ts";
import { compileRowLoop, type RowLoop } from "./row-loop.ts";
import type { ShardLoad } from "./shard-load.ts";

const [FROM, UNTIL, FIRST, LAST, CLOSES_AT] = [0, 1, 2, 3, 4];

export class PartialAggregateOperator implements Operator {
  private readonly node: PartialAggregate;
  private readonly next: Operator;
  private readonly host: Host;
  private readonly grid: WindowGrid | undefined;
  private readonly layout: StateLayout;
  readonly table: PartialTable;
  /** The slice of the last row: the times that it spans, its windows, and when the first of them closes. */
  private readonly slice = new Float64Array(5);
  private readonly loop: RowLoop;

  constructor(node: PartialAggregate, next: Operator, host: Host, load: ShardLoad | undefined) {
    this.node = node;
    this.next = next;
    this.host = host;
    this.grid = node.window && windowGrid(node.window.spec);
    this.layout = new StateLayout(node.calls);
    this.table = new PartialTable(
      node.keys.length,
      this.layout,
      new PartialRows(node.keys.length, this.layout, (batch) => next.push(batch)),
      load,
    );
    this.loop = compileRowLoop(node.input.columns, node.steps, host, (compiler) => this.compileUpdate(compiler));
  }

  private compileUpdate(compiler: RowCompiler): void {
    const { program } = compiler;
    const { keys, window } = this.node;
    const cells = keys.map((key) => compiler.inCell(compiler.compile(key)));
    const { code, states } = this.table.compileLookup(program, cells);
    compiler.emit(js`
      ${window ? this.compileWindows(compiler, window) : js`const first = 0, last = 0;`}
      ${code}
      ${this.layout.add(compiler, states)}`);
  }

  /** Sets `first` and `last` to the row's windows that were still open when it came. */
  private compileWindows(compiler: RowCompiler, window: AggregateWindow): Code {
    const { time, watermark, rowStart } = window;
    const { program } = compiler;
    const rowTime = compiler.compile(time).value;
    const isRepeated =
      window.isRepeated === true ||
      this.node.steps.some((step) => step.kind === "windows" && step.start.id === rowStart?.id);
    const place = isRepeated && rowStart ? compiler.compile(rowStart).value : rowTime;
    const slice = program.ref(this.slice);
    const range = js`
      if (!(${place} >= ${slice}[${FROM}] && ${place} < ${slice}[${UNTIL}])) ${program.ref(this)}.moveTo(${place}, ${isRepeated});
      const last = ${slice}[${LAST}];
      let first = ${slice}[${FIRST}];`;
    if (watermark === undefined) return range;
    const mark = compiler.compile(watermark).value;
    return js`${range}
      if (${slice}[${CLOSES_AT}] <= ${mark}) {
        first = +${program.ref(this)}.reportLate(batch, row, ${rowTime}, ${mark}, first, last);
        if (first > last) continue;
      }`;
  }

  /** With `isAlone`, the time is the start of the one window that the row counts in. */
  moveTo(time: number, isAlone: boolean): void {
    const { slice } = this;
    const grid = this.grid as WindowGrid;
    const last = grid.last(time);
    const first = isAlone ? last : grid.first(time);
    slice[FIRST] = first;
    slice[LAST] = last;
    slice[CLOSES_AT] = grid.closesAt(first);
    slice[FROM] = Math.max(grid.opensAt(last), grid.closesAt(first - 1));
    slice[UNTIL] = Math.min(grid.opensAt(last + 1), slice[CLOSES_AT]);
  }

  /** Returns the first window that the row counts in. */
  reportLate(batch: Batch, row: number, time: number, watermark: number, first: number, last: number): number {
    const { host, node } = this;
    return judgeLateRow(this.grid as WindowGrid, node.correction, host, { watermark, first, last }, (reason) =>
      host.late(batch, row, { reason, time, watermark }, node.input.columns),
    );
  }

  push(batch: Batch): void {
    this.loop(batch);
  }

  advance(watermark: number, pulse: Pulse): void {
    const { grid, table } = this;
    const isAwaited = pulse === "flush" || (this.node.correction && this.host.archive?.terms.amendsAtOnce);
    if (isAwaited || pulse === "checkpoint" || (pulse !== "none" && this.node.emission) || watermark === Infinity)
      table.flush(Infinity);
    else if (grid !== undefined && table.earliest < Infinity && grid.closesAt(table.earliest) <= watermark) {
      table.flush(Math.max(table.earliest + 1, grid.first(watermark)));
    }
    // A total over no rows is still one row.
    if (watermark === Infinity && grid === undefined && this.node.keys.length === 0) table.handOverEmptyGroup();
    this.next.advance(watermark, pulse);
  }
}
