import { type Code, js, type Program } from "../data/code.ts";
import { resized } from "../data/heap.ts";
import type { Accumulator, State } from "../functions/definition.ts";
import { AGGREGATES } from "../functions/registry.ts";
import type { AggregateCall } from "../plan/nodes.ts";

/** Where each aggregate of a query keeps its state within a group's. */
export class StateLayout {
  readonly accumulators: readonly Accumulator[];
  /** The first value of each number. */
  readonly initial: Float64Array;
  readonly objectCount: number;

  constructor(calls: readonly AggregateCall[]) {
    this.accumulators = calls.map(({ aggregate, constants, args }) =>
      AGGREGATES[aggregate].accumulator(
        constants,
        args.map((arg) => arg.type),
      ),
    );
    this.initial = Float64Array.from(this.accumulators.flatMap((accumulator) => accumulator.slots));
    this.objectCount = this.accumulators.filter((accumulator) => accumulator.object).length;
  }

  /** Each aggregate's state, given the code for the group's n-th number and n-th object. */
  statesAt(numberAt: (index: number) => Code, objectAt: (index: number) => Code): State[] {
    let [numbers, objects] = [0, 0];
    return this.accumulators.map(({ slots, object }) => ({
      slots: slots.map(() => numberAt(numbers++)),
      object: object ? objectAt(objects++) : js`undefined`,
    }));
  }

  /** Code that looks up one group of a `States`, and its aggregates' states from then on. */
  open(program: Program, states: Code, group: Code): { code: Code; parts: State[] } {
    const [numbers, objects, at] = [0, 1, 2].map(() => program.variable());
    return {
      code: js`const ${numbers} = ${states}.numbers, ${objects} = ${states}.objects, ${at} = ${group} * ${this.initial.length};`,
      parts: this.statesAt(
        (i) => js`${numbers}[${at} + ${i}]`,
        (i) => js`${objects}[${group} * ${this.objectCount} + ${i}]`,
      ),
    };
  }

  merge(program: Program, targets: readonly State[], sources: readonly State[]): Code {
    return js`${this.accumulators.map((accumulator, i) => accumulator.merge(targets[i], sources[i], program))}`;
  }
}

/** A list is taken to be like its last item. */
function weigh(object: unknown): number {
  if (typeof object === "string") return 24 + object.length;
  if (typeof object !== "object" || object === null) return 8;
  if (ArrayBuffer.isView(object)) return object.byteLength;
  if (Array.isArray(object)) return 32 + object.length * weigh(object.at(-1));
  return (object instanceof Map ? [...object.values()] : Object.values(object)).reduce(
    (total: number, part) => total + weigh(part),
    32,
  );
}

/** The states of many groups, by id. */
export class States {
  numbers = new Float64Array(0);
  readonly objects: unknown[] = [];
  readonly stride: number;
  private objectBytes = 0;
  private weighedAt = 0;
  private readonly layout: StateLayout;

  constructor(layout: StateLayout) {
    this.layout = layout;
    this.stride = layout.initial.length;
  }

  reset(group: number): void {
    const { stride } = this;
    const { initial } = this.layout;
    const at = group * stride;
    if (at + stride > this.numbers.length) this.numbers = resized(this.numbers, Math.ceil(1.5 * group + 16) * stride);
    const { numbers } = this;
    for (let i = 0; i < stride; i++) numbers[at + i] = initial[i];
    this.dropObjects(group);
  }

  /** An estimate. Weighing the objects takes a pass over them, so it is done again only after as many merges. */
  byteSize(mergeCount: number): number {
    if (mergeCount - this.weighedAt > this.objects.length / 4) {
      this.weighedAt = mergeCount;
      this.objectBytes = this.objects.reduce((total: number, object) => total + weigh(object), 0);
    }
    return this.numbers.byteLength + this.objectBytes;
  }

  dropObjects(group: number): void {
    const { objects } = this;
    const { objectCount } = this.layout;
    while (objects.length < group * objectCount) objects.push(undefined);
    for (let i = 0; i < objectCount; i++) objects[group * objectCount + i] = undefined;
  }
}
