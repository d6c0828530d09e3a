import { getChangeDefinition } from '../../engine/fix/changes/index.ts';
import { type AdditionChange, buildRuleTags, formatRuleDescription, type RuleLabel } from '../../model/addition.ts';
import type { Tag } from '../../model/lease.ts';
import { createEmptyNetwork } from '../../model/network.ts';
import type { AwsCall } from '../../sources/aws/index.ts';

/** An addition and its inverse are one call each, which does not depend on the network. */
function buildCall(change: AdditionChange, method: 'listCalls' | 'listUndoCalls', description?: string): AwsCall {
  const calls = getChangeDefinition(change)[method]?.(change, { network: createEmptyNetwork(), description }) ?? [];
  if (calls[0] && calls.length === 1) return calls[0];
  throw new Error(`${method} returned ${calls.length} calls for ${change.kind}; expected 1`);
}

/** `label` and `extraTags` apply only to a security group rule. */
export function buildCreateCall(change: AdditionChange, label: RuleLabel, extraTags: Tag[]): AwsCall {
  const { operation, input } = buildCall(change, 'listCalls', formatRuleDescription(label));
  if (change.kind !== 'add-group-rule') return { operation, input };
  const TagSpecifications = [{ ResourceType: 'security-group-rule', Tags: [...buildRuleTags(label), ...extraTags] }];
  return { operation, input: { ...input, TagSpecifications } };
}

/** With `ruleId`, a security group rule is revoked by ID, which never matches a rule that has replaced it. */
export function buildDeleteCall(change: AdditionChange, ruleId?: string): AwsCall {
  const { operation, input } = buildCall(change, 'listUndoCalls');
  if (change.kind !== 'add-group-rule' || !ruleId) return { operation, input };
  return { operation, input: { GroupId: change.securityGroupId, SecurityGroupRuleIds: [ruleId] } };
}
