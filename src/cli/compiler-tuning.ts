import { setFlagsFromString } from "node:v8";

/**
 * A run lasts about a second, and on few cores V8's compiler competes with it for them. So only functions
 * that are really hot are optimized, and their first calls are recorded too, which spares them a second compilation.
 * Node ignores its cache of built-in modules once a flag has changed, so this comes after the threads have loaded.
 */
export function tuneCompiler(): void {
  if (process.versions.v8.startsWith("11."))
    setFlagsFromString("--interrupt-budget=300000 --no-lazy-feedback-allocation");
}
