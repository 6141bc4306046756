/** A view's plan and load, from `EXPLAIN` and the system tables. On a cluster, these have rows for each node. */

import { rowsOf } from "./api.ts";

export interface Stage {
  readonly number: number;
  readonly steps: { readonly verb: string; readonly text: string }[];
  /** The stages that send to it. */
  readonly senders: number[];
}

export type Counts = Record<"read" | "written" | "backlog" | "late" | "corrected" | "rejected" | "state_bytes", number>;
type OnNode = { readonly node?: string | null };
export type QueryRow = Counts & OnNode & { readonly sql: string };
export type ShardRow = OnNode & Record<"stage" | "shard" | "rows" | "backlog", number> & { readonly routing: string };
export type HotKey = { readonly stage: number; readonly key: string; readonly share: number };

export const queryRowsOf = (view: string) => rowsOf<QueryRow>("select * from system.queries where name = ?", view);

export async function stagesOf(sql: string): Promise<Stage[]> {
  const stages: Stage[] = [];
  for (const { plan: line } of await rowsOf<{ plan: string }>(`explain ${sql}`)) {
    if (line === "The planner") break;
    if (/^Stage \d+:/.test(line)) stages.push({ number: stages.length + 1, steps: [], senders: [] });
    const [, verb, text] = /^ {2}(\w+) +(.*)/.exec(line) ?? [];
    if (verb === "receive") stages.at(-1)?.senders.push(Number(/\d+/.exec(text)));
    else if (verb) stages.at(-1)?.steps.push({ verb, text: withoutInternals(text) });
  }
  return stages;
}

/** `EXPLAIN` numbers its inputs, and words some steps for files and readers. */
const withoutInternals = (text: string): string =>
  text.replace(/#\d+ \(/, " (").replace(/; a timeline for each file or stream$|^output \(the reader\): /, "");

export const routingOf = ({ steps }: Stage): string | undefined => steps.find(({ verb }) => verb === "exchange")?.text;

/** `system.shards` numbers a plan's exchanges from 2, and skips broadcasts. */
export function loadNumberOf(sender: Stage, stages: readonly Stage[]): number | undefined {
  const place = stages.filter((stage) => routingOf(stage)?.includes("shard")).indexOf(sender);
  return place < 0 ? undefined : place + 2;
}
