import type { Engine } from "../database/engine.ts";
import { MANUAL } from "../functions/registry.ts";

export interface ListedFunction {
  readonly name: string;
  readonly params: readonly string[];
  readonly summary: string;
}

/** The built-in functions, and then the user's own. */
export const functionList = ({ schema }: Engine): ListedFunction[] => [
  ...Object.values(MANUAL)
    .flat()
    .flatMap(({ names, params, summary }) => names.map((name) => ({ name, params, summary }))),
  ...(schema.record.functions ?? []).map(({ name, sql }) => ({ name, params: [], summary: sql })),
];
