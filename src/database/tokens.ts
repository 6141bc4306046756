import { createHash, randomBytes } from "node:crypto";
import { fail } from "../data/errors.ts";
import type { Statement } from "../sql/ast.ts";
import { Results } from "./results.ts";
import type { Schema } from "./schema.ts";

export const newSecret = (): string => randomBytes(32).toString("base64url");

export const hashOf = (secret: string): string => createHash("sha256").update(secret).digest("hex");

/** Only a token's hash is kept, so its secret is shown once. Without an access, the token is revoked. */
export async function changeToken(
  schema: Schema,
  { name, access }: Statement & { kind: "token" },
): Promise<Results | undefined> {
  const { tokens } = schema.record;
  const others = tokens.filter((token) => token.name !== name.text);
  if (access === undefined) {
    if (others.length === tokens.length)
      fail("unknown_token", `there is no token "${name.text}"`, name.span, "SHOW TOKENS lists them");
    await schema.commit({ tokens: others });
    return undefined;
  }
  if (others.length < tokens.length) fail("exists", `the token ${name.text} exists already`, name.span);
  const secret = newSecret();
  await schema.commit({ tokens: [...tokens, { name: name.text, access, hash: hashOf(secret) }] });
  return Results.of(["token"], [[secret]]);
}
