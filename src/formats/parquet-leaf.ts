/**
 * Decodes the pages of one leaf column in one row group. The library unpacks each page, and a value in the
 * dictionary becomes a cell once however many rows have it.
 *
 * Invariants:
 * 1. An entry is a row of a flat leaf. Under a list it is an element, or a list that is empty or NULL.
 * 2. `picks` has the slot of each entry from `firstEntry` to `endEntry`, which are the bounds of whole pages.
 */

import type { SchemaTree } from "hyparquet";
import type { ColumnDecoder, DataPage, Levels, PageHeader } from "hyparquet/src/types.js";
import { withRoom } from "../data/heap.ts";
import { type CellWriter, Slots } from "./parquet-cells.ts";
import type { Chunk, ReadBytes } from "./parquet-footer.ts";
import { columnLibrary, DECOMPRESSORS, pageLibrary, plainLibrary, schemaLibrary, zlib } from "./parquet-libraries.ts";

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export class Leaf {
  readonly slots = new Slots();
  picks = new Int32Array(0);
  firstEntry = 0;
  endEntry = 0;
  /** Of each decoded page. */
  levels: { readonly definitionLevels: Levels; readonly repetitionLevels: Levels }[] = [];
  private bytes: Uint8Array = new Uint8Array(0);
  private column!: ColumnDecoder;
  private writer!: CellWriter;
  private dictionary = { first: 0, length: 0 };

  /** Moves on to another chunk, and keeps its memory. */
  open(read: ReadBytes, { start, length, codec }: Chunk, schemaPath: SchemaTree[], writer: CellWriter): void {
    const { element } = schemaPath[schemaPath.length - 1];
    this.bytes = read(start, length);
    this.column = { type: element.type, element, schemaPath, codec, compressors: DECOMPRESSORS } as ColumnDecoder;
    this.writer = writer;
    this.firstEntry = this.endEntry = 0;
  }

  /** Decodes the pages that hold these entries, unless it has them already. */
  load(from: number, to: number): void {
    if (from >= this.firstEntry && to <= this.endEntry) return;
    this.slots.clear();
    this.levels = [];
    this.dictionary = { first: 0, length: 0 };
    this.firstEntry = this.endEntry = 0;
    const reader = { view: viewOf(this.bytes), offset: 0 };
    while (this.endEntry < to && reader.offset < this.bytes.length - 1) {
      const header = columnLibrary().parquetHeader(reader);
      const page = this.bytes.subarray(reader.offset, reader.offset + header.compressed_page_size);
      if (page.length !== header.compressed_page_size) throw new Error("a page runs past the end of its column");
      reader.offset += page.length;
      const count = (header.data_page_header ?? header.data_page_header_v2)?.num_values ?? 0;
      if (count > 0 && this.endEntry + count <= from) this.firstEntry += count;
      else this.decodePage(header, page, count);
      this.endEntry += count;
    }
  }

  private decodePage(header: PageHeader, page: Uint8Array, count: number): void {
    const { column } = this;
    const { data_page_header: first, data_page_header_v2: second, dictionary_page_header: dictionary, crc } = header;
    if (crc !== undefined && zlib().crc32(page) !== crc >>> 0) throw new Error("a page does not match its checksum");
    const { decompressPage, readDataPage, readDataPageV2 } = pageLibrary();
    const unpacked = () => decompressPage(page, header.uncompressed_page_size, column.codec, DECOMPRESSORS);
    if (dictionary) {
      const reader = { view: viewOf(unpacked()), offset: 0 };
      const values = plainLibrary().readPlain(reader, column.type, dictionary.num_values, column.element.type_length);
      this.dictionary = { first: this.slots.add(values, this.writer), length: values.length };
    } else if (first) this.addEntries(readDataPage(unpacked(), first, column), first.encoding, count);
    else if (second) this.addEntries(readDataPageV2(page, header, column), second.encoding, count);
  }

  private addEntries(
    { dataPage, definitionLevels, repetitionLevels }: DataPage,
    encoding: string,
    count: number,
  ): void {
    const at = this.endEntry - this.firstEntry;
    this.picks = withRoom(this.picks, at + count);
    this.levels.push({ definitionLevels, repetitionLevels });
    const picks = this.picks.subarray(at, at + count);
    if (encoding.endsWith("_DICTIONARY")) pickFromDictionary(picks, dataPage as number[], this.dictionary);
    else pickInOrder(picks, this.slots.add(dataPage, this.writer), dataPage.length);
    if (dataPage.length < count)
      spreadAmongNulls(
        picks,
        dataPage.length,
        definitionLevels,
        schemaLibrary().getMaxDefinitionLevel(this.column.schemaPath),
      );
  }
}

function pickFromDictionary(picks: Int32Array, indexes: number[], { first, length }: Leaf["dictionary"]): void {
  const count = Math.min(indexes.length, picks.length);
  for (let i = 0; i < count; i++) {
    if (!(indexes[i] >>> 0 < length)) throw new Error("a value is not in its column's dictionary");
    picks[i] = first + indexes[i];
  }
}

function pickInOrder(picks: Int32Array, first: number, count: number): void {
  for (let i = 0; i < count; i++) picks[i] = first + i;
}

/** A page has values only for the entries that are defined. Going backwards moves each before it is overwritten. */
function spreadAmongNulls(picks: Int32Array, valueCount: number, levels: Levels, definedLevel: number): void {
  let left = valueCount;
  for (let i = picks.length - 1; i >= 0; i--) picks[i] = levels[i] === definedLevel ? picks[--left] : 0;
  if (left !== 0) throw new Error("a page has the wrong number of values");
}
