/**
 * MATCH_RECOGNIZE. Every row starts an attempt, which follows all the ways through the pattern side by side.
 *
 * Invariants:
 * 1. An attempt's threads are in order of preference. When one accepts, those after it are dropped,
 *    so the attempt's match is settled once no thread is left, or its duration has passed.
 * 2. Threads that nothing later could tell apart are kept once, so the work for a row does not grow with the choices made.
 * 3. A key's rows are kept from the first row of its oldest attempt on. A restore runs them again.
 */

import type { Batch } from "../data/batch.ts";
import { js } from "../data/code.ts";
import type { Column } from "../data/column.ts";
import { reasonOf } from "../data/errors.ts";
import type { Value } from "../data/value.ts";
import { refsOf } from "../plan/expr.ts";
import { indexOf } from "../plan/nodes.ts";
import type { Instruction, Match, Stateful } from "../plan/stateful-nodes.ts";
import type { AddRow, WriteResults } from "./aggregate-states.ts";
import { StateLayout, States } from "./aggregate-states.ts";
import { Deadlines } from "./deadlines.ts";
import { KeyedOperator } from "./keyed-operator.ts";
import type { Host, Operator, Pulse } from "./operator.ts";
import { RowCompiler } from "./row-compiler.ts";
import { RowStore } from "./row-store.ts";

/** The rows that a thread has taken, last first. */
interface Trail {
  readonly id: number;
  readonly variable: number;
  readonly before: Trail | undefined;
}

interface Thread {
  readonly at: number;
  readonly trail: Trail | undefined;
  /** Each variable's last row. */
  readonly lasts: readonly number[];
}

interface Attempt {
  readonly first: number;
  readonly endsAt: number;
  threads: Thread[];
  match: Trail | undefined;
}

/** Its id in the store. */
const NO_ROW = 0;

export class MatchOperator extends KeyedOperator<Match, (readonly [startsAttempt: boolean, values: Value[]])[]> {
  private readonly inputs = this.node.input.columns;
  private readonly store = new RowStore(this.inputs.length);
  private readonly rows = this.writer();
  private readonly conditions: readonly (((lasts: readonly number[]) => boolean) | undefined)[];
  private readonly measures: readonly { variable: number; states: States; add: AddRow; write: WriteResults }[];
  /** The variables whose last rows other variables' conditions read. */
  private readonly remembered: readonly number[];
  private readonly partitions: { ids: number[]; attempts: Attempt[] }[] = [];
  private readonly deadlines = new Deadlines();

  constructor(node: Stateful<Match>, next: Operator, host: Host) {
    super(node, node.spec.keys, next, host);
    const { variables, fields, measures, keys } = node.spec;
    this.store.addValues([]);
    this.conditions = variables.map(({ condition }) => {
      const compiler = new RowCompiler([], undefined, host.now);
      for (const { ref, variable, source } of fields)
        compiler.bindRow([ref], compiler.program.ref(this.store.columns), js`lasts[${variable}]`, this.at(source));
      return condition && compiler.predicate(js`lasts`, condition);
    });
    const readByOthers = ({ ref, variable }: Match["fields"][number]) =>
      variables.some(({ condition }, i) => i !== variable && condition && indexOf(refsOf(condition), ref) >= 0);
    this.remembered = [...new Set(fields.filter(readByOthers).map(({ variable }) => variable))];
    this.measures = measures.map(({ variable, call }, i) => {
      const layout = new StateLayout([call]);
      const write = layout.compileResults([this.rows.columns[keys.length + i]]);
      return { variable, states: new States(layout), add: layout.compileAdd(this.inputs), write };
    });
  }

  push({ columns, length }: Batch): void {
    this.store.tidy();
    for (let row = 0; row < length; row++) {
      const key = this.keyOf(columns, row);
      this.take(key, this.store.add(columns, row), true);
      this.settle(key, -Infinity);
    }
  }

  private keyOf(columns: readonly Column[], row: number): number {
    const key = this.keys.idOf(columns, row);
    if (this.keys.wasAdded) this.partitions[key] = { ids: [], attempts: [] };
    return key;
  }

  private take(key: number, id: number, startsAttempt: boolean): void {
    const { ids, attempts } = this.partitions[key];
    const time = this.store.columns[this.at(this.spec.time)].numbers[id];
    ids.push(id);
    if (startsAttempt) {
      const attempt = { first: id, endsAt: time + this.spec.durationMs, threads: [], match: undefined };
      this.follow(attempt, { at: 0, trail: undefined, lasts: this.conditions.map(() => NO_ROW) }, new Set());
      attempts.push(attempt);
    }
    try {
      for (const attempt of attempts) this.step(attempt, id, time);
    } catch (error) {
      this.host.reject({ length: id + 1, columns: this.store.columns, piece: 0 }, id, reasonOf(error), this.inputs);
    }
  }

