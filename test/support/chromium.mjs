import { execFileSync } from "node:child_process";

export const chromiumPath = () =>
  process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
