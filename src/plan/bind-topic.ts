/** What the rows of a Kafka topic have beside their fields, and how inputs other than stored streams are read. */

import type { InputProfile } from "./catalog.ts";
import { ARRIVAL_FIELD, MESSAGE_KEY_FIELD, PARTITION_FIELD } from "./catalog.ts";
import type { Context } from "./context.ts";
import type { InputFields } from "./input-fields.ts";
import type { NamedEntry, Relation } from "./relation.ts";

export const MESSAGE_COLUMNS = {
  [PARTITION_FIELD]: "part",
  _tp_shard: "part",
  _tp_sn: "offset",
  [MESSAGE_KEY_FIELD]: "key",
  _tp_message_headers: "headers",
  [ARRIVAL_FIELD]: "arrival",
} as const;

export const messageEntries = (fields: InputFields): NamedEntry[] =>
  Object.entries(MESSAGE_COLUMNS).map(([name, kind]) => ({ kind: "named", name, value: () => fields.special(kind) }));

export function topicOrder(context: Context, fields: InputFields): Pick<Relation, "arrival" | "timeline"> {
  const stamp = fields.special("stamp");
  context.stamps.add(stamp.id);
  return {
    arrival: () => [stamp, fields.special("position")],
    timeline: () => ({
      arrival: fields.special("arrival"),
      partition: fields.special("part"),
      append: fields.special("append"),
      written: { time: fields.special("time"), verdict: fields.special("verdict"), closing: fields.special("closing") },
    }),
  };
}

/** The mentions of a topic share one read, unless they start or end at different points. */
export function noteRead(context: Context, given: InputProfile): InputProfile {
  const { isTable, settings, catalog, profiles, streamReads } = context;
  const seekTo = isTable ? undefined : settings.seek_to;
  const name = given.isTopic && (isTable || seekTo) ? `${given.name}#${seekTo ?? "table"}` : given.name;
  const profile = { ...given, name, givenName: given.name };
  profiles.set(name, profile);
  const isStream = given.isTopic || (catalog.hasTimers && catalog.isLive && !given.isReference);
  if (isStream && !streamReads.has(name))
    streamReads.set(name, {
      isTable: isTable && given.isTopic === true,
      seekTo,
      holders: new Map(),
      bounds: [],
      isPinned: true,
    });
  return profile;
}
