import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { text } from "node:stream/consumers";
import { fail, TidemarkError } from "../data/errors.ts";
import { checkRequestSize, TYPED_JSON } from "./wire.ts";

/** Calls a server's routes. A body is sent as JSON, unless it is bytes already. */
export class HttpClient {
  isClosed = false;
  private readonly base: URL;
  private readonly token: string;

  constructor(url: string | URL, token: string) {
    if (!/^https?:\/\//.test(String(url)) || !URL.canParse(String(url)))
      fail("usage", `${url} is not a URL such as http://127.0.0.1:7878`);
    this.base = new URL(String(url).replace(/\/?$/, "/"));
    this.token = token;
  }

  async post(path: string, body: unknown, signal?: AbortSignal, more = {}): Promise<IncomingMessage> {
    const { base } = this;
    if (this.isClosed) fail("closed", "the database is closed");
    const headers = {
      authorization: `Bearer ${this.token?.trim()}`,
      "content-type": TYPED_JSON,
      accept: TYPED_JSON,
      ...more,
    };
    const bytes = body instanceof Buffer ? body : Buffer.from(JSON.stringify(body));
    checkRequestSize(bytes.length);
    const send = base.protocol === "https:" ? httpsRequest : httpRequest;
    const request = send(new URL(path, base), { method: "POST", headers });
    const abort = () => request.destroy(signal?.reason);
    signal?.addEventListener("abort", abort);
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      request.on("response", resolve).on("error", reject).end(bytes),
    )
      .catch((error) => {
        signal?.throwIfAborted();
        return fail("disconnected", `cannot reach ${base.origin}: ${error.message || error.code}`);
      })
      .finally(() => signal?.removeEventListener("abort", abort));
    if (response.statusCode === 200) return response;
    const answer = await text(response);
    if (answer.startsWith('{"error":{')) throw new TidemarkError(JSON.parse(answer).error);
    return fail("disconnected", `${base.origin} answered ${response.statusCode} ${response.statusMessage}`);
  }

  async call<Answer>(...request: Parameters<HttpClient["post"]>): Promise<Answer> {
    return JSON.parse(await text(await this.post(...request)));
  }
}
