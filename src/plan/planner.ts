import { fail, type Span } from "../data/errors.ts";
import { matchName } from "../data/suggest.ts";
import { NESTED, STRING } from "../data/types.ts";
import { entriesNamed, SCALARS } from "../functions/registry.ts";
import type * as ast from "../sql/ast.ts";
import { callOf } from "./bind-expression.ts";
import { bindQuery, firstSelect, withSteps } from "./bind-query.ts";
import { closedEntries } from "./bind-select.ts";
import type { Catalog } from "./catalog.ts";
import { cast } from "./coercion.ts";
import type { Context, StepDefinition } from "./context.ts";
import { type Draft, Namer, type Steps } from "./draft.ts";
import { literal } from "./expr.ts";
import { Lowering } from "./lower.ts";
import { indexOf, type Output, type Plan } from "./nodes.ts";
import { isNamed, isSpread, type Relation } from "./relation.ts";
import { describeRouting } from "./schemes.ts";

const DEFAULT_OUTPUT = "output";

export const outputNameOf = (query: ast.Query): string => firstSelect(query).into?.text ?? DEFAULT_OUTPUT;

export const queriesOf = (script: ast.Script): ast.Query[] =>
  script.statements.filter((statement) => statement.kind === "query");

export const declarationsOf = (script: ast.Script): ast.CreateStream[] =>
  script.statements.filter((statement) => statement.kind === "createStream");

/** Throws `SurveyNeeded` where it must know more of an input. */
export function planScript(script: ast.Script, catalog: Catalog): { plan: Plan; warnings: string[] } {
  const queries = queriesOf(script);
  const other = script.statements.find(({ kind }) => kind !== "query" && kind !== "createStream");
  if (other !== undefined)
    fail(
      "needs_database",
      "this statement needs stored streams",
      "name" in other ? other.name.span : undefined,
      "use the library, or tidemark serve and tidemark sql",
    );
  if (queries.length === 0) fail("no_query", "the script has no SELECT");
  const base: Context = {
    script,
    catalog,
    namer: new Namer(),
    declarations: declarationsOf(script),
    inputColumns: new Map(),
    fieldSpellings: new Map(),
    streamReads: new Map(),
    notes: new Set(),
    warnings: new Set(),
    steps: [],
    settings: {},
    emit: undefined,
    isTable: false,
    depth: 0,
  };
  const lowering = new Lowering(base.inputColumns);
  const outputs: Output[] = [];
  let steps: readonly StepDefinition[] = [];
  for (const query of queries) {
    const context = { ...base, steps };
    const written = outputNameOf(query);
    const name = matchName(written, outputs, (output) => output.name)[0]?.name ?? written;
    outputs.push(planOutput(context, lowering, name, bindQuery(context, query), query.span));
    checkSameColumns(catalog, outputs, query.span);
    // As in ASA, a step stays visible to the statements after its own.
    steps = withSteps(steps, query);
  }
  return {
    plan: { inputs: lowering.planInputs(base.streamReads), outputs, notes: [...base.notes] },
    warnings: [...base.warnings],
  };
}

function planOutput(context: Context, lowering: Lowering, name: string, relation: Relation, span: Span): Output {
  const { isTabular, isSharded } = context.catalog.output(name);
  const steps = context.namer.stepsOver(relation.draft);
  if (isTabular) rejectNewFields(context, relation, steps, span);
  const selected = (isTabular ? closedEntries(relation, span) : relation.entries).map((entry) =>
    isNamed(entry)
      ? { name: entry.name, ref: steps.define(entry.asRead?.() ?? entry.value(span), entry.name), spread: undefined }
      : { name: "*", ref: steps.define(entry.record(), "*"), spread: { except: entry.except } },
  );
  const scheme = relation.scheme?.isDeclared ? relation.scheme : undefined;
  let draft: Draft = steps;
  if (scheme?.byPartitionId && !isSharded && !scheme.isPlaced) {
    context.notes.add(
      `dropped the exchange by ${describeRouting(scheme)}: the input has those partitions, and ${name} is one file`,
    );
  } else if (scheme && !scheme.isPlaced) draft = { kind: "exchange", input: steps, routing: scheme };
  const routing =
    isSharded && scheme ? { keys: scheme.keys, shards: scheme.shards, byPartitionId: scheme.byPartitionId } : undefined;
  const order = relation.closed?.end;
  const read =
    relation.inputs.length === 1 && relation.timeline ? context.streamReads.get(relation.inputs[0]) : undefined;
  const position = read?.isTable === false ? read.position : undefined;
  const wanted = [
    ...(position ? [position] : []),
    ...selected.map(({ ref }) => ref),
    ...(routing?.keys ?? []),
    ...(order ? [order] : []),
  ];
  const input = lowering.exactly(
    draft,
    wanted.filter((ref, i) => indexOf(wanted, ref) === i),
  );
  const columns = selected.map(({ name: column, ref, spread }) => ({
    name: column,
    index: indexOf(input.columns, ref),
    type: ref.type,
    spread,
  }));
  return { name, input, columns, order, routing, position };
}

/** Once a header is written, a row of a live input that brings a new field has nowhere to put it. */
function rejectNewFields(context: Context, relation: Relation, steps: Steps, span: Span): void {
  const [requireFields] = entriesNamed(SCALARS, "require_fields", context.script.dialect);
  for (const spread of relation.entries.filter(isSpread)) {
    const { names, isFinal } = spread.allNames(span);
    const record = cast(context, { expr: spread.record(), span }, NESTED);
    const allowed = [...names, ...spread.except].map((field) => literal(field, STRING));
    if (!isFinal)
      steps.filter(callOf(requireFields, [record, ...allowed]), "the row has only the fields of the header");
  }
}

function checkSameColumns(catalog: Catalog, outputs: readonly Output[], span: Span): void {
  const latest = outputs[outputs.length - 1];
  const header = (output: Output) => output.columns.map((column) => column.name).join(", ");
  const first = outputs.find((output) => output.name === latest.name) as Output;
  if (catalog.output(latest.name).isTabular && header(first).toLowerCase() !== header(latest).toLowerCase()) {
    fail(
      "output_columns",
      `${latest.name} has the columns ${header(first)}, and this query gives ${header(latest)}`,
      span,
      "write it INTO another output, or write JSON Lines",
    );
  }
}
