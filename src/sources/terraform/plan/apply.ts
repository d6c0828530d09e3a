import { isDeepStrictEqual } from 'node:util';
import type { Evidence } from '../../../model/evidence.ts';
import { getKnownValue, isMissing } from '../../../model/fact.ts';
import type { Network, ResourceId } from '../../../model/network.ts';
import { getRuleKey, indexRuleLists, type NetworkRule, type RuleList } from '../../../model/rule-lists.ts';
import { hasInlineBlocks } from '../aws/arguments.ts';
import { buildAwsModel } from '../aws/index.ts';
import { type AwsModel, getPrimaryInterface, type LookupResults } from '../aws/model.ts';
import type { Configuration } from '../configuration.ts';
import type { ParsedPlan } from './json.ts';
import { buildStateConfiguration } from './prior.ts';
import { type ResourceRecord, RULE_LIST_ATTRIBUTES, RULE_OWNER_ARGUMENTS } from './records.ts';

const PRIOR_STATE_LOCATION = { file: '(prior state)', line: 1 };

function isRetained(plan: ParsedPlan, address: string): boolean {
  return !['create', 'delete', 'replace'].includes(plan.getAction(address));
}

/**
 * Checks whether a security group, network ACL or route table retains rules added manually or by another configuration.
 */
function retainsUnmanagedRules(plan: ParsedPlan, configuration: Configuration, { owner, block }: RuleList): boolean {
  const resource = configuration.findResource(owner.id);
  if (resource?.mode !== 'managed' || !isRetained(plan, owner.id)) return false;
  // The aws_default_* resources and inline blocks remove every rule that they do not list.
  if (resource.type.startsWith('aws_default_') || hasInlineBlocks(resource, block)) return false;
  const recordedRules = plan.resources.get(owner.id)?.attributes[block];
  return Array.isArray(recordedRules) && recordedRules.length > 0;
}

/**
 * Updates the rule lists of `planned` in place: removes the rules that the plan changes, and adds the retained
 * unmanaged rules of `prior`. `changing` contains only the current rules of the rule resources that the plan changes.
 */
function reconcileRules(
  plan: ParsedPlan,
  configuration: Configuration,
  { planned, prior, changing }: Record<'planned' | 'prior' | 'changing', Network>,
): void {
  const [priorLists, changingLists] = [indexRuleLists(prior), indexRuleLists(changing)];
  for (const [key, list] of indexRuleLists(planned)) {
    const { owner, rules } = list;
    // A rule resource has its own location; a looked-up or implicit rule has its owner's location.
    const isDeclared = ({ location }: NetworkRule, ruleList: RuleList): boolean =>
      location !== undefined && !isDeepStrictEqual(location, ruleList.owner.location);
    const changingList = changingLists.get(key);
    const staleKeys = new Set(changingList?.rules.filter((rule) => isDeclared(rule, changingList)).map(getRuleKey));
    const remainingRules = rules.filter((rule) => isDeclared(rule, list) || !staleKeys.has(getRuleKey(rule)));
    const knownKeys = new Set([...staleKeys, ...remainingRules.map(getRuleKey)]);
    const priorRules = retainsUnmanagedRules(plan, configuration, list) ? (priorLists.get(key)?.rules ?? []) : [];
    const unmanagedRules = priorRules.filter((rule) => !knownKeys.has(getRuleKey(rule)));
    rules.splice(
      0,
      rules.length,
      ...remainingRules,
      ...unmanagedRules.map((rule) => ({ ...rule, location: owner.location })),
    );
  }
}

/**
 * Copies auto-assigned public IPs from `prior` to `planned`. They are assigned at launch, so a later change to the
 * subnet has no effect on them.
 */
function preserveLaunchAddresses(planned: Network, prior: Network, instanceIds: ResourceId[]): void {
  for (const id of instanceIds) {
    const [priorAddress, plannedAddress] = [prior, planned].map(
      (network) => getPrimaryInterface(network, id)?.addresses[0],
    );
    if (
      !priorAddress ||
      !plannedAddress ||
      isMissing(priorAddress.public) ||
      priorAddress.public?.isElastic ||
      getKnownValue(plannedAddress.public)?.isElastic
    )
      continue;
    // An unknown public IP may be an Elastic IP.
    if (priorAddress.public || !isMissing(plannedAddress.public)) plannedAddress.public = priorAddress.public;
  }
}

/**
 * Adds the facts that only `plan` provides to `evaluation`: the prior network, and the undeclared rules and public IPs
 * that persist after apply.
 */
export function addPlanEvidence<
  T extends { evidence: Evidence; configuration: Configuration; lookupRequests: AwsModel['lookupRequests'] },
>(evaluation: T, plan: ParsedPlan | undefined, existing: LookupResults): T {
  if (!plan) return evaluation;
  const { evidence, configuration, lookupRequests } = evaluation;
  const buildStateModel = (records: ResourceRecord[]): AwsModel =>
    buildAwsModel(buildStateConfiguration(records, configuration, PRIOR_STATE_LOCATION), existing);
  const prior = buildStateModel(plan.prior);
  const isUnchangedRule = ({ type, address }: ResourceRecord): boolean =>
    type in RULE_OWNER_ARGUMENTS && ['keep', 'forget'].includes(plan.getAction(address));
  const omitRuleLists = (record: ResourceRecord): ResourceRecord => {
    const attributes = Object.entries(record.attributes).filter(([name]) => !RULE_LIST_ATTRIBUTES.includes(name));
    return { ...record, attributes: Object.fromEntries(attributes) };
  };
  const changing = buildStateModel(plan.prior.filter((record) => !isUnchangedRule(record)).map(omitRuleLists));
  const instanceIds = prior.instances
    .filter(({ id, resource }) => isRetained(plan, id) && resource.get('instance_state') !== 'stopped')
    .map(({ id }) => id);

  const network = structuredClone(evidence.network);
  reconcileRules(plan, configuration, { planned: network, prior: prior.network, changing: changing.network });
  preserveLaunchAddresses(network, prior.network, instanceIds);
  const terraform = { ...evidence.iac?.terraform, plan: { priorNetwork: prior.network, instanceIds } };
  const iac = { declarations: {}, ...evidence.iac, terraform };
  return {
    ...evaluation,
    evidence: { ...evidence, network, iac },
    lookupRequests: [...lookupRequests, ...prior.lookupRequests],
  };
}
