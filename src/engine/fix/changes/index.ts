import type { NetworkChange } from '../../../model/change.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { RuleContext } from '../../rule-context.ts';
import { addAclRule, renumberAclRule } from './acl-rule.ts';
import type { ChangeDefinition } from './definition.ts';
import { attachGroup } from './group-attachment.ts';
import { addGroupRule, removeGroupRule } from './group-rule.ts';
import { startInstance } from './instance-state.ts';
import { attachInternetGateway, createInternetGateway } from './internet-gateway.ts';
import { acceptPeering } from './peering.ts';
import { excludeFromPublicAccessBlock } from './public-access-block.ts';
import { addElasticIp, assignPublicAddress } from './public-ip.ts';
import { addRoute, associateRouteTable, replaceRoute } from './route.ts';
import { addAttachmentSubnet, addTransitRoute, associateTransitTable, replaceTransitRoute } from './transit-gateway.ts';

const DEFINITIONS: { [Kind in NetworkChange['kind']]: ChangeDefinition<Kind> } = {
  'start-instance': startInstance,
  'add-elastic-ip': addElasticIp,
  'assign-public-address': assignPublicAddress,
  'create-internet-gateway': createInternetGateway,
  'attach-internet-gateway': attachInternetGateway,
  'add-route': addRoute,
  'replace-route': replaceRoute,
  'associate-route-table': associateRouteTable,
  'exclude-from-public-access-block': excludeFromPublicAccessBlock,
  'add-acl-rule': addAclRule,
  'renumber-acl-rule': renumberAclRule,
  'add-group-rule': addGroupRule,
  'remove-group-rule': removeGroupRule,
  'attach-group': attachGroup,
  'accept-peering': acceptPeering,
  'add-transit-route': addTransitRoute,
  'replace-transit-route': replaceTransitRoute,
  'associate-transit-table': associateTransitTable,
  'add-attachment-subnet': addAttachmentSubnet,
};

export function getChangeDefinition({ kind }: NetworkChange): ChangeDefinition<NetworkChange['kind']> {
  return DEFINITIONS[kind] as ChangeDefinition<NetworkChange['kind']>;
}

/** Returns the ID of the resource that `change` modifies. */
export function getChangedResourceId(change: NetworkChange, context: RuleContext): ResourceId {
  return getChangeDefinition(change).getResourceId(change, context);
}
