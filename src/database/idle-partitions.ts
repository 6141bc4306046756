import { TopicSource } from "../connectors/kafka/topic-source.ts";
import type { SteppedSource } from "../connectors/stepped-source.ts";
import type { Plan } from "../plan/nodes.ts";
import { nodesUnder } from "../plan/nodes.ts";
import type { Job } from "../runtime/job.ts";
import { clocksOf } from "../runtime/shared-state.ts";

/**
 * Keeps idle partitions from holding time back. Each moves up to the least of its topic's active ones. A topic that has none
 * moves up to its greatest, and then to the least of the other inputs that its rows meet. The job must have settled.
 */
export function raiseIdlePartitions(
  job: Job,
  plan: Plan,
  sources: readonly SteppedSource[],
  peerWatermark?: (slot: number) => number,
): void {
  if (!sources.some((source) => source instanceof TopicSource)) return;
  const clocks = clocksOf(plan);
  const idleSlots = new Set<number>();
  const slots = job.slots.flatMap(({ clock, part }, slot) => {
    const node = clocks[clock];
    return sources[part].isEndless && !(node.isFloor && node.policy.kind === "delay")
      ? { slot, node, source: sources[part] }
      : [];
  });
  for (const { slot, source } of slots) {
    if (!(source instanceof TopicSource)) continue;
    const timelines = job.timelinesOf(slot);
    const partitions = source.status.map(({ isIdle, index }) => ({ isIdle, place: timelines.placeOf(index) }));
    const active = partitions.filter(({ isIdle }) => !isIdle).map(({ place }) => timelines.state[place]);
    if (active.length === 0 && peerWatermark === undefined) idleSlots.add(slot);
    job.raise(
      slot,
      active.length > 0 ? Math.min(...active) : Math.max(timelines.greatest(), peerWatermark?.(slot) ?? -Infinity),
    );
  }
  for (const { input } of idleSlots.size > 0 ? plan.outputs : []) {
    const own = slots.filter(({ node }) => nodesUnder(input).includes(node)).map(({ slot }) => slot);
    const active = own.filter((slot) => !idleSlots.has(slot)).map((slot) => job.watermarkOf(slot));
    const watermark = active.length > 0 ? Math.min(...active) : Math.max(...own.map((slot) => job.watermarkOf(slot)));
    for (const slot of own) if (idleSlots.has(slot)) job.raise(slot, watermark);
  }
}
