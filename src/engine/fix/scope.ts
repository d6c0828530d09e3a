import type { NetworkChange } from '../../model/change.ts';
import type { AwsScope } from '../../model/evidence.ts';
import { type Fact, getKnownValue } from '../../model/fact.ts';
import { type Network, parseZoneRegion, type ResourceId, type ResourceTable } from '../../model/network.ts';
import type { RuleContext } from '../rule-context.ts';
import { getChangedResourceId } from './changes/index.ts';

/**
 * Finds a VPC in the region of resource `id`: its own, a peering's accepter, or one attached to its transit gateway.
 */
function findVpcInSameRegion(network: Network, id: ResourceId): Fact<ResourceId | null> | undefined {
  const { interfaces, subnets, securityGroups, acls, routeTables, transitAttachments, transitRouteTables } = network;
  const nicId = network.instances.items[id]?.interfaceIds[0] ?? id;
  const vpcResource = [subnets, securityGroups, acls, routeTables].find(({ items }) => items[id])?.items[id];
  const resource = vpcResource ?? interfaces.items[nicId] ?? network.peerings.items[id]?.sides[1];
  if (resource) return resource.vpcId;
  const gatewayId = getKnownValue((transitAttachments.items[id] ?? transitRouteTables.items[id])?.gatewayId);
  return Object.values(transitAttachments.items).find(
    (attachment) => attachment.gatewayId === gatewayId && getKnownValue(attachment.vpcId),
  )?.vpcId;
}

function findVpcRegion({ peerings, subnets }: Network, vpcId: ResourceId): string | undefined {
  const sides = Object.values(peerings.items).flatMap((peering) => peering.sides);
  const subnet = Object.values(subnets.items).find(
    (candidate) => candidate.vpcId === vpcId && getKnownValue(candidate.zone),
  );
  return (
    getKnownValue(sides.find((side) => side.vpcId === vpcId && getKnownValue(side.region))?.region) ??
    parseZoneRegion(getKnownValue(subnet?.zone))
  );
}

/** Returns the account that owns the resource modified by `change`, if it differs from the target's account. */
export function findCrossAccountOwner(change: NetworkChange, context: RuleContext): string | undefined {
  const { network, target, instance } = context;
  const id = getChangedResourceId(change, context);
  const tables: ResourceTable<object>[] = Object.values(network);
  const accepter = network.peerings.items[id]?.sides[1];
  const item: { ownerId?: string } | undefined = accepter ?? tables.map(({ items }) => items?.[id]).find(Boolean);
  const targetAccount = target.scope?.account?.value ?? instance?.ownerId;
  return targetAccount && item?.ownerId !== targetAccount ? item?.ownerId : undefined;
}

export function formatProfilePlaceholder(account: string): string {
  return `PROFILE_FOR_${account}`;
}

/** Resolves the region and profile in which to apply `change`. The remote end of a path may be outside `scope`. */
export function resolveChangeScope(change: NetworkChange, context: RuleContext, scope: AwsScope): AwsScope {
  const { network, target } = context;
  const vpcId =
    'vpcId' in change
      ? change.vpcId
      : getKnownValue(findVpcInSameRegion(network, getChangedResourceId(change, context)));
  const isTargetVpc = vpcId === network.interfaces.items[target.destination?.interfaceId ?? '']?.vpcId;
  const region = vpcId && !isTargetVpc && findVpcRegion(network, vpcId);
  const account = findCrossAccountOwner(change, context);
  return {
    ...scope,
    ...(region && { region: { value: region, origin: { kind: 'vpc', name: vpcId } } }),
    ...(account && { profile: { value: formatProfilePlaceholder(account), origin: { kind: 'placeholder' } } }),
  };
}
