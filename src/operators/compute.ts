import { type Batch, batchRowsFor } from "../data/batch.ts";
import { js } from "../data/code.ts";
import { Column } from "../data/column.ts";
import { type Compute, indexOf, mayRepeat } from "../plan/nodes.ts";
import { cellIn, store } from "./operands.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import { compileRowLoop, type RowLoop } from "./row-loop.ts";
import { RowSelection } from "./row-selection.ts";

export class ComputeOperator implements Operator {
  private readonly next: Operator;
  private readonly selection = new RowSelection();
  private readonly outputs: readonly (number | Column)[];
  private readonly computed: readonly Column[];
  /** Whether a row may come out more than once. */
  private readonly repeats: boolean;
  private readonly loop: RowLoop | undefined;

  constructor({ input, steps, columns }: Compute, next: Operator, host: Host) {
    this.next = next;
    this.outputs = columns.map((ref) => (indexOf(input.columns, ref) < 0 ? new Column() : indexOf(input.columns, ref)));
    this.computed = this.outputs.filter((output) => output instanceof Column);
    this.repeats = steps.some(mayRepeat);
    if (steps.length === 0) return;
    this.loop = compileRowLoop(input.columns, steps, host, (compiler) => {
      const { program } = compiler;
      this.outputs.forEach((output, i) => {
        if (typeof output === "number") return;
        const arrays = { tags: compiler.held(() => output.tags), numbers: compiler.held(() => output.numbers) };
        compiler.emit(store(compiler.compile(columns[i]), cellIn(program.ref(output), js`count`, arrays)));
      });
      compiler.emit(js`${compiler.held(() => this.selection.rows)}[count++] = row;`);
      if (this.repeats)
        compiler.emit(
          js`if (count === ${batchRowsFor(columns.length)}) { ${program.ref(this)}.makeRoom(batch, count); count = 0; }`,
        );
    });
  }

  push(batch: Batch): void {
    const capacity = this.repeats ? batchRowsFor(this.outputs.length) : batch.length;
    this.selection.reserve(capacity);
    for (const column of this.computed) column.reset(capacity);
    this.pass(batch, this.loop ? this.loop(batch) : batch.length);
  }

  /** What it passes on stays valid until more rows are computed. */
  private pass(batch: Batch, count: number, hasMore = false): void {
    this.next.push(this.selection.apply(batch, count, this.outputs, this.repeats, hasMore));
  }

  makeRoom(batch: Batch, count: number): void {
    this.pass(batch, count, true);
    for (const column of this.computed) column.reset(0);
  }

  advance(watermark: number, pulse: Pulse): void {
    this.next.advance(watermark, pulse);
  }
}
