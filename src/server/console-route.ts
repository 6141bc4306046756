/** Serves the console's built files. They hold no data, so they need no token. */

import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { FastifyInstance } from "fastify";

/** Each path has one segment, since one with two is the collector's. */
const ASSETS = { "console.js": "text/javascript", "console.css": "text/css", "console.svg": "image/svg+xml" };
const HEADERS = { "cache-control": "no-cache", "x-content-type-options": "nosniff", "referrer-policy": "no-referrer" };
const UNLISTED = { schema: { hide: true } };

/** The nonce is for the style sheet that the editor writes. Chromium itself sets style attributes in edited text. */
const policyWith = (nonce: string): string =>
  `default-src 'none'; script-src 'self'; style-src 'self' 'nonce-${nonce}'; img-src 'self' data:; connect-src 'self'; ` +
  "style-src-attr 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const built = (name: string) => readFile(new URL(`../../dist/console/${name}`, import.meta.url), "utf8");

export function serveConsole(app: FastifyInstance): void {
  app.get("/", UNLISTED, async (_, reply) => {
    const nonce = randomBytes(16).toString("base64");
    reply.headers({ ...HEADERS, "content-security-policy": policyWith(nonce) }).type("text/html; charset=utf-8");
    return (await built("index.html")).replace("STYLE_NONCE", nonce);
  });
  for (const [name, type] of Object.entries(ASSETS))
    app.get(`/${name}`, UNLISTED, (_, reply) => {
      reply.headers(HEADERS).type(`${type}; charset=utf-8`);
      return built(name);
    });
}
