/** What /openapi.json says of each route. */

const TEXT = { schema: { type: "string" } };
const security = [{ token: [] }];
const refusal = {
  description: "A refusal",
  type: "object",
  properties: {
    error: {
      type: "object",
      required: ["code", "message"],
      properties: { code: { type: "string" }, message: { type: "string" }, hint: { type: "string" } },
    },
  },
};

const upload = {
  security,
  querystring: { type: "object", properties: { filename: TEXT.schema } },
  body: { content: { "application/octet-stream": TEXT } },
};

export const DESCRIPTIONS = {
  health: { summary: "Whether the server is up" },
  metrics: { summary: "Prometheus metrics", security },
  openapi: { summary: "This description", security },
  access: { summary: "What the token may do: owner, read or ingest", security },
  idle: { summary: "Answers when all accepted input is processed", security },
  backup: {
    summary: "A consistent copy of the data folder, with its secrets, for the owner",
    security,
    response: {
      200: { description: "The files, with `catalog` last", content: { "application/x-tar": TEXT } },
      default: refusal,
    },
  },
  sql: {
    summary: "Runs statements, and streams the rows of the last",
    security,
    body: {
      content: {
        "text/plain": TEXT,
        "application/json": {
          schema: {
            type: "object",
            required: ["sql"],
            properties: {
              sql: { type: "string" },
              params: { oneOf: [{ type: "array", items: {} }, { type: "object" }] },
              cursor: { type: "string" },
            },
          },
        },
      },
    },
    response: {
      200: { description: "The rows", content: { "application/x-ndjson": TEXT, "text/event-stream": TEXT } },
      default: refusal,
    },
  },
  import: {
    summary:
      "Stores the rows of a file from number `from` to `to`, unless it has them, and says how far the file has come",
    security,
    querystring: {
      type: "object",
      properties: { from: { type: "integer" }, to: { type: "integer" }, restart: { type: "boolean" } },
    },
    body: { content: { "application/x-ndjson": TEXT } },
  },
  preview: { summary: "Detects a file's format, and gives its columns and first rows", ...upload },
  file: { summary: "Stores the good rows of a file, and says why the others were rejected", ...upload },
  functions: { summary: "The functions that SQL can call, with their parameters and summaries", security },
  replay: {
    summary:
      "Tries failed events again: those that meet the condition `where`, with their payload as the expression `payload` gives it",
    security,
    body: {
      content: {
        "application/json": { schema: { type: "object", properties: { where: TEXT.schema, payload: TEXT.schema } } },
      },
    },
  },
  events: {
    summary: "Stores rows, all or none, and answers once they are on the disk",
    security,
    headers: { type: "object", properties: { "Idempotency-Key": { type: "string" } } },
    body: { content: { "application/x-ndjson": TEXT, "application/json": { schema: {} }, "text/csv": TEXT } },
    response: {
      200: {
        description: "The rows are durable",
        type: "object",
        properties: { rows: { type: "integer" }, duplicate: { type: "boolean" } },
      },
      default: refusal,
    },
  },
};
