/** The values of a cluster's own messages: a byte for the format's version, and then V8's serialization. */

import { deserialize, serialize } from "node:v8";
import { checkVersion, FORMAT_VERSION } from "../storage/whole-files.ts";

export const encoded = (content: unknown): Buffer => Buffer.concat([Uint8Array.of(FORMAT_VERSION), serialize(content)]);

export function decoded<T>(value: Buffer, topic: string): T {
  checkVersion(topic, value[0]);
  return deserialize(value.subarray(1));
}
