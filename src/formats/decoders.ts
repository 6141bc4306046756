import type { ColumnSource } from "../plan/nodes.ts";
import { CsvDecoder } from "./csv-decoder.ts";
import type { Decoder } from "./decoder.ts";
import { JsonDecoder } from "./json-decoder.ts";
import type { TextLayout } from "./layout.ts";

export function createDecoder(layout: TextLayout, sources: readonly ColumnSource[]): Decoder {
  return layout.format === "csv" ? new CsvDecoder(layout, sources) : new JsonDecoder(layout, sources);
}
