/** Posts each row as JSON. A delivery's id follows from its place in its shipment, so a retry has the same one. */

import type { WebhookAddress } from "./addresses.ts";
import { unreachable } from "./outages.ts";
import type { Sender, ServiceOutput, Shipment, Writer } from "./outbox.ts";

const TIMEOUT_MS = 30_000;
/** With these, the request itself is at fault. Any other failure may be mended, so nothing is given up. */
const REFUSALS = [400, 409, 413, 415, 422];

export const webhookDestination = (address: WebhookAddress): ServiceOutput => ({
  encoding: { kind: "file", format: "ndjson", escapesFormulas: false },
  writerFor: (sender) => new WebhookWriter(address, sender),
});

class WebhookWriter implements Writer {
  private readonly address: WebhookAddress;
  private readonly sender: Sender;
  private request = new AbortController();
  private isClosed = false;
  /** How far the shipment that is being written has come. */
  private reached = { number: 0, row: 0 };

  constructor(address: WebhookAddress, sender: Sender) {
    this.address = address;
    this.sender = sender;
  }

  async write({ number, shards }: Shipment): Promise<void> {
    const { batchRows, label } = this.address;
    const lines = Buffer.concat([...shards.values()].flat())
      .toString()
      .split("\n")
      .slice(0, -1);
    const step = batchRows ?? 1;
    for (let row = this.reached.number === number ? this.reached.row : 0; row < lines.length; row += step) {
      this.reached = { number, row };
      const rows = lines.slice(row, row + step);
      const status = await this.post(`${this.sender.id}-${number}-${row}`, batchRows ? `[${rows.join()}]` : rows[0]);
      const reason = `it answered with the status ${status}`;
      if (REFUSALS.includes(status))
        await this.sender.setAside(rows.map((text) => ({ reason: `${label} refused it: ${reason}`, text })));
      else if (status >= 300) throw unreachable(label, reason);
    }
  }

  private async post(id: string, body: string): Promise<number> {
    const { url, label, authorization } = this.address;
    const headers = {
      "content-type": "application/json",
      "idempotency-key": id,
      "webhook-id": id,
      ...(authorization && { authorization }),
    };
    if (!this.isClosed) this.request = new AbortController();
    const timer = setTimeout(() => this.request.abort(), TIMEOUT_MS);
    try {
      const response = await fetch(url, {
        method: "POST",
        body,
        headers,
        redirect: "manual",
        signal: this.request.signal,
      });
      await response.body?.cancel();
      return response.status;
    } catch (error) {
      const { code = this.request.signal.aborted ? "no answer came" : "the request failed" } = ((error as Error)
        .cause ?? {}) as { code?: string };
      throw unreachable(label, code);
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.isClosed = true;
    this.request.abort();
  }
}
