/** Plans a run whose inputs or outputs are services, or that keeps checkpoints. */

import type { Address, TableAddress, TopicAddress } from "../../connectors/addresses.ts";
import { addressOf, outputProfileOf } from "../../connectors/addresses.ts";
import type { InputOptions } from "../../connectors/files/file-input.ts";
import { FileInput } from "../../connectors/files/file-input.ts";
import { pipeOrigin } from "../../connectors/files/origin.ts";
import { sampleTopic } from "../../connectors/kafka/topic-sample.ts";
import { partitionsToWrite } from "../../connectors/kafka/topic-writer.ts";
import { identifier } from "../../connectors/postgres/connection.ts";
import { describeTable } from "../../connectors/postgres/table-source.ts";
import { fail } from "../../data/errors.ts";
import { JSON_LINES } from "../../formats/layout.ts";
import type { InputProfile, OutputProfile } from "../../plan/catalog.ts";
import { isCorrecting } from "../../plan/nodes.ts";
import { planScript } from "../../plan/planner.ts";
import type { CreateStream } from "../../sql/ast.ts";
import { parseScript } from "../../sql/script-parser.ts";
import type { ServiceInput } from "../feeds.ts";
import { declaredInput } from "../stream-definition.ts";
import type { FilePlan, RunInput } from "./file-plan.ts";
import { planOnFiles } from "./file-plan.ts";
import type { FileRequest } from "./file-request.ts";
import { isUrl } from "./file-request.ts";

export interface ServicePlan extends FilePlan {
  readonly sql: string;
  /** By the name of the input or output, in lower case. */
  readonly services: ReadonlyMap<string, ServiceInput>;
  readonly targets: ReadonlyMap<string, Address>;
}

const TRUSTED = { isTrusted: true };

export const addressOfUrl = (url: string): Address => addressOf([["url", url]], TRUSTED);

async function profileOfService(
  address: TopicAddress | TableAddress,
  options: InputOptions,
  declaration: CreateStream | undefined,
): Promise<InputProfile> {
  const { name, settings, eventTime, declared, isReference } = options;
  const listed = (names: readonly string[]): InputProfile => ({
    ...declaredInput(name, names, settings),
    eventTime,
    byteSize: Infinity,
  });
  if (address.service === "postgresql") {
    const columns = await describeTable(address);
    if (columns.length === 0) fail("no_such_table", `there is no table ${address.label}`);
    const sql = `create stream ${identifier(name)} (${columns.map((column) => `${identifier(column.name)} ${column.type}`)})`;
    return {
      ...listed(columns.map((column) => column.name)),
      isReference,
      declared: declaration ? undefined : parseScript(sql, "timeplus"),
    };
  }
  if (isReference)
    fail("usage", `${address.label} cannot be reference data`, undefined, `give it with -i, and join table(${name})`);
  const isDeclared = declaration !== undefined && !declaration.isPartial;
  if (isDeclared || (address.format ?? "json") !== "json")
    return { ...listed(isDeclared ? declared : ["raw"]), isTopic: true };
  const sample = await sampleTopic(address);
  const origin = pipeOrigin(address.label, async function* () {
    yield sample;
  });
  const { profile } = await FileInput.open([origin], {
    ...options,
    isLive: true,
    settings: { ...settings, input_format: "ndjson", encoding: "utf-8" },
  });
  return { ...profile, isTopic: true };
}

/** `known` are the profiles of an earlier run, as a live input's sample may have changed since. */
export async function planWithServices(
  request: FileRequest,
  known: readonly InputProfile[] = [],
): Promise<ServicePlan> {
  const [services, targets, outputs] = [
    new Map<string, ServiceInput>(),
    new Map<string, Address>(),
    new Map<string, OutputProfile>(),
  ];
  for (const [name, url] of [...request.outputs].filter(([, path]) => isUrl(path))) {
    const address = addressOfUrl(url);
    targets.set(name.toLowerCase(), address);
    outputs.set(
      name.toLowerCase(),
      outputProfileOf(address, address.service === "kafka" ? await partitionsToWrite(address, false) : undefined),
    );
  }
  const planned = await planOnFiles(request, {
    async open({ url, origins }, options, declaration): Promise<RunInput> {
      const { name, settings } = options;
      const earlier = known.find((profile) => profile.name === name);
      if (url === undefined) {
        const files = await FileInput.open(origins, options);
        return earlier && options.isLive ? Object.create(files, { profile: { value: earlier } }) : files;
      }
      const address = addressOfUrl(url);
      if (address.service === "webhook")
        fail("usage", `${address.label} cannot be an input`, undefined, "pipe it in, with -i -");
      services.set(name.toLowerCase(), {
        name,
        address,
        resolve: () => address,
        columns: declaration?.columns ?? [],
        settings,
      });
      const nothing = async () => {};
      const profile = earlier ?? (await profileOfService(address, options, declaration));
      return { options, parts: [], profile, survey: nothing, surveyTimelines: nothing, layoutOf: () => JSON_LINES };
    },
    plan(script, given) {
      const output = (name: string) => outputs.get(name.toLowerCase()) ?? given.output(name);
      const plannedAs = (corrects: boolean) =>
        planScript(script, { ...given, output, hasTimers: outputs.size > 0, view: { tag: "", corrects } });
      const corrected = plannedAs(true);
      const [obstacle] = corrected.plan.uncorrectable;
      if (obstacle === undefined || !isCorrecting(corrected.plan)) return corrected;
      const { plan, warnings } = plannedAs(false);
      return { plan, warnings: [...warnings, `late rows are left out and not corrected, as the job has ${obstacle}`] };
    },
  });
  const labelOf = (name: string) => services.get(name.toLowerCase())?.address.label;
  return {
    ...planned,
    sql: request.sql,
    services,
    targets,
    isLive: planned.isLive || planned.plan.inputs.some(({ read }) => read?.isTable === false),
    labels: { input: labelOf, output: (name) => targets.get(name.toLowerCase())?.label },
  };
}
