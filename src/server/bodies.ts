import { isUtf8 } from "node:buffer";
import type { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { FastifyRequest } from "fastify";
import iconv from "iconv-lite";
import { fail, TidemarkError } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import { checkRequestSize } from "../database/wire.ts";

/** Reads request bodies, within one limit for each and another for all that are on their way in. */
export class Bodies {
  private heldBytes = 0;

  async read({ headers }: FastifyRequest, payload: Readable): Promise<Buffer> {
    const encoding = headers["content-encoding"]?.toLowerCase() ?? "identity";
    if (encoding !== "identity" && encoding !== "gzip") fail("bad_encoding", "a body is plain or gzip");
    checkRequestSize(Number(headers["content-length"]));
    const source = encoding === "gzip" ? payload.pipe(createGunzip()) : payload;
    payload.on("error", (error) => source.destroy(error));
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      // The socket must outlive a refusal, to carry it.
      for await (const chunk of source.iterator({ destroyOnReturn: source !== payload })) {
        size += chunk.length;
        this.heldBytes += chunk.length;
        checkRequestSize(size);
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

/** In UTF-8, whatever its byte-order mark or its charset says that it was. */
export function bodyOf({ body = Buffer.alloc(0), headers }: FastifyRequest): Buffer {
  const bytes = body as Buffer;
  const marked = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
  const charset = marked ?? /charset="?([\w-]+)/i.exec(headers["content-type"] ?? "")?.[1] ?? "utf-8";
  if (/^utf-?8$/i.test(charset)) return bytes;
  if (!iconv.encodingExists(charset)) fail("bad_encoding", `there is no charset ${charset}`);
  return Buffer.from(iconv.decode(bytes, charset));
}

export const mediaTypeOf = ({ headers }: FastifyRequest): string =>
  (headers["content-type"] ?? "").split(";")[0].trim().toLowerCase();

export function textOf(request: FastifyRequest): string {
  const bytes = bodyOf(request);
  return isUtf8(bytes)
    ? new TextDecoder().decode(bytes)
    : fail("bad_request", "the body is not UTF-8; name its charset in Content-Type");
}

/** Whatever `read` throws is the sender's fault. */
export function readJson<T>(request: FastifyRequest, read: (text: string) => T): T {
  try {
    return read(textOf(request));
  } catch (error) {
    const { message, reason } = error as { message?: string; reason?: string };
    return fail("bad_request", `the body is not the JSON that this route takes: ${reason ?? message}`);
  }
}
