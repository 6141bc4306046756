import Papa from "papaparse";
import type { HostValue } from "../../src/data/host-values.ts";
import { fromWire } from "../../src/database/wire.ts";
import { jsonOf } from "../format.ts";
import type { Run } from "./run.ts";

const isNested = (value: HostValue) => typeof value === "object" && value !== null && !(value instanceof Date);

const WRITERS = {
  // Text is quoted, and gets a ' where a spreadsheet would run it.
  csv: (names: string[], rows: HostValue[][]) =>
    Papa.unparse([names, ...rows.map((row) => row.map((value) => (isNested(value) ? jsonOf(value) : value)))], {
      quotes: (value) => typeof value === "string",
      escapeFormulae: /^[=+\-@\t\r]/,
    }),
  ndjson: (names: string[], rows: HostValue[][]) =>
    rows.map((row) => `${jsonOf(Object.fromEntries(row.map((value, i) => [names[i], value])))}\n`).join(""),
};

/** Saves the rows that the page has. */
export function download({ kept: { columns, rows } }: Run, format: keyof typeof WRITERS): void {
  const text = WRITERS[format](
    columns.map(({ name }) => name),
    rows.map(({ values }) => values.map(fromWire)),
  );
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement("a"), { href, download: `results.${format}` }).click();
  URL.revokeObjectURL(href);
}
