import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { FastifyRequest } from "fastify";
import iconv from "iconv-lite";
import { fail, TidemarkError } from "../data/errors.ts";
import { LIMITS } from "../data/limits.ts";
import type { Upload } from "../database/files/uploads.ts";
import { checkRequestSize } from "../database/wire.ts";

/** Reads request bodies, within one limit for each and another for all that are on their way in. */
export class Bodies {
  private readonly mostBytes: number;
  private heldBytes = 0;

  constructor(mostBytes: number = LIMITS.requestBytes) {
    this.mostBytes = mostBytes;
  }

  read(request: IncomingMessage): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    return new Promise<Buffer>((resolve, reject) => {
      const encoding = request.headers["content-encoding"]?.toLowerCase() ?? "identity";
      if (encoding !== "identity" && encoding !== "gzip") fail("bad_encoding", "a body is plain or gzip");
      checkRequestSize(Number(request.headers["content-length"]), this.mostBytes);
      const source: Readable = encoding === "gzip" ? request.pipe(createGunzip()) : request;
      // The socket must outlive a refusal, to carry it.
      const refuse = (error: unknown): void => {
        source.off("data", take);
        if (source !== request) source.destroy();
        reject(
          error instanceof TidemarkError
            ? error
            : new TidemarkError({
                code: "bad_request",
                message: `the body cannot be read: ${(error as Error).message}`,
              }),
        );
      };
      const take = (chunk: Buffer): void => {
        size += chunk.length;
        this.heldBytes += chunk.length;
        chunks.push(chunk);
        try {
          checkRequestSize(size, this.mostBytes);
          if (this.heldBytes > LIMITS.pendingBytes)
            fail("overloaded", "too much is being sent at once", undefined, "try again shortly");
        } catch (error) {
          refuse(error);
        }
      };
      request.on("error", refuse);
      source
        .on("data", take)
        .on("error", refuse)
        .on("end", () => resolve(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)));
    }).finally(() => (this.heldBytes -= size));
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

/** The bytes as they came, since the readers of files detect the encoding. */
export const uploadOf = ({ body = Buffer.alloc(0), query }: FastifyRequest): Upload => ({
  name: String((query as { filename?: unknown }).filename ?? "the file"),
  bytes: body as Buffer,
});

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
