import { heapOf } from "../data/heap.ts";
import { skipValue } from "../data/json-scan.ts";

/** Whether JSON text is an array of records, or has records that span or share lines, rather than one on each line. */
export function isJsonDocument(written: string): boolean {
  const text = written.trimStart();
  const [first, second = ""] = text.split("\n", 2).map((line) => line.trim());
  if (first.startsWith("[")) return !(first.endsWith("]") && second.startsWith("{"));
  if (first === "{") return !second.startsWith("{");
  // A first line that is merely damaged must not change how the rest is read.
  const heap = heapOf(text);
  const end = first.startsWith("{") ? skipValue(heap, 0, true, 0) : -1;
  const lineEnd = Buffer.byteLength(first);
  return end > lineEnd || (end > 0 && /^\s*(,\s*$|,?\s*\{)/.test(heap.text(end, lineEnd)));
}
