/** What the values of an input show about how each field is spelt. */

import {
  DATE_ORDERS,
  type DateOrder,
  type EpochUnit,
  isAmbiguous,
  readSpelling,
  wallOfDigits,
} from "../data/time-spelling.ts";
import type { Numeric } from "../data/value.ts";
import type { FieldProfile } from "../plan/catalog.ts";
import type { Settings } from "../plan/settings.ts";
import type { CsvColumn, DecimalMark } from "./layout.ts";
import { boolWord, isCode, isNullWord, spelledNumber } from "./number-spelling.ts";

/** An example of a value that can be read in only one way, for each way, and of one that can be read in both. */
type Readings<Way extends string> = Partial<Record<Way | "both", string>>;

function provenWay<Way extends string>(readings: readonly Readings<Way>[], ways: readonly Way[]): Way | undefined {
  const proven = ways.filter((way) => readings.some((each) => each[way] !== undefined));
  return proven.length === 1 ? proven[0] : undefined;
}

const FIRST_EXCEL_DAY = 32_874;
/** As seconds, March 1973. */
const LEAST_PLAUSIBLE_EPOCH = 1e8;
const LAST_EXCEL_DAY = 54_789;

export class FieldEvidence {
  readonly counts = { numbers: 0, times: 0, clocks: 0, bools: 0, texts: 0, codes: 0 };
  readonly dates: Readings<DateOrder> = {};
  /** By the delimiter of the file, as files from different programs may share an input. */
  readonly decimals = new Map<string, Readings<DecimalMark>>();
  /** The keys of the records seen in a JSON field. */
  readonly keys = new Set<string>();
  least = Infinity;
  greatest = -Infinity;
  /** Whether every number reads as YYYYMMDD or YYYYMMDDhhmmss. */
  spellsDates = true;
  private hasNullWord = false;

  addNumber(value: Numeric): void {
    const number = Number(value);
    this.counts.numbers++;
    this.least = Math.min(this.least, number);
    this.greatest = Math.max(this.greatest, number);
    this.spellsDates &&= /^(19|20)/.test(String(number)) && !Number.isNaN(wallOfDigits(number));
  }

  /** `delimiter` is that of the CSV file that the text is a cell of. */
  addText(written: string, delimiter?: string): void {
    const { counts, dates } = this;
    const text = written.trim();
    if (isNullWord(text)) {
      this.hasNullWord ||= text !== "";
      return;
    }
    if (/^[-+−.,(]?\p{Nd}[^:/]*$/u.test(text) && this.addIfNumber(text, delimiter ?? "")) return;
    const spelling = /\d\d/.test(text) ? readSpelling(text) : undefined;
    if (spelling !== undefined) {
      counts.times++;
      if (spelling.hasClock) counts.clocks++;
      if (isAmbiguous(spelling)) dates.both ??= text;
      else if (Number.isNaN(spelling.monthFirst)) dates.dmy ??= text;
      else if (Number.isNaN(spelling.dayFirst)) dates.mdy ??= text;
    } else if (isCode(text) || /^\d+(\.\d+){2,}$/.test(text)) counts.codes++;
    else if (boolWord(text) === undefined) counts.texts++;
    else counts.bools++;
  }

  private addIfNumber(text: string, delimiter: string): boolean {
    const withPoint = spelledNumber(text, ".")?.value;
    const withComma = /[.,]/.test(text) ? spelledNumber(text, ",")?.value : withPoint;
    const value = withPoint ?? withComma;
    if (value === undefined) return false;
    // Groups of digits between spaces may as well be a phone number, so they prove nothing.
    if (!/^[\d\s]+\s\d+$/.test(text)) this.addNumber(value);
    if (withPoint !== withComma) {
      const readings = this.decimals.get(delimiter) ?? {};
      readings[withComma === undefined ? "." : withPoint === undefined ? "," : "both"] ??= text;
      this.decimals.set(delimiter, readings);
    }
    return true;
  }

  get kind(): CsvColumn["kind"] {
    const { numbers, times, clocks, bools, texts, codes } = this.counts;
    const total = numbers + times + bools + texts + codes;
    if (total === 0) return this.hasNullWord ? "number" : "empty";
    if (times >= 0.75 * total) return clocks > 0 ? "time" : "date";
    if (bools > total / 2) return "bool";
    return codes === 0 && numbers >= total / 2 ? "number" : "text";
  }
}

/** The evidence of all an input's fields. One field may settle what another leaves open. */
export class InputEvidence {
  private readonly fields = new Map<string, FieldEvidence>();
  /** What all the fields together prove, by topic, until there is more evidence. */
  private readonly verdicts = new Map<string, string | undefined>();
  private readonly name: string;
  private readonly settings: Settings;

  constructor(name: string, settings: Settings) {
    this.name = name;
    this.settings = settings;
  }

  /** The field's evidence, to be added to. */
  observe(field: string): FieldEvidence {
    this.verdicts.clear();
    return this.of(field);
  }

