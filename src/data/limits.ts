/** Every fixed limit. docs/limits.md lists them for users. */
export const LIMITS = {
  recordBytes: 32 * 2 ** 20,
  jsonDepth: 500,
  columns: 10_000,
  filesPerRun: 100_000,
  partitionsPerFile: 4096,
  sqlCharacters: 2 ** 20,
  sqlDepth: 250,
  planNodes: 5000,
  windowsPerRow: 100_000,
  shards: 1024,
  threads: 64,
  textCharacters: 64 * 2 ** 20,
} as const;
