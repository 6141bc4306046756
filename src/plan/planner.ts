import { fail, type Span } from "../data/errors.ts";
import { matchName } from "../data/suggest.ts";
import { NESTED, STRING } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { bindAcrossRows } from "./across-rows.ts";
import { scalarCall } from "./bind-expression.ts";
import { bindQuery, firstSelect, withSteps } from "./bind-query.ts";
import type { Catalog } from "./catalog.ts";
import { DELTA_FIELD, IDENTITY_FIELD } from "./catalog.ts";
import { cast } from "./coercion.ts";
import type { Context, StepDefinition } from "./context.ts";
import { isAddition, taggedIdentity } from "./corrections.ts";
import { type Draft, Namer, type Steps } from "./draft.ts";
import type { Ref } from "./expr.ts";
import { literal, refsOf } from "./expr.ts";
import { Lowering } from "./lower.ts";
import { checkFunction, withoutMacros } from "./macros.ts";
import { indexOf, type Output, type Plan } from "./nodes.ts";
import { closedEntries, isNamed, isSpread, named, type Relation } from "./relation.ts";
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
  const other =
    script.statements.find(({ kind }) => kind !== "query" && kind !== "createStream" && kind !== "createFunction") ??
    declarationsOf(script).find(({ isRandom, primaryKey }) => isRandom || primaryKey.length > 0);
  if (other !== undefined)
    fail(
      "needs_database",
      "this statement needs stored streams",
      "name" in other ? other.name.span : undefined,
      "use the library, or tidemark serve and tidemark sql",
    );
  for (const statement of script.statements) if (statement.kind === "createFunction") checkFunction(statement);
  if (queries.length === 0) fail("no_query", "the script has no SELECT");
  const base: Context = {
    script,
    catalog,
    namer: new Namer(),
    declarations: declarationsOf(script),
    inputColumns: new Map(),
    fieldSpellings: new Map(),
    streamReads: new Map(),
    readAfter: new Map(),
    eventTimes: new Set(),
    stamps: new Set(),
    binders: { query: bindQuery, acrossRows: bindAcrossRows },
    notes: new Set(),
    warnings: new Set(),
    uncorrectable: new Set(),
    steps: [],
    settings: {},
    emit: undefined,
    isTable: false,
    depth: 0,
  };
  const lowering = new Lowering(base.inputColumns, base.namer);
  const outputs: Output[] = [];
  let steps: readonly StepDefinition[] = [];
  for (const query of queries.map((each) => withoutMacros(base, each))) {
    const context = { ...base, steps };
    const written = outputNameOf(query);
    const name = matchName(written, outputs, (output) => output.name)[0]?.name ?? written;
    outputs.push(planOutput(context, lowering, name, bindQuery(context, query), query.span));
    checkSameColumns(catalog, outputs, query.span);
    // As in ASA, a step stays visible to the statements after its own.
    steps = withSteps(steps, query);
  }
  return {
    plan: {
      inputs: lowering.planInputs(base),
      outputs,
      lookups: lowering.lookups,
      notes: [...base.notes],
      uncorrectable: [...base.uncorrectable],
    },
    warnings: [...base.warnings],
  };
}

function planOutput(context: Context, lowering: Lowering, name: string, relation: Relation, span: Span): Output {
  const { isTabular, isSharded } = context.catalog.output(name);
  const steps = context.namer.stepsOver(relation.draft);
  if (isTabular) rejectNewFields(context, relation, steps, span);
  // A retraction must not pass for a row.
  const { updates } = relation;
  const showsDelta = () =>
    relation.entries.some(
      (entry) => isNamed(entry) && refsOf(entry.value(span)).some(({ label }) => label === DELTA_FIELD),
    );
  const deltas = updates?.isExplicit && !showsDelta() ? [named(DELTA_FIELD, updates.delta)] : [];
  const flow = updates && !updates.isExplicit && !showsDelta() ? updates.correction : undefined;
  const { view } = context.catalog;
  const corrections =
    flow && view
      ? [
          updates?.delta as Ref,
          steps.define(flow.isOwn ? flow.identity : taggedIdentity(context, flow.identity, view.tag), IDENTITY_FIELD),
        ]
      : [];
  if (updates && flow && !view) steps.filter(isAddition(updates.delta), "the row is no retraction");
  const selected = [...(isTabular ? closedEntries(relation, span) : relation.entries), ...deltas].map((entry) =>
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
  const order = relation.closed?.isEarly || updates?.correction ? undefined : relation.closed?.end;
  const read =
    context.streamReads.size === 1 && relation.timeline && !relation.mayRepeat
      ? context.streamReads.get(relation.inputs[0])
      : undefined;
  const position = read?.isTable === false ? read.position : undefined;
  const wanted = [
    ...(position ? [position] : []),
    ...selected.map(({ ref }) => ref),
    ...(routing?.keys ?? []),
    ...(order ? [order] : []),
    ...corrections,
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
  const [delta, identity] = corrections.map((ref) => indexOf(input.columns, ref));
  return {
    name,
    input,
    columns,
    order,
    routing,
    position,
    correction: corrections.length > 0 ? { delta, identity } : undefined,
  };
}

/** Once a header is written, a row of a live input that brings a new field has nowhere to put it. */
function rejectNewFields(context: Context, relation: Relation, steps: Steps, span: Span): void {
  for (const spread of relation.entries.filter(isSpread)) {
    const { names, isFinal } = spread.allNames(span);
    const record = cast(context, { expr: spread.record(), span }, NESTED);
    const allowed = [...names, ...spread.except].map((field) => literal(field, STRING));
    if (!isFinal)
      steps.filter(
        scalarCall(context, "require_fields", record, ...allowed),
        "the row has only the fields of the header",
      );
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
