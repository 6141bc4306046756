/** The forms that a value takes in generated code. */

import { cellValue } from "../data/cells.ts";
import { type Code, joined, js, type Program } from "../data/code.ts";
import { BOOL_TAG, DATE_TAG, FLOAT_TAG, INT_TAG, NULL_TAG, TIME_TAG } from "../data/tags.ts";
import { type DataType, isTemporal } from "../data/types.ts";
import type { Cell, Operand } from "../functions/definition.ts";
import type { Expr } from "../plan/expr.ts";

export const TRUE = js`true`;
export const FALSE = js`false`;

const isAlwaysPlain = (type: DataType): boolean => type.kind === "float" || isTemporal(type);
const isNeverPlain = ({ kind }: DataType): boolean =>
  kind === "string" || kind === "bool" || kind === "nested" || kind === "null";

/** `isFloat` matters only for the types that leave it open, and defaults to what the value looks like. */
export function valueOperand(type: DataType, isNull: Code, value: Code, isFloat?: Code): Operand {
  const isOpen = type.kind === "number" || type.kind === "any";
  return {
    type,
    isNull,
    value,
    isFloat: isOpen
      ? (isFloat ?? js`(typeof ${value} === "number" && !Number.isSafeInteger(${value}))`)
      : js`${isAlwaysPlain(type)}`,
    isPlain: isAlwaysPlain(type) ? TRUE : isNeverPlain(type) ? FALSE : js`(typeof ${value} === "number")`,
    plain: value,
    cell: undefined,
  };
}

type Arrays = Record<"tags" | "numbers" | "spans" | "view", Code>;

/** `held` names arrays of the column that the loop has at hand. */
export function cellIn(column: Code, row: Code, held: Partial<Arrays> = {}): Cell {
  const {
    tags = js`${column}.tags`,
    numbers = js`${column}.numbers`,
    spans = js`${column}.spans`,
    view = js`${column}.heap.view`,
  } = held;
  return {
    column,
    row,
    view,
    tag: js`${tags}[${row}]`,
    number: js`${numbers}[${row}]`,
    start: js`${spans}[${row} << 1]`,
    end: js`${spans}[${row} << 1 | 1]`,
  };
}

export function cellOperand(program: Program, type: DataType, cell: Cell): Operand {
  const { column, row, tag, number: plain } = cell;
  const isPlain = isAlwaysPlain(type) ? TRUE : isNeverPlain(type) ? FALSE : js`(${tag} - ${INT_TAG} >>> 0 < 2)`;
  let value = js`(${isPlain} ? ${plain} : ${program.call(cellValue, column, row)})`;
  if (type.kind === "bool") value = js`(${plain} !== 0)`;
  else if (type.kind === "string") value = js`${column}.text(${row})`;
  return {
    ...valueOperand(type, js`(${tag} === ${NULL_TAG})`, value, js`(${tag} === ${FLOAT_TAG})`),
    isPlain,
    plain,
    cell,
  };
}

/** Writes an operand into a column that owns its heap. */
export function store(
  { type, isNull, value, isFloat, isPlain, cell }: Operand,
  { column, row, tag, number }: Cell,
): Code {
  if (cell !== undefined) return js`${column}.copyCell(${row}, ${cell.column}, ${cell.row});`;
  const scalar = (ownTag: Code | number, own = value) => js`{ ${tag} = ${ownTag}; ${number} = ${own}; }`;
  const general = js`${column}.setValue(${row}, ${value});`;
  const writes: Partial<Record<DataType["kind"], Code>> = {
    bool: scalar(BOOL_TAG, js`${value} ? 1 : 0`),
    time: scalar(TIME_TAG),
    date: scalar(DATE_TAG),
    string: js`${column}.setText(${row}, ${value});`,
  };
  const write =
    writes[type.kind] ?? js`if (${isPlain}) ${scalar(js`${isFloat} ? ${FLOAT_TAG} : ${INT_TAG}`)} else ${general}`;
  return js`if (${isNull}) ${tag} = ${NULL_TAG}; else ${write}`;
}

export const anyNull = (operands: readonly Operand[]): Code =>
  joined(
    operands.map((operand) => operand.isNull),
    js` || `,
    FALSE,
  );

/** The variables that hold a computed value. */
export interface Result {
  readonly isNull: Code;
  readonly value: Code;
  readonly isFloat: Code;
}

/** What the code for one kind of expression needs of the compiler that calls it. */
export interface Compiler {
  readonly program: Program;
  emit(code: Code): void;
  compile(expr: Expr): Operand;
  inCell(operand: Operand): Cell;
  computed(type: DataType, isNull: Code, compute: (result: Result) => Code, tracksFloat?: boolean): Operand;
}
