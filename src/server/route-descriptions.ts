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

export const DESCRIPTIONS = {
  health: { summary: "Whether the server is up" },
  metrics: { summary: "Prometheus metrics", security },
  openapi: { summary: "This description", security },
  access: { summary: "What the token may do: owner, read or ingest", security },
  idle: { summary: "Answers when all accepted input is processed", security },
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
