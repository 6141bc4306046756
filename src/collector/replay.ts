import { EARLIEST, LATEST } from "../data/calendar.ts";
import { cellValue } from "../data/cells.ts";
import type { Value } from "../data/value.ts";
import { execute } from "../database/statements.ts";
import { removeRows } from "../database/stream-statements.ts";
import { FAILED_EVENTS } from "./collected-streams.ts";
import type { Collector } from "./collector.ts";
import type { TrackerRequest } from "./envelope.ts";
import { isRecord, jsonIfAny } from "./envelope.ts";

export interface Replay {
  /** A condition on the columns of `failed_events`. */
  readonly where?: string | undefined;
  /** An expression that mends the payload. */
  readonly payload?: string | undefined;
}

const ROWS_PER_WRITE = 1000;

const isTexts = (value: unknown): boolean =>
  isRecord(value) && Object.values(value).every((part) => typeof part === "string");

/** A payload may have been rewritten, so its shape is not taken on trust. */
function requestIn(payload: Value): TrackerRequest | undefined {
  const request = jsonIfAny(String(payload));
  if (!isRecord(request)) return undefined;
  const { version, collectedAt, usual, event = {}, ...texts } = request;
  const isTime =
    Number.isInteger(collectedAt) && (collectedAt as number) >= EARLIEST && (collectedAt as number) <= LATEST;
  return version === 1 && isTime && [usual, event, texts].every(isTexts)
    ? (request as unknown as TrackerRequest)
    : undefined;
}

/** Tries failed events again, with the times at which they first came. Those that pass leave `failed_events`. */
export async function replayFailures(
  collector: Collector,
  { where = "true", payload = "payload" }: Replay,
): Promise<{ replayed: number; failed: number }> {
  const { engine, options } = collector;
  options.iglu?.reload();
  const results = await execute(
    engine,
    `select _tp_sn, (${payload}\n) from table(${FAILED_EVENTS}) where (${where}\n)`,
    { isReadOnly: true },
  );
  const passed: number[] = [];
  let failed = 0;
  try {
    for (let batch = await results.next(); batch; batch = await results.next()) {
      const [positions, payloads] = results.columns.map(({ index }) => batch.columns[index]);
      for (let row = 0; row < batch.length; row++) {
        const request = requestIn(cellValue(payloads, row));
        if (request && collector.add(request, true)) passed.push(positions.numbers[row]);
        else failed++;
        if ((row + 1) % ROWS_PER_WRITE === 0 || row + 1 === batch.length) await collector.written();
      }
    }
  } finally {
    results.end();
  }
  const stream = engine.schema.plainStream({ text: FAILED_EVENTS });
  if (!stream.record.isClustered)
    await engine.turns.take(() => removeRows(engine, stream, Float64Array.from(passed).sort()));
  return { replayed: passed.length, failed };
}
