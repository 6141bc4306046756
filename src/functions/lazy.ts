import { createRequire } from "node:module";

/** A module that is loaded when a function first needs it, so that other queries start without it. */
export function lazy<T>(name: string): () => T {
  let loaded: T | undefined;
  return () => {
    loaded ??= createRequire(import.meta.url)(name) as T;
    return loaded;
  };
}
