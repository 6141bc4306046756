// Runs the built command as a process of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

const CLI = fileURLToPath(new URL("../../dist/cli/main.cjs", import.meta.url));

/** `until` waits for the output so far to satisfy a test. */
export function start(folder, args, env = {}, cli = CLI) {
  const child = spawn(process.execPath, [cli, ...args], { cwd: folder, env: { ...process.env, ...env } });
  const seen = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
  child.stdin.on("error", () => {});
  return {
    child,
    seen,
    done: once(child, "close").then(([status]) => ({ status, ...seen })),
    async until(isEnough) {
      while (!isEnough(seen.stdout)) await once(child.stdout, "data");
      return seen.stdout;
    },
  };
}

export function tidemark(folder, args, { stdin = "", env } = {}) {
  const { child, done } = start(folder, args, env);
  child.stdin.end(stdin);
  return done;
}
