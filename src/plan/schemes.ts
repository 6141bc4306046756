/** How rows are spread over shards. A PARTITION BY only states a scheme; rows move when something needs it. */

import { LIMITS } from "../data/limits.ts";
import type * as ast from "../sql/ast.ts";
import { PARTITION_FIELD } from "./catalog.ts";
import type { Context } from "./context.ts";
import type { Ref } from "./expr.ts";
import { indexOf, type Routing } from "./nodes.ts";
import type { Scheme } from "./relation.ts";
import type { RowsScope } from "./rows.ts";

const DEFAULT_SHARDS = 8;
export const KEY_GROUPS = 128;

export const ONE_SHARD: Routing = { keys: [], shards: 1, byPartitionId: false };

export function describeRouting({ keys, shards, byPartitionId, isBroadcast }: Routing): string {
  if (keys.length === 0) return isBroadcast ? "a copy for each thread" : "1 shard";
  const names = keys.map((key) => key.label).join(", ");
  return byPartitionId && shards === LIMITS.shards
    ? `a shard for each ${names}`
    : `hash(${names}) into ${shards} shards`;
}

const isSubset = (some: readonly Ref[], all: readonly Ref[]): boolean => some.every((key) => indexOf(all, key) >= 0);

/** Gives the rows the scheme that a PARTITION BY states, and returns its keys. */
export function partition(scope: RowsScope, partitioning: ast.Partitioning): Ref[] {
  const { context } = scope;
  const keys = partitioning.keys.map((key) => ({
    ...scope.define(key),
    ...(key.kind === "reference" && { label: key.name }),
  }));
  const before = scope.relation.scheme;
  const hasSameKeys = before?.keys.length === keys.length && isSubset(keys, before.keys);
  const byPartitionId = keys.length === 1 && keys[0].label.toLowerCase() === PARTITION_FIELD.toLowerCase();
  const usual = byPartitionId ? LIMITS.shards : (context.catalog.settings.shards ?? DEFAULT_SHARDS);
  const shards = partitioning.count ?? (hasSameKeys && before.isDeclared ? before.shards : usual);
  const isUnchanged = hasSameKeys && before.shards === shards;
  const scheme = { ...(isUnchanged ? before : { keys, shards, byPartitionId, isPlaced: false }), isDeclared: true };
  if (before?.isDeclared && isUnchanged)
    context.notes.add(`dropped a second exchange by ${describeRouting(scheme)}: the rows have that scheme already`);
  else if (before?.isDeclared && !before.isPlaced)
    context.notes.add(
      `dropped the exchange by ${describeRouting(before)}: another replaces it before anything needs it`,
    );
  scope.change({ scheme });
  return keys;
}

/** Each group must meet on one shard. */
export function schemeForGroups(
  context: Context,
  before: Scheme | undefined,
  keys: readonly Ref[],
): { scheme: Scheme; isLocal: boolean } {
  if (before !== undefined && isSubset(before.keys, keys)) {
    if (!before.isPlaced)
      context.notes.add(
        `moved the exchange by ${describeRouting(before)} after a partial aggregate, so that it carries groups and not rows`,
      );
    return { scheme: { ...before, isPlaced: true }, isLocal: before.isPlaced && keys.length > 0 };
  }
  const scheme = schemeByKeys(before, keys);
  if (before?.isDeclared)
    context.notes.add(
      `added an exchange into ${describeRouting(scheme)}: under ${describeRouting(before)}, a group would span shards`,
    );
  return { scheme, isLocal: false };
}

/** It keeps a count of shards that the SQL has asked for. */
export function schemeByKeys(before: Scheme | undefined, keys: readonly Ref[]): Scheme {
  const isDeclared = before?.isDeclared === true && !(before.byPartitionId && before.shards === LIMITS.shards);
  const routing =
    keys.length === 0 ? ONE_SHARD : { keys, shards: isDeclared ? before.shards : KEY_GROUPS, byPartitionId: false };
  return { ...routing, isDeclared, isPlaced: true };
}
