/** Names and types as SQL spells them. */

import type { DataType } from "../data/types.ts";

export const quotedName = (name: string): string =>
  /^[a-z_]\w*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`;

export const quotedText = (text: string): string => `'${text.replace(/['\\]/g, "$&$&")}'`;

export function typeSql(type: DataType): string {
  const { kind, bits = 64, signed, precision = 6, zone, shape, element, members, labels, scale } = type;
  if (scale !== undefined) return `decimal(${type.digits}, ${scale})`;
  if (labels) return `enum(${labels.map(([label, number]) => `${quotedText(label)} = ${number}`).join(", ")})`;
  if (members)
    return `tuple(${members.map((each) => `${each.name && `${quotedName(each.name)} `}${typeSql(each.type)}`).join(", ")})`;
  if (element)
    return shape === "array"
      ? `array(${typeSql(element)})`
      : `map(${type.key ? typeSql(type.key) : "string"}, ${typeSql(element)})`;
  if (kind === "int") return `${signed === false ? "u" : ""}int${bits}`;
  if (kind === "float") return `float${bits}`;
  const inZone = zone === undefined ? "" : `'${zone}'`;
  if (kind === "time")
    return precision === 0
      ? `datetime${inZone && `(${inZone})`}`
      : `datetime64(${precision}${inZone && `, ${inZone}`})`;
  return kind === "bool" || kind === "string" || kind === "date" ? kind : (shape ?? "json");
}
