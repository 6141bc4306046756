import { TidemarkError } from "../../src/data/errors.ts";

/** Gives undefined for a refusal that a user can act on. Any other failure is a fault. */
export const unlessRefused = (promise) =>
  promise.catch((error) => {
    if (!(error instanceof TidemarkError) || /\[object \w+\]|call stack/.test(error.message)) throw error;
  });
