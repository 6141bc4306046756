import type { EncodedColumns } from "../plan/nodes.ts";
import type { Address } from "./addresses.ts";
import { topicDestination } from "./kafka/topic-writer.ts";
import type { ServiceOutput } from "./outbox.ts";
import { tableDestination } from "./postgres/table-writer.ts";
import { webhookDestination } from "./webhook.ts";

/** Checks that a service will take an output, and makes what is missing there. */
export async function destinationOf(address: Address, output: EncodedColumns): Promise<ServiceOutput> {
  if (address.service === "webhook") return webhookDestination(address);
  return address.service === "kafka" ? topicDestination(address, output) : tableDestination(address, output);
}
