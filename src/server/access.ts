import { fail } from "../data/errors.ts";
import type { Engine } from "../database/engine.ts";
import { hashOf } from "../database/tokens.ts";

export type Access = "owner" | "read" | "ingest";

/** Says what the bearer of an Authorization header may do. Only hashes are compared, so timing tells nothing. */
export function gateOf(engine: Engine, ownerToken: string): (authorization: string | undefined) => Access {
  const ownerHash = hashOf(ownerToken);
  return (authorization) => {
    const [, token] =
      /^bearer +(\S+)$/i.exec(authorization ?? "") ??
      fail("unauthorized", "this needs a token", undefined, "send the header Authorization: Bearer TOKEN");
    const hash = hashOf(token);
    if (hash === ownerHash) return "owner";
    const found = engine.schema.record.tokens.find((each) => each.hash === hash);
    return found?.access ?? fail("unauthorized", "the token is wrong, or has been revoked");
  };
}
