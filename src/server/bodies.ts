import type { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { FastifyRequest } from "fastify";
import { fail, TidemarkError } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";

/** Reads request bodies, within one limit for each and another for all that are on their way in. */
export class Bodies {
  private heldBytes = 0;

  async read({ headers }: FastifyRequest, payload: Readable): Promise<Buffer> {
    const encoding = headers["content-encoding"]?.toLowerCase() ?? "identity";
    if (encoding !== "identity" && encoding !== "gzip") fail("bad_encoding", "a body is plain or gzip");
    const checkSize = (size: number) =>
      size > LIMITS.requestBytes &&
      fail("too_large", `a body may have ${LIMITS.requestBytes / 2 ** 20} MB`, undefined, "send smaller batches");
    checkSize(Number(headers["content-length"]));
    const source = encoding === "gzip" ? payload.pipe(createGunzip()) : payload;
    payload.on("error", (error) => source.destroy(error));
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      // The socket must outlive a refusal, to carry it.
      for await (const chunk of source.iterator({ destroyOnReturn: source !== payload })) {
        size += chunk.length;
        this.heldBytes += chunk.length;
        checkSize(size);
        if (this.heldBytes > LIMITS.pendingBytes)
          fail("overloaded", "too much is being sent at once", undefined, "try again shortly");
        chunks.push(chunk);
      }
      return Buffer.concat(chunks, size);
    } catch (error) {
      if (error instanceof TidemarkError) throw error;
      return fail("bad_request", `the body cannot be read: ${(error as Error).message}`);
    } finally {
      this.heldBytes -= size;
    }
  }
}

export const bodyOf = ({ body }: FastifyRequest): Buffer => (body as Buffer | undefined) ?? Buffer.alloc(0);

export const mediaTypeOf = ({ headers }: FastifyRequest): string =>
  (headers["content-type"] ?? "").split(";")[0].trim().toLowerCase();

export const textOf = (request: FastifyRequest): string => new TextDecoder().decode(bodyOf(request));

/** Whatever `read` throws is the sender's fault. */
export function readJson<T>(request: FastifyRequest, read: (text: string) => T): T {
  try {
    return read(textOf(request));
  } catch (error) {
    const { message, reason } = error as { message?: string; reason?: string };
    return fail("bad_request", `the body is not the JSON that this route takes: ${reason ?? message}`);
  }
}
