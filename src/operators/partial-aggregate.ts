import type { Batch } from "../data/batch.ts";
import { type Code, js } from "../data/code.ts";
import { isoTime } from "../data/iso-time.ts";
import { isTumbling, type WindowGrid, windowGrid } from "../data/windows.ts";
import type { AggregateWindow, PartialAggregate } from "../plan/nodes.ts";
import { anyNull } from "./operands.ts";
import type { Host, Operator } from "./operator.ts";
import type { RowCompiler } from "./row-compiler.ts";
import { compileRowLoop, type RowLoop } from "./row-loop.ts";
import { Slices } from "./slices.ts";

/** Beyond this the table outgrows the processor's cache, and the groups are better merged where they belong. */
const MOST_ENTRIES = 100_000;

export class PartialAggregateOperator implements Operator {
  private readonly node: PartialAggregate;
  private readonly next: Operator;
  private readonly host: Host;
  private readonly grid: WindowGrid | undefined;
  private readonly slices: Slices;
  private readonly loop: RowLoop;
  /** The first window that any entry counts in. */
  earliest = Infinity;

  constructor(node: PartialAggregate, next: Operator, host: Host) {
    this.node = node;
    this.next = next;
    this.host = host;
    this.grid = node.window && windowGrid(node.window.spec);
    this.slices = new Slices(node);
    this.loop = compileRowLoop(node.input.columns, node.steps, host, (compiler) => this.compileUpdate(compiler));
  }

  private compileUpdate(compiler: RowCompiler): void {
    const { program } = compiler;
    const { keys, calls, window } = this.node;
    const { table, layout, states } = this.slices;
    const args = calls.map((call) => call.args.map((arg) => compiler.compile(arg)));
    const cells = keys.map((key) => compiler.inCell(compiler.compile(key)));
    const key = program.ref(table.key);
    const group = layout.open(program, program.ref(states), js`group`);
    compiler.emit(js`
      ${window ? this.compileWindows(compiler, window) : js`const first = 0, last = 0;`}
      ${key}.length = 0;
      ${cells.map(({ column, row }) => js`${key}.addCell(${column}, ${row});`)}
      const group = ${program.ref(this.slices)}.entry(first, last);
      if (${program.ref(table)}.wasAdded && first < ${program.ref(this)}.earliest) ${program.ref(this)}.earliest = first;
      ${group.code}
      ${layout.accumulators.map((accumulator, i) => js`if (!(${anyNull(args[i])})) { ${accumulator.add(group.parts[i], args[i], program)} }`)}`);
  }

  /** Sets `first` and `last` to the row's windows that were still open when it came. */
  private compileWindows(compiler: RowCompiler, { spec, time, watermark, rowStart }: AggregateWindow): Code {
    const { program } = compiler;
    const grid = program.ref(this.grid);
    const rowTime = compiler.compile(time).value;
    const isRepeated = this.node.steps.some((step) => step.kind === "windows" && step.start.id === rowStart?.id);
    const place = isRepeated && rowStart ? compiler.compile(rowStart).value : rowTime;
    const range = js`const last = ${grid}.last(${place}); let first = ${isRepeated || isTumbling(spec) ? js`last` : js`${grid}.first(${rowTime})`};`;
    if (watermark === undefined) return range;
    const mark = compiler.compile(watermark).value;
    return js`${range}
      if (${grid}.closesAt(first) <= ${mark}) {
        first = ${program.ref(this)}.reportLate(batch, row, ${rowTime}, ${mark}, first, last);
        if (first > last) continue;
      }`;
  }

  /** Returns the first window that is still open. */
  reportLate(batch: Batch, row: number, time: number, watermark: number, first: number, last: number): number {
    const grid = this.grid as WindowGrid;
    const open = Math.max(first + 1, grid.first(watermark));
    const reason =
      open > last
        ? `its ${first < last ? "last " : ""}window, which ends at ${isoTime(grid.end(last))}, had closed`
        : `${open - first} of its ${last - first + 1} windows had closed; it counts in the others`;
    this.host.late(batch, row, { reason, time, watermark }, this.node.input.columns);
    return open;
  }

  push(batch: Batch): void {
    this.loop(batch);
    if (this.slices.table.liveCount > MOST_ENTRIES) this.flush();
  }

  advance(watermark: number, isCheckpoint: boolean): void {
    const { grid, earliest, slices } = this;
    if (watermark === Infinity && grid === undefined && this.node.keys.length === 0) {
      // A total over no rows is still one row.
      slices.table.key.length = 0;
      slices.entry(0, 0);
    }
    const isDue = grid !== undefined && earliest < Infinity && grid.closesAt(earliest) <= watermark;
    if (isDue || isCheckpoint || watermark === Infinity) this.flush();
    this.next.advance(watermark, isCheckpoint);
  }

  private flush(): void {
    this.slices.copyOut((batch) => this.next.push(batch));
    this.slices.clear();
    this.earliest = Infinity;
  }
}
