import * as v from 'valibot';
import type { Value } from '../../../parsers/hcl/values/value.ts';
import { isRecord } from '../../../util/collections.ts';
import { createDocumentError, parseJsonObject } from '../../../util/document.ts';
import {
  attributesSchema,
  collectAttributeSecrets,
  collectJsonStrings,
  keySchema,
  modeSchema,
  validateDocument,
} from './attributes.ts';
import { buildRecordSet, convertRecordedValue, type ResourceRecord, type ResourceRecordSet } from './records.ts';

/** The planned action on a resource instance. `forget` removes it from the state without destroying it. */
type PlanAction = 'create' | 'replace' | 'update' | 'delete' | 'forget' | 'keep';

/** A parsed plan. `resources`, `planned` and `supplier` describe the state after apply. */
export interface ParsedPlan extends ResourceRecordSet {
  variables: Map<string, Value>;
  /** The strings to mask in all output. */
  secrets: Set<string>;
  /** The refreshed state that the plan starts from. */
  prior: ResourceRecord[];
  getAction(address: string): PlanAction;
  /** Checks whether applying the plan runs the `when` provisioners of the resource at `address`. */
  runsProvisioners(address: string, when: 'create' | 'destroy'): boolean;
}

const identityFields = { address: v.string(), mode: modeSchema, type: v.string(), name: v.string(), index: keySchema };
const optionalUnknown = v.optional(v.unknown());
const priorResourceSchema = v.object({
  ...identityFields,
  deposed_key: optionalUnknown,
  values: v.nullish(attributesSchema, {}),
  sensitive_values: optionalUnknown,
});

interface PriorModule {
  address?: string;
  resources?: v.InferOutput<typeof priorResourceSchema>[];
  child_modules?: PriorModule[];
}

const priorModuleSchema: v.GenericSchema<unknown, PriorModule> = v.object({
  address: v.optional(v.string()),
  resources: v.optional(v.array(priorResourceSchema)),
  child_modules: v.optional(v.array(v.lazy(() => priorModuleSchema))),
});
const resourceChangeSchema = v.object({
  ...identityFields,
  module_address: v.optional(v.string(), ''),
  deposed: optionalUnknown,
  action_reason: optionalUnknown,
  change: v.object({
    actions: v.array(v.string()),
    after: v.nullish(attributesSchema, {}),
    after_unknown: optionalUnknown,
    after_sensitive: optionalUnknown,
  }),
});
const declaredVariablesSchema = v.record(v.string(), v.object({ sensitive: optionalUnknown }));
const planSchema = v.object({
  variables: v.optional(v.record(v.string(), v.object({ value: optionalUnknown })), {}),
  resource_changes: v.optional(v.array(resourceChangeSchema), []),
  prior_state: v.optional(v.object({ values: v.optional(v.object({ root_module: priorModuleSchema })) })),
  configuration: v.optional(v.object({ root_module: v.object({ variables: v.optional(declaredVariablesSchema) }) })),
});

const CREATE_PLAN_HINT =
  'Run "terraform plan -out=tfplan", and pass tfplan or the output of "terraform show -json tfplan".';

/** Describes why `text` is not a usable plan, as a predicate that follows the file name. */
function describeInvalidPlan(text: string, json: Record<string, unknown> | undefined): string | undefined {
  if (text.trim() === '') return 'is empty';
  if (/^\s*\{"@level"/.test(text)) return 'is the "-json" log of plan or apply, not a plan';
  if (/^\s*\[command\]/.test(text))
    return "starts with output from setup-terraform's wrapper: set terraform_wrapper: false";
  if (!json) return /^\s*\{/.test(text) ? 'is not valid JSON; it may be truncated' : 'is neither a saved plan nor JSON';
  if ('encrypted_data' in json) return 'is encrypted';
  if ('lineage' in json) return 'is a state file, not a plan';
  if (!('format_version' in json)) return 'is JSON, but not a plan';
  if (!('planned_values' in json || 'resource_changes' in json)) return 'describes a state, not a plan';
  if (!/^[01]\./.test(String(json.format_version))) return 'has a newer plan format than sshwhy supports';
  if (json.errored === true) return 'is a failed plan, which cannot be applied';
  return undefined;
}

function parseAction(actions: string[]): PlanAction {
  if (actions.includes('create')) return actions.length > 1 ? 'replace' : 'create';
  return (['update', 'delete', 'forget'] as const).find((action) => actions.includes(action)) ?? 'keep';
}

function listPriorResources(module: PriorModule | undefined, secrets: Set<string>): ResourceRecord[] {
  const moduleResources = (module?.resources ?? []).flatMap((resource): ResourceRecord[] => {
    const { address, mode, type, name, index: key, values: attributes } = resource;
    for (const secret of collectAttributeSecrets(attributes, resource.sensitive_values)) secrets.add(secret);
    return resource.deposed_key ? [] : [{ address, mode, type, name, key, module: module?.address ?? '', attributes }];
  });
  return [...moduleResources, ...(module?.child_modules ?? []).flatMap((child) => listPriorResources(child, secrets))];
}

/** Parses `text`, the output of `terraform show -json PLAN`. `source` names the plan in errors. */
export function parsePlan(text: string, source: string): ParsedPlan {
  const json = parseJsonObject(text);
  const problem = describeInvalidPlan(text, json);
  if (problem) throw createDocumentError('plan', `${source} ${problem}. ${CREATE_PLAN_HINT}`);
  const plan = validateDocument(planSchema, json, source, 'plan');

  const secrets = new Set<string>();
  const prior = listPriorResources(plan.prior_state?.values?.root_module, secrets);
  // Data sources read during planning, and resources excluded by -target, appear only in the prior state.
  const plannedResources = new Map(prior.map((resource) => [resource.address, resource]));
  const actions = new Map<string, PlanAction>();
  const destroyedAddresses = new Set<string>();
  for (const { address, mode, type, name, index: key, module_address: module, ...rest } of plan.resource_changes) {
    if (rest.deposed) continue;
    const { after: attributes, after_unknown: unknownMask, after_sensitive: sensitiveMask } = rest.change;
    const action = parseAction(rest.change.actions);
    actions.set(address, action);
    // Terraform runs no destroy provisioner on an object that is forgotten, already replaced or tainted.
    if (rest.change.actions[0] === 'delete' && rest.action_reason !== 'replace_because_tainted')
      destroyedAddresses.add(address);
    for (const secret of collectAttributeSecrets(attributes, sensitiveMask)) secrets.add(secret);
    if (action === 'delete' || action === 'forget') plannedResources.delete(address);
    else plannedResources.set(address, { address, mode, type, name, key, module, attributes, unknownMask });
  }

  const variables = new Map<string, Value>();
  for (const [name, variable] of Object.entries(plan.variables)) {
    variables.set(name, convertRecordedValue(variable.value));
    const declaration = plan.configuration?.root_module.variables?.[name];
    if (isRecord(declaration) && declaration.sensitive)
      for (const secret of collectJsonStrings(variable.value)) secrets.add(secret);
  }
  const getAction = (address: string): PlanAction => actions.get(address) ?? 'keep';
  const removedResources = prior.filter(({ address }) => !plannedResources.has(address));
  return {
    ...buildRecordSet([...plannedResources.values()], removedResources),
    variables,
    secrets,
    prior,
    getAction,
    runsProvisioners: (address, when) =>
      when === 'create' ? ['create', 'replace'].includes(getAction(address)) : destroyedAddresses.has(address),
  };
}
