import { fail } from "../data/errors.ts";
import { byName } from "../data/names.ts";
import { checkFunction } from "../plan/macros.ts";
import type { Script, Statement } from "../sql/ast.ts";
import { parseScript } from "../sql/script-parser.ts";
import type { Engine } from "./engine.ts";
import { allowed } from "./schema.ts";

type Change = Extract<Statement, { kind: "createFunction" | "dropFunction" }>;

export async function changeFunction(
  { schema, surroundings }: Engine,
  script: Script,
  statement: Change,
): Promise<void> {
  const { name } = statement;
  const { functions = [], views } = schema.record;
  const old = byName(functions).find(name.text);
  if (statement.kind === "createFunction") {
    if (old && statement.ifNotExists) return;
    if (old && !statement.orReplace) fail("exists", `${name.text} exists already`, name.span, "use CREATE OR REPLACE");
    checkFunction(allowed(statement, surroundings));
  } else if (old === undefined) {
    return statement.ifExists
      ? undefined
      : fail("unknown_function", `there is no function "${name.text}"`, name.span, "SHOW FUNCTIONS lists them");
  }
  // A materialized view's saved state fits only the plan that it has now.
  const user = views.find(
    (view) => old && view.calls?.includes(old.name) && (view.materialized || statement.kind === "dropFunction"),
  );
  if (user !== undefined)
    fail(
      "in_use",
      `${name.text} cannot be changed, as the view ${user.name} uses it`,
      name.span,
      `drop ${user.name} first`,
    );
  const others = functions.filter((each) => each !== old);
  if (statement.kind === "dropFunction") return schema.commit({ functions: others });
  const record = {
    name: old?.name ?? name.text,
    sql: script.text.slice(statement.span.start, statement.span.end),
    dialect: script.dialect,
  };
  // It is parsed again at every use, when a parameter would have no value.
  parseScript(record.sql, record.dialect);
  await schema.commit({ functions: [...others, record] });
}
