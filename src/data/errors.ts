/** Offsets into the SQL text, end excluded. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface ErrorDetails {
  readonly code: string;
  readonly message: string;
  readonly span?: Span | undefined;
  readonly hint?: string | undefined;
}

/** A failure that the user can mend: it has a stable code, a cause and, where known, a place and a fix. */
export class TidemarkError extends Error {
  readonly code: string;
  readonly span: Span | undefined;
  readonly hint: string | undefined;

  constructor({ code, message, span, hint }: ErrorDetails) {
    super(message);
    this.name = "TidemarkError";
    this.code = code;
    this.span = span;
    this.hint = hint;
  }
}

export function fail(code: string, message: string, span?: Span, hint?: string): never {
  throw new TidemarkError({ code, message, span, hint });
}

/** Rejects the current row. It is no `Error`, as a stack trace for each bad row would cost more than the row. */
export class RowFault {
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

export function rejectRow(reason: string): never {
  throw new RowFault(reason);
}

/** Throws what is not a row's fault. */
export function reasonOf(error: unknown): string {
  if (error instanceof RowFault) return error.reason;
  throw error;
}

/** Runs row-level code for a constant, where a fault is the query's and not a row's. */
export function failOnFault<T>(span: Span | undefined, compute: () => T): T {
  try {
    return compute();
  } catch (error) {
    if (error instanceof RowFault) fail("bad_value", error.reason, span);
    throw error;
  }
}
