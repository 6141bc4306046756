import { createServer, type RequestListener, type Server } from "node:http";

const SHUTDOWN_GRACE_MS = 10_000;

/** A pixel's query may be long, and an idle connection must outlive a load balancer's. */
export const httpServer = (listener: RequestListener, requestTimeout: number): Server =>
  createServer(
    {
      requestTimeout,
      headersTimeout: Math.min(requestTimeout, 60_000),
      keepAliveTimeout: 72_000,
      maxHeaderSize: 2 ** 16,
    },
    listener,
  );

/** A connection that was busy when a shutdown began would otherwise be kept alive. */
export function closeConnectionsSoon(server: Server): void {
  setInterval(() => server.closeIdleConnections(), 20).unref();
  setTimeout(() => server.closeAllConnections(), SHUTDOWN_GRACE_MS).unref();
}
