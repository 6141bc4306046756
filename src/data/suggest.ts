import { distance } from "fastest-levenshtein";

/** Drops what people vary freely in a name: letter case, spaces, hyphens and underscores. */
function looseName(name: string): string {
  return name.toLowerCase().replace(/[\s_-]+/g, "");
}

/** The candidate that `name` is probably a misspelling of. */
export function closest(name: string, candidates: Iterable<string>): string | undefined {
  const wanted = looseName(name);
  let best: string | undefined;
  let least = wanted.length < 4 ? 2 : wanted.length < 9 ? 3 : 4;
  for (const candidate of candidates) {
    const edits = distance(wanted, looseName(candidate));
    if (edits < least && edits < wanted.length) [best, least] = [candidate, edits];
  }
  return best;
}

const MOST_LISTED = 20;

export function listed(names: readonly string[]): string {
  const rest = names.length - MOST_LISTED;
  return names.slice(0, MOST_LISTED).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/** A hint for an unknown name: its likely spelling, or else the choices. */
export function suggestion(name: string, candidates: readonly string[], plural: string): string {
  const near = closest(name, candidates);
  return near === undefined ? `the ${plural} are ${listed(candidates)}` : `did you mean "${near}"?`;
}

/** The items with exactly this name, or else those that have it in another letter case. */
export function matchName<T>(name: string, items: readonly T[], nameOf: (item: T) => string): T[] {
  const exact = items.filter((item) => nameOf(item) === name);
  const folded = name.toLowerCase();
  return exact.length > 0 ? exact : items.filter((item) => nameOf(item).toLowerCase() === folded);
}