  /** Makes the field known. */
  of(field: string): FieldEvidence {
    const evidence = this.fields.get(field) ?? new FieldEvidence();
    this.fields.set(field, evidence);
    return evidence;
  }

  get names(): string[] {
    return [...this.fields.keys()];
  }

  /** The way that the field proves, or else that the other fields do if it proves nothing. */
  private settled<Way extends string>(
    field: FieldEvidence,
    ways: readonly Way[],
    topic: string,
    readingsOf: (field: FieldEvidence) => Readings<Way>,
  ): Way | undefined {
    const own = readingsOf(field);
    if (ways.some((way) => own[way] !== undefined)) return provenWay([own], ways);
    if (!this.verdicts.has(topic))
      this.verdicts.set(
        topic,
        provenWay([...this.fields.values()].filter(({ kind }) => kind !== "text").map(readingsOf), ways),
      );
    return this.verdicts.get(topic) as Way | undefined;
  }

  private order(field: FieldEvidence): DateOrder | undefined {
    if (this.settings.date_order !== undefined || field.dates.both === undefined)
      return this.settings.date_order ?? provenWay([field.dates], DATE_ORDERS);
    return this.settled(field, DATE_ORDERS, "dates", ({ dates }) => dates);
  }

  private decimal(field: FieldEvidence, delimiter: string): DecimalMark | undefined {
    return (
      this.settings.decimal ??
      this.settled(field, [".", ","], delimiter, ({ decimals }) => decimals.get(delimiter) ?? {})
    );
  }

  private unit(field: FieldEvidence): EpochUnit | undefined {
    return this.settings.epoch_unit ?? (field.counts.numbers > 0 && field.spellsDates ? "digits" : undefined);
  }

  profile(name: string, isCsv: boolean): FieldProfile {
    const field = this.of(name);
    const { kind, least, greatest, counts } = field;
    const isEpoch =
      kind === "number" &&
      counts.numbers > 0 &&
      (field.spellsDates || (least > 3e8 && /^[1-4](\d{3}){3,6}$/.test(greatest.toFixed(0))));
    const times = kind === "time" || kind === "date" ? "text" : isEpoch ? "numbers" : undefined;
    return {
      name,
      times,
      order: this.order(field),
      unit: this.unit(field),
      doubt: this.doubt(name, field, isCsv),
      keys: [...field.keys],
      isImplausibleTime:
        kind === "number" && counts.numbers > 0 && greatest < LEAST_PLAUSIBLE_EPOCH && this.unit(field) === undefined,
    };
  }

  private doubt(name: string, field: FieldEvidence, isCsv: boolean): FieldProfile["doubt"] {
    const subject = `${name} in ${this.name}`;
    const { dates, kind } = field;
    if (dates.both !== undefined && this.order(field) === undefined) {
      const cause = dates.dmy
        ? `has both "${dates.dmy}" and "${dates.mdy}", so "${dates.both}" could be either`
        : `has dates such as "${dates.both}", and none shows whether the day or the month is first`;
      return {
        on: isCsv && kind !== "text" ? "use" : "time",
        code: "ambiguous_date",
        message: `${subject} ${cause}`,
        hint: "say which with --date-order dmy or --date-order mdy",
      };
    }
    for (const [delimiter, { both }] of isCsv && kind === "number" ? field.decimals : []) {
      // Semicolons go with decimal commas, and other delimiters with decimal points.
      const isUsual = both?.includes(delimiter === ";" ? "," : ".");
      if (both !== undefined && !isUsual && this.decimal(field, delimiter) === undefined) {
        const message = `${subject} has numbers such as "${both}", and none shows whether that is a decimal mark or marks thousands`;
        return {
          on: "use",
          code: "ambiguous_number",
          message,
          hint: "name the decimal mark with --decimal . or --decimal ,",
        };
      }
    }
    if (
      kind === "number" &&
      field.counts.numbers > 0 &&
      field.least >= FIRST_EXCEL_DAY &&
      field.greatest <= LAST_EXCEL_DAY &&
      this.unit(field) === undefined
    ) {
      const message = `${subject} has numbers such as ${field.least}, which may be a spreadsheet's days or seconds since 1970`;
      return { on: "time", code: "ambiguous_epoch", message, hint: "say which with --epoch-unit excel, s or ms" };
    }
    return undefined;
  }

  column(name: string, spelt: string, delimiter: string): CsvColumn {
    const field = this.of(name);
    const mark = this.decimal(field, delimiter);
    const first = mark ?? (delimiter === ";" ? "," : ".");
    return {
      name: spelt,
      kind: this.doubt(name, field, true)?.on === "use" ? "text" : field.kind,
      decimals: mark ? [first] : [first, first === "." ? "," : "."],
      style: { zone: this.settings.timezone ?? "UTC", order: this.order(field), unit: this.unit(field) },
    };
  }
}
