/** Decides how far each of a job's streams is read in a step, where their rows must meet in commit order. */

import type { StreamSource } from "../connectors/streams/stream-source.ts";
import { firstIndex } from "../data/search.ts";
import { stampOf } from "../storage/frames.ts";

/**
 * Each source's limit: whole appends, about `rows` at most, up to one stamp for all. An append that is not yet durable
 * holds back every later one, as it will turn out to have come first.
 */
export function limitsInCommitOrder(
  sources: readonly StreamSource[],
  limits: readonly number[],
  rows: number,
): number[] {
  const stampAt = ({ stream }: StreamSource, position: number): number => {
    const append = stream.log.appendAt(position);
    return append ? stampOf(append) : Infinity;
  };
  const reaches = sources.map((source, i) => Math.min(source.position + source.backlog, limits[i]));
  const last = Math.min(
    ...sources.map((source, i) => {
      const stop = source.holdsTime ? Math.min(source.rest.historyEnd, source.position + rows) : source.position + rows;
      return stop < reaches[i] ? stampAt(source, stop - 1) : source.stream.log.earliestPendingStamp - 1;
    }),
  );
  return sources.map((source, i) => {
    if (source.stream.log.lastStamp <= last) return reaches[i];
    const { position } = source;
    return (
      position + firstIndex({ length: reaches[i] - position }, (_, offset) => stampAt(source, position + offset) > last)
    );
  });
}
