// Requests as Snowplow's trackers make them.
export const TP2 = "/com.snowplowanalytics.snowplow/tp2";
const SNOWPLOW = "iglu:com.snowplowanalytics.snowplow";

export const eventId = (number) => `00000000-0000-4000-8000-${String(number).padStart(12, "0")}`;

export const envelopeOf = (events) =>
  JSON.stringify({
    schema: `${SNOWPLOW}/payload_data/jsonschema/1-0-4`,
    data: events.map((event) => ({ e: "pv", p: "web", tv: "test", ...event })),
  });

export const contextsOf = (...data) => JSON.stringify({ schema: `${SNOWPLOW}/contexts/jsonschema/1-0-0`, data });

export const track = (url, events, headers = {}, path = TP2) =>
  fetch(url + path, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: Array.isArray(events) ? envelopeOf(events) : events,
  });
