/**
 * `any` is a field of schemaless data, whose type may change from row to row. `number` is an integer
 * or a float, decided for each value. `nested` is a record or an array. Every type admits NULL.
 */
export type Kind = "any" | "null" | "bool" | "int" | "float" | "number" | "string" | "time" | "date" | "nested";

export interface DataType {
  readonly kind: Kind;
  /** Width of an integer or a float; 64 if absent. */
  readonly bits?: number;
  /** Whether an integer is signed. If absent, it may be any value of either 64-bit range. */
  readonly signed?: boolean;
  /** Fraction digits of a time, from 0 to 6. */
  readonly precision?: number;
  /** IANA zone of a time, for its text and calendar arithmetic. */
  readonly zone?: string;
  /** A decimal is a float with at most `digits` digits, of which `scale` follow the point. */
  readonly digits?: number;
  readonly scale?: number;
  /** An enum is a string that is one of these, each with its number. */
  readonly labels?: readonly (readonly [string, number])[];
  readonly shape?: "record" | "array";
  /** Of an array's elements or a map's values. */
  readonly element?: DataType;
  /** Of a map's keys, if they are integers. They are held as text. */
  readonly key?: DataType;
  /** Of a tuple. */
  readonly members?: readonly { readonly name: string; readonly type: DataType }[];
  /** The input field that an `any` value was read from, which tells how its times are spelt. */
  readonly origin?: { readonly input: string; readonly field: string };
}

export const ANY: DataType = { kind: "any" };
export const NULL: DataType = { kind: "null" };
export const BOOL: DataType = { kind: "bool" };
export const INT: DataType = { kind: "int" };
export const FLOAT: DataType = { kind: "float" };
export const NUMBER: DataType = { kind: "number" };
export const STRING: DataType = { kind: "string" };
export const TIME: DataType = { kind: "time" };
export const EVENT_TIME: DataType = { kind: "time", precision: 3 };
export const DATE: DataType = { kind: "date" };
export const NESTED: DataType = { kind: "nested" };

export const isNumeric = ({ kind }: DataType): boolean => kind === "int" || kind === "float" || kind === "number";
export const isTemporal = ({ kind }: DataType): boolean => kind === "time" || kind === "date";

/** The narrowest type that holds values of all these types. */
export function commonType(types: readonly DataType[]): DataType {
  const known = types.filter((type) => type.kind !== "null");
  const [first] = known;
  if (first === undefined) return NULL;
  if (known.every((type) => type === first)) return first;
  if (known.every((type) => type.kind === first.kind)) return { kind: first.kind, zone: first.zone };
  if (known.every(isNumeric)) return NUMBER;
  return known.every(isTemporal) ? TIME : ANY;
}

export function typeName(type: DataType): string {
  switch (type.kind) {
    case "int":
      return `${type.signed === false ? "u" : ""}int${type.bits ?? 64}`;
    case "float":
      return `float${type.bits ?? 64}`;
    case "time":
      return "datetime";
    case "nested":
      return type.shape ?? "record or array";
    default:
      return type.kind;
  }
}
