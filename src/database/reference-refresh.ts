/** Reference data is refreshed by restoring a job without the lookups that were built from it. */

import { TableSource } from "../connectors/postgres/table-source.ts";
import type { SteppedSource } from "../connectors/stepped-source.ts";
import type { Node, Plan } from "../plan/nodes.ts";
import { nodesOf, nodesUnder } from "../plan/nodes.ts";
import type { Checkpoint } from "../runtime/job.ts";

const inputsUnder = (node: Node): (number | undefined)[] =>
  nodesUnder(node).flatMap((each) => (each.kind === "scan" ? [each.source] : []));

/** The tables that only lookups read, where those read nothing else, and the indexes of the nodes that they feed. */
export function refreshableIn(
  plan: Plan,
  sources: readonly SteppedSource[],
): { tables: TableSource[]; nodes: number[] } {
  let tables = sources.filter((source) => source instanceof TableSource);
  let lookups = plan.lookups;
  for (let before = -1; before !== tables.length; ) {
    before = tables.length;
    lookups = lookups.filter(({ input }) =>
      inputsUnder(input).every((each) => tables.some((table) => table.input === each)),
    );
    const kept = [...plan.outputs, ...plan.lookups.filter((each) => !lookups.includes(each))].flatMap(({ input }) =>
      inputsUnder(input),
    );
    tables = tables.filter(({ input }) => !kept.includes(input));
  }
  const own = lookups.flatMap(({ input }) => nodesUnder(input));
  return { tables, nodes: nodesOf(plan).flatMap((node, index) => (own.includes(node) ? index : [])) };
}

export function withoutLookups(
  checkpoint: Checkpoint,
  sources: readonly SteppedSource[],
  { tables, nodes }: ReturnType<typeof refreshableIn>,
): Checkpoint {
  for (const table of tables) table.restart();
  return {
    ...checkpoint,
    endedParts: checkpoint.endedParts.map(
      (isEnded, part) => isEnded && !tables.some((table) => table === sources[part]),
    ),
    states: new Map([...checkpoint.states].filter(([node]) => !nodes.includes(node))),
  };
}
