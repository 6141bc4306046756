/** The forms that a value takes in generated code. */

import { cellValue } from "../data/cells.ts";
import { type Code, joined, js, type Program } from "../data/code.ts";
import { BOOL_TAG, DATE_TAG, FLOAT_TAG, INT_TAG, NULL_TAG, TEXT_TAG, TIME_TAG } from "../data/tags.ts";
import { type DataType, isTemporal } from "../data/types.ts";
import type { Operand } from "../functions/definition.ts";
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

/** `tags` and `numbers` may name arrays that the loop holds already. */
export function cellOperand(
  program: Program,
  type: DataType,
  column: Code,
  row: Code,
  tags = js`${column}.tags`,
  numbers = js`${column}.numbers`,
): Operand {
  const tag = js`${tags}[${row}]`;
  const plain = js`${numbers}[${row}]`;
  const isPlain = isAlwaysPlain(type) ? TRUE : isNeverPlain(type) ? FALSE : js`(${tag} - ${INT_TAG} >>> 0 < 2)`;
  let value = js`(${isPlain} ? ${plain} : ${program.call(cellValue, column, row)})`;
  if (type.kind === "bool") value = js`(${plain} !== 0)`;
  else if (type.kind === "string") value = js`${column}.text(${row})`;
  return {
    ...valueOperand(type, js`(${tag} === ${NULL_TAG})`, value, js`(${tag} === ${FLOAT_TAG})`),
    isPlain,
    plain,
    cell: { column, row, tag },
  };
}

/** Writes an operand into a column that owns its heap. */
export function store(operand: Operand, column: Code, row: Code): Code {
  const { type, isNull, value, isFloat, cell } = operand;
  if (cell !== undefined) return js`${column}.copyCell(${row}, ${cell.column}, ${cell.row});`;
  const scalar = (tag: number, number = value) => js`setScalar(${row}, ${tag}, ${number})`;
  const setters: Record<DataType["kind"], Code> = {
    bool: scalar(BOOL_TAG, js`${value} ? 1 : 0`),
    float: scalar(FLOAT_TAG),
    time: scalar(TIME_TAG),
    date: scalar(DATE_TAG),
    int: js`setNumber(${row}, ${value}, false)`,
    number: js`setNumber(${row}, ${value}, ${isFloat})`,
    string: js`setText(${row}, ${value}, ${TEXT_TAG})`,
    nested: js`setValue(${row}, ${value})`,
    null: js`setValue(${row}, null)`,
    any: js`setValue(${row}, ${value})`,
  };
  const floatFirst = type.kind === "any" ? js`if (${isFloat}) ${column}.${scalar(FLOAT_TAG)}; else` : js``;
  return js`if (${isNull}) ${column}.tags[${row}] = ${NULL_TAG}; else ${floatFirst} ${column}.${setters[type.kind]};`;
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
  computed(type: DataType, isNull: Code, compute: (result: Result) => Code, tracksFloat?: boolean): Operand;
}
