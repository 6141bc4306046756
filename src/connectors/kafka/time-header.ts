/**
 * The header in which Tidemark tells a message's next reader how it judged time: a byte for the version, and four
 * little-endian doubles. They are the event time, the arrival, the watermark that the row met, and the writer's own
 * watermark. Neither watermark has a delay taken off, and the last is Infinity if the writer had none.
 */

export const TIME_HEADER = Buffer.from("tidemark");
export const [HEADER_VERSION, HEADER_BYTES] = [1, 33];
export const [EVENT_TIME_AT, ARRIVAL_AT, VERDICT_AT, CLOSING_AT] = [1, 9, 17, 25];
