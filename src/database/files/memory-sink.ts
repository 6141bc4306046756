import type { FileSink } from "../../connectors/files/file-sinks.ts";
import { fail } from "../../data/errors.ts";

/** Keeps the output of a run, as lines. */
export class MemorySink implements FileSink {
  private readonly chunks: Buffer[] = [];
  private readonly mostBytes: number;
  private size = 0;

  constructor(mostBytes = Infinity) {
    this.mostBytes = mostBytes;
  }

  write(_: number, bytes: Uint8Array, done?: () => void): void {
    this.size += bytes.length;
    if (this.size > this.mostBytes)
      fail("too_large", `the rows take over ${this.mostBytes / 2 ** 20} MB`, undefined, "use tidemark import");
    this.chunks.push(Buffer.from(bytes));
    done?.();
  }

  lines(): string[] {
    return Buffer.concat(this.chunks).toString().split("\n").filter(Boolean);
  }

  drained(): undefined {}

  async finish(): Promise<void> {}

  commit(): void {}

  discard(): void {}
}