  private step(attempt: Attempt, id: number, time: number): void {
    const { threads } = attempt;
    const seen = new Set<number | string>();
    attempt.threads = [];
    for (const thread of time <= attempt.endsAt ? threads : []) {
      const { variable } = this.spec.program[thread.at] as Instruction & { kind: "row" };
      const lasts = variable < 0 ? thread.lasts : thread.lasts.with(variable, id);
      if (this.conditions[variable]?.(lasts) === false) continue;
      if (this.follow(attempt, { at: thread.at + 1, trail: { id, variable, before: thread.trail }, lasts }, seen))
        return;
    }
  }

  /** Adds the threads that wait for a row. Returns true if the pattern is complete. */
  private follow(attempt: Attempt, thread: Thread, seen: Set<number | string>): boolean {
    const { at, trail, lasts } = thread;
    const identity = this.remembered.length === 0 ? at : `${at} ${this.remembered.map((variable) => lasts[variable])}`;
    if (seen.has(identity)) return false;
    seen.add(identity);
    const instruction = this.spec.program[at];
    if (instruction.kind === "split")
      return instruction.targets.some((target) => this.follow(attempt, { ...thread, at: target }, seen));
    if (instruction.kind === "row") attempt.threads.push(thread);
    else attempt.match = trail;
    return instruction.kind === "accept" && trail !== undefined;
  }

  /** Gives the matches that are settled, and frees what no attempt needs. */
  private settle(key: number, watermark: number): void {
    const partition = this.partitions[key];
    partition.attempts = partition.attempts.filter(({ threads, endsAt, match }) => {
      const isSettled = threads.length === 0 || endsAt < watermark;
      if (isSettled && match) this.emit(key, match);
      return !isSettled;
    });
    const [oldest] = partition.attempts;
    for (const id of partition.ids.splice(0, oldest ? partition.ids.indexOf(oldest.first) : Infinity))
      this.store.release(id);
    this.deadlines.set(key, oldest ? oldest.endsAt + 1 : Infinity);
    if (oldest === undefined) this.keys.release(key);
  }

  private emit(key: number, match: Trail): void {
    const { rows, store, spec } = this;
    const taken: Trail[] = [];
    for (let trail: Trail | undefined = match; trail; trail = trail.before) taken.push(trail);
    this.keys.writeKeys(key, spec.keys, rows.columns, rows.length);
    const [classifier, time, position] = rows.columns.slice(-3);
    classifier.setObject(
      rows.length,
      taken.reverse().map(({ variable }) => spec.variables[variable]?.name ?? null),
    );
    time.copyCell(rows.length, store.columns[this.at(spec.time)], match.id);
    position.copyCell(rows.length, store.columns[this.at(spec.position)], taken[0].id);
    try {
      for (const { variable, states, add, write } of this.measures) {
        states.reset(0);
        for (const each of taken)
          if (variable < 0 || variable === each.variable) add(states, 0, store.columns, each.id);
        write(states, 0, rows.length);
      }
      rows.endRow();
    } catch (error) {
      this.host.reject(
        { length: match.id + 1, columns: store.columns, piece: 0 },
        match.id,
        reasonOf(error),
        this.inputs,
      );
    }
  }

  advance(watermark: number, pulse: Pulse): void {
    for (const key of this.deadlines.takeDue(watermark)) this.settle(key, watermark);
    this.rows.flush();
    this.next.advance(this.deadlines.settled(watermark, watermark, this.host) - this.spec.durationMs, pulse);
  }

  protected saveKey(key: number) {
    const { ids, attempts } = this.partitions[key];
    const firsts = new Set(attempts.map(({ first }) => first));
    return ids.map((id) => [firsts.has(id), this.store.valuesOf(id)] as const);
  }

  protected loadKey(saved: (readonly [boolean, Value[]])[], columns: readonly Column[], row: number): void {
    const key = this.keyOf(columns, row);
    for (const [startsAttempt, values] of saved) this.take(key, this.store.addValues(values), startsAttempt);
    this.settle(key, -Infinity);
  }

  byteSize(): number {
    return this.keys.byteSize + 4 * this.store.byteSize;
  }
}
