export const [SUCCEEDED, FAILED, WRONG_USAGE, REJECTED_ROWS] = [0, 1, 2, 3];

/** The flags that are short for `--set`. */
export const SETTING_FLAGS = [
  "inputFormat",
  "encoding",
  "delimiter",
  "header",
  "skipLines",
  "decimal",
  "dateOrder",
  "epochUnit",
  "timezone",
] as const;

export interface Flags extends Partial<Record<(typeof SETTING_FLAGS)[number], string>> {
  readonly execute?: string;
  readonly input?: readonly string[];
  readonly reference?: readonly string[];
  readonly output?: readonly string[];
  readonly eventTime?: readonly string[];
  readonly set?: readonly string[];
  readonly threads?: string;
  readonly format?: "table" | "ndjson" | "json" | "csv" | "tsv";
  readonly rejected?: string;
  readonly late?: string;
  readonly follow?: boolean;
  readonly quiet?: boolean;
}

export const DEFAULT_DATA_FOLDER = "tidemark-data";

export interface ServeFlags {
  readonly data: string;
  readonly host: string;
  readonly port: string;
  readonly threads?: string;
  readonly logLevel: string;
  readonly allowJavascript?: boolean;
}

export interface ShellFlags {
  readonly url: string;
  readonly data?: string;
  readonly execute?: string;
  readonly format?: "table" | "ndjson";
}
