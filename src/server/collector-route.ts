/** The collector's side of HTTP. It is served without the framework, which would take as long as all else for an event. */

import { randomUUID } from "node:crypto";
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import type { Collector } from "../collector/collector.ts";
import type { TrackerRequest } from "../collector/envelope.ts";
import { PIXEL_PATHS } from "../collector/envelope.ts";
import { UUID } from "../collector/parameters.ts";
import { fail } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { Bodies } from "./bodies.ts";
import { failureOf } from "./failures.ts";

export interface CollectorRouteOptions {
  readonly trustProxy?: boolean | undefined;
  readonly cookie: boolean;
  readonly cookieDomain?: string | undefined;
}

const PIXEL = Buffer.from("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7", "base64");
const NOBODY = "00000000-0000-0000-0000-000000000000";
const COOKIE_SECONDS = 365 * 86_400;
/** A path like `/vendor/version`, but for the API's and those of redirects, which are not served. */
const TRACKING_PATH = /^\/(?!v1\/|r\/)[^/]+\/[^/]+$/;

export class CollectorRoute {
  /** Hears of a request that could not be stored. */
  onTrouble = (_: unknown): void => {};
  private readonly collector: Collector;
  private readonly options: CollectorRouteOptions;
  private readonly bodies = new Bodies(LIMITS.collectorBytes);

  constructor(collector: Collector, options: CollectorRouteOptions) {
    this.collector = collector;
    this.options = options;
  }

  /** False if the request is not the collector's. */
  take(request: IncomingMessage, response: ServerResponse): boolean {
    const { method, url = "", headers } = request;
    const [path] = url.split("?", 1);
    const isPosted = TRACKING_PATH.test(path) || this.collector.options.paths.includes(path);
    if (!isPosted && !PIXEL_PATHS.includes(path)) return false;
    // Browsers send credentials, and then refuse a fixed star.
    const common = {
      "access-control-allow-origin": headers.origin ?? "*",
      "access-control-allow-credentials": "true",
      vary: "Origin",
    };
    if (method === "OPTIONS") {
      const allowed = {
        "access-control-allow-headers": "Content-Type, Content-Encoding, SP-Anonymous",
        "access-control-max-age": "3600",
      };
      response.writeHead(200, { ...common, ...allowed, "content-length": 0 }).end();
    } else if (method === "GET" || method === "HEAD" || (method === "POST" && isPosted))
      void this.answer(request, response, path, url.slice(path.length + 1), common);
    else return false;
    return true;
  }

  /** For a port of its own. */
  readonly serveAlone = (request: IncomingMessage, response: ServerResponse): void => {
    if (this.take(request, response)) return;
    const status = request.url !== "/health" ? 404 : this.collector.isOverloaded ? 503 : 200;
    response.writeHead(status, { "content-type": "text/plain" }).end(status === 200 ? "OK" : "");
  };

  private async answer(
    request: IncomingMessage,
    response: ServerResponse,
    path: string,
    query: string,
    headers: OutgoingHttpHeaders,
  ): Promise<void> {
    const { collector } = this;
    const isPost = request.method === "POST";
    let [status, content]: [number, string | Buffer] = [200, isPost ? "ok" : PIXEL];
    try {
      const usual = this.usualOf(request, query);
      const body = isPost ? await this.bodies.read(request) : undefined;
      if (collector.isOverloaded) fail("overloaded", "the collector is behind");
      const collectedAt = collector.engine.surroundings.clock.now();
      const contentType = isPost ? request.headers["content-type"] : undefined;
      collector.add({
        version: 1,
        collectedAt,
        path,
        query: query || undefined,
        contentType,
        body: body?.toString(),
        usual,
      });
      await collector.written();
      if (this.options.cookie && usual.nuid !== NOBODY) headers["set-cookie"] = this.cookieFor(usual.nuid);
    } catch (error) {
      const { status: usual, details } = failureOf(error);
      // A tracker drops its events on most other refusals, and tries again on this one.
      [status, content] = [usual === 429 || usual >= 500 ? 503 : usual, details.message];
      if (status === 503) headers["retry-after"] = "1";
      if (usual >= 500) this.onTrouble(error);
    }
    headers["content-type"] = content === PIXEL ? "image/gif" : "text/plain";
    headers["content-length"] = Buffer.byteLength(content);
    if (!isPost) headers["cache-control"] = "no-cache, no-store, must-revalidate";
    response.writeHead(status, headers).end(content);
  }

  private usualOf({ headers, socket }: IncomingMessage, query: string): TrackerRequest["usual"] {
    const [ua, url] = [headers["user-agent"], headers.referer];
    if (headers["sp-anonymous"] !== undefined) return { ip: "unknown", ua, url, nuid: NOBODY };
    const forwarded = this.options.trustProxy
      ? (headers["x-forwarded-for"] as string | undefined) ||
        /\bfor="?(\[[^\]]*|[^";,]*)/i.exec(headers.forwarded ?? "")?.[1]
      : undefined;
    const address = (forwarded ?? socket.remoteAddress)?.split(",", 1)[0].trim();
    const ip = address?.replace(/^\[|\].*|^::ffff:(?=\d+\.)/gi, "").replace(/^([\d.]+):\d+$/, "$1");
    const given = /(?:^|&)nuid=([^&]*)/.exec(query)?.[1] ?? /(?:^|;\s*)sp=([^;]*)/.exec(headers.cookie ?? "")?.[1];
    return { ip, ua, url, nuid: given || (this.options.cookie ? randomUUID() : undefined) };
  }

  /** A cookie that is no UUID is replaced, or every later request would fail as well. */
  private cookieFor(id = ""): string {
    const domain = this.options.cookieDomain ? `; Domain=${this.options.cookieDomain}` : "";
    return `sp=${UUID.test(id) ? id : randomUUID()}; Max-Age=${COOKIE_SECONDS}; Path=/${domain}; SameSite=None; Secure; HttpOnly`;
  }
}
