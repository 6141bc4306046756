// Reads test cases from text files. docs/architecture.md describes their format.
import { readdirSync, readFileSync } from "node:fs";
import { describe, test } from "vitest";

export function casesIn(text) {
  const files = {};
  return text
    .split(/^=== /m)
    .slice(1)
    .map((block) => {
      const [title, ...sections] = block.split(/^@/m);
      const test = { title: title.trim(), set: [], time: [], rejected: [], late: [] };
      for (const section of sections) {
        const [first, ...rest] = section.trimEnd().split("\n");
        const [, directive, argument] = /^(\S+) ?(.*)$/.exec(first);
        if (directive === "file") files[argument] = `${rest.join("\n")}\n`;
        else if (directive === "set" || directive === "time") test[directive].push(...argument.split(" "));
        else test[directive] = argument ? [argument, ...rest] : rest;
      }
      return { ...test, files: { ...files } };
    });
}

export function testCasesIn(folder, check) {
  for (const name of readdirSync(folder)) {
    describe(name, () => {
      for (const each of casesIn(readFileSync(new URL(name, folder), "utf8"))) test(each.title, () => check(each));
    });
  }
}
