// Prints the process's greatest resident size in kilobytes. On Linux, maxRSS would count the parent's at the fork.
const { existsSync, readFileSync, writeSync } = require("node:fs");

process.on("exit", () => {
  const status = existsSync("/proc/self/status") ? readFileSync("/proc/self/status", "utf8") : "";
  writeSync(2, `peak ${/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? process.resourceUsage().maxRSS}\n`);
});
