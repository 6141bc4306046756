/** What the editor offers: keywords, functions, streams and views, and the columns of those that the text names. */

import type { Completion, CompletionSource } from "@codemirror/autocomplete";
import { keywordCompletionSource, SQLDialect } from "@codemirror/lang-sql";
import { syntaxTree } from "@codemirror/language";
import type { ListedFunction } from "../../src/server/function-list.ts";
import { quotedName } from "../../src/sql/sql-text.ts";
import { call } from "../api.ts";
import { columnsOf, listAll, quoted } from "../catalog.ts";

export const DIALECT = SQLDialect.define({
  backslashEscapes: true,
  keywords:
    "select distinct from where group by having order asc desc limit as and or not in is like between case when then " +
    "else end with union all join left right full inner on over partition emit changelog periodic settings create " +
    "replace alter drop random stream materialized view into insert values show streams views describe explain " +
    "pause resume delete default interval timestamp ttl null true false",
  builtin: "tumble hop session table history",
  types: "string bool int32 int64 uint32 uint64 float32 float64 datetime datetime64 date json",
});

const FRESH_MS = 5000;

export function completionSources(): CompletionSource[] {
  const cache = new Map<string, { readonly at: number; readonly options: Promise<Completion[]> }>();
  const cached = (key: string, load: () => Promise<Completion[]>) => {
    const found = cache.get(key);
    if (found && Date.now() - found.at < FRESH_MS) return found.options;
    // Typing goes on without them, and the page tells of an outage.
    const options = load().catch(() => []);
    cache.set(key, { at: Date.now(), options });
    return options;
  };
  const named = (label: string, detail: string, boost: number) => ({ label, detail, boost, apply: quotedName(label) });
  const sources = async () => {
    const { streams, views } = await listAll();
    return [...streams.map(({ name }) => named(name, "stream", 2)), ...views.map(({ name }) => named(name, "view", 2))];
  };
  const functions = async () =>
    (await call<ListedFunction[]>("v1/functions", { method: "GET" })).map(({ name, params, summary }) => ({
      label: name,
      detail: `(${params.map((param) => param.replace(/:\w+/, "")).join(", ")})`,
      info: summary,
    }));
  const columns = (source: string) =>
    cached(quoted(source), async () => (await columnsOf(source)).map(({ name, type }) => named(name, type, 3)));

  const names: CompletionSource = async (context) => {
    const word = context.matchBefore(/\w*/);
    const isInText = /String|Comment|Quoted|Number/.test(syntaxTree(context.state).resolveInner(context.pos, -1).name);
    if (!word || isInText || (word.text === "" && !context.explicit)) return null;
    const text = context.state.doc.toString();
    const words = new Set(text.split(/\W+/));
    const known = await cached("sources", sources);
    const used = known.filter(({ label }) => words.has(label) || text.includes(quoted(label)));
    const others = await Promise.all([cached("functions", functions), ...used.map(({ label }) => columns(label))]);
    return { from: word.from, options: [...known, ...others.flat()], validFor: /^\w*$/ };
  };
  return [names, keywordCompletionSource(DIALECT)];
}
