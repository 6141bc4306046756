import { type ErrorDetails, TidemarkError } from "../data/errors.ts";

const STATUSES: Record<string, number> = {
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  exists: 409,
  in_use: 409,
  conflict: 409,
  too_large: 413,
  bad_encoding: 415,
  overloaded: 429,
  damaged: 500,
  closed: 503,
  disk: 503,
  unreachable: 503,
};

/** The cause of an unforeseen failure goes to the log only, as it may name the host's files. */
export function failureOf(error: unknown): { status: number; details: ErrorDetails } {
  if (error instanceof TidemarkError) {
    const { code, message, span, hint } = error;
    return {
      status: STATUSES[code] ?? 400,
      details: { code, message, span: span && { start: span.start, end: span.end }, hint },
    };
  }
  const { statusCode = 500, message } = error as Error & { statusCode?: number };
  return statusCode < 500
    ? { status: statusCode, details: { code: "bad_request", message } }
    : { status: 500, details: { code: "internal", message: "the server failed; its log has the cause" } };
}
