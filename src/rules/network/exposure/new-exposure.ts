import { applyChanges } from '../../../engine/fix/apply.ts';
import type { RuleContext } from '../../../engine/rule-context.ts';
import { getAddressFamily, PUBLIC_ADDRESSES, toAddressSet } from '../../../model/address.ts';
import type { NetworkChange } from '../../../model/change.ts';
import { listInstanceInterfaces } from '../../../model/destination.ts';
import { getKnownValue } from '../../../model/fact.ts';
import {
  lookUpResource,
  type Network,
  type NetworkInterface,
  type ResourceId,
  type ResourceTable,
} from '../../../model/network.ts';
import { EPHEMERAL_PORTS } from '../../../model/ports.ts';
import { hasOverlap, intersectRanges } from '../../../model/ranges.ts';
import { deduplicateBy, memoizeByObject } from '../../../util/collections.ts';
import {
  isBroadRange,
  listIngressBlockers,
  listOpenSecurityGroups,
  listPublicIngresses,
  type PublicIngress,
} from './index.ts';

const SUBNET_WIDE_CHANGES: NetworkChange['kind'][] = [
  'attach-internet-gateway',
  'associate-route-table',
  'exclude-from-public-access-block',
];

/** Changes that expose nothing themselves, but that other changes depend on. */
const PREREQUISITE_CHANGES: NetworkChange['kind'][] = ['create-internet-gateway', 'renumber-acl-rule'];

/** Checks whether `change` can open whole subnets. A route or ACL rule for the caller alone cannot. */
function mayOpenSubnets(change: NetworkChange): boolean {
  return SUBNET_WIDE_CHANGES.includes(change.kind) || ('cidr' in change && isBroadRange(toAddressSet(change.cidr)));
}

function assignsPublicIp(
  change: NetworkChange,
): change is Extract<NetworkChange, { kind: 'add-elastic-ip' | 'assign-public-address' }> {
  return change.kind === 'add-elastic-ip' || change.kind === 'assign-public-address';
}

export function mayExpose(change: NetworkChange): boolean {
  return assignsPublicIp(change) || mayOpenSubnets(change);
}

function isBroadPublicCidr(cidr: string): boolean {
  const addresses = toAddressSet(cidr);
  return isBroadRange(intersectRanges(addresses, PUBLIC_ADDRESSES[getAddressFamily(addresses)]));
}

/** Checks whether `change` removes a blocker between the internet and `port` for every instance in a subnet. */
export function allowsInternetTraffic(change: NetworkChange, port: number): boolean {
  switch (change.kind) {
    case 'exclude-from-public-access-block':
      return change.mode === 'allow-bidirectional';
    case 'add-route':
    case 'replace-route':
      return change.target.kind === 'internet-gateway' && isBroadPublicCidr(change.cidr);
    case 'add-acl-rule': {
      const requiredPorts = change.egress ? EPHEMERAL_PORTS : [{ from: port, to: port }];
      return hasOverlap([change.ports], requiredPorts) && isBroadPublicCidr(change.cidr);
    }
    default:
      return SUBNET_WIDE_CHANGES.includes(change.kind);
  }
}

const indexInterfaces = memoizeByObject(({ items }: ResourceTable<NetworkInterface>) => ({
  byVpc: Map.groupBy(Object.values(items), ({ vpcId }) => getKnownValue(vpcId)),
  bySubnet: Map.groupBy(Object.values(items), ({ subnetId }) => getKnownValue(subnetId)),
}));

/** Lists the interfaces in the subnet or VPC that `change` names, or in `targetVpcId` if it names neither. */
function listAffectedInterfaces(
  change: NetworkChange,
  { interfaces }: Network,
  targetVpcId: ResourceId | undefined,
): NetworkInterface[] {
  const { byVpc, bySubnet } = indexInterfaces(interfaces);
  if ('subnetId' in change) return bySubnet.get(change.subnetId) ?? [];
  return byVpc.get('vpcId' in change ? change.vpcId : targetVpcId) ?? [];
}

/**
 * Builds a key that is equal for interfaces with the same internet reachability. Security groups have no deny rules, so
 * only the open ones are part of the key.
 */
function buildEquivalenceKey(context: RuleContext, nic: NetworkInterface): string {
  const openGroupIds = listOpenSecurityGroups(context, nic).map(({ securityGroup }) => securityGroup.id);
  // Without a public IP, the instance state determines whether the next start may assign one.
  const address =
    nic.addresses.some((entry) => entry.public) ||
    getKnownValue(lookUpResource(context.network.instances, nic.instanceId ?? ''))?.state;
  return JSON.stringify([nic.subnetId, openGroupIds, address, nic.ipv6Addresses.length > 0]);
}

/** Lists the public ingresses of `interfaceId` that nothing blocks. A stopped instance does not count as protected. */
function listExposedIngresses(context: RuleContext, network: Network, interfaceId: ResourceId): PublicIngress[] {
  const nic = getKnownValue(lookUpResource(network.interfaces, interfaceId));
  const instance = getKnownValue(lookUpResource(network.instances, nic?.instanceId ?? ''));
  const ingresses = nic && instance ? listPublicIngresses({ ...context, network, instance }, nic) : [];
  return ingresses.filter((ingress) => listIngressBlockers(ingress).every(({ layer }) => layer === 'instance'));
}

function simulateExposure(
  context: RuleContext,
  candidates: NetworkInterface[],
  changes: NetworkChange[],
): PublicIngress[] {
  const openInterfaces = candidates.filter((nic) => listOpenSecurityGroups(context, nic).length > 0);
  if (openInterfaces.length === 0) return [];
  const samples = deduplicateBy(openInterfaces, (nic) => buildEquivalenceKey(context, nic));
  // Applying a change copies the interface table, which has thousands of entries in a scan.
  const interfaces = { items: Object.fromEntries(samples.map((nic) => [nic.id, nic])) };
  const changedNetwork = applyChanges({ ...context.network, interfaces }, changes);
  return samples.flatMap(({ id }) => {
    const exposedAfter = listExposedIngresses(context, changedNetwork, id);
    const exposedBefore = exposedAfter.length > 0 ? listExposedIngresses(context, context.network, id) : [];
    return exposedAfter.filter(({ family }) => !exposedBefore.some((ingress) => ingress.family === family));
  });
}

/** The instances of a scan share one network, and most of them have the same results. */
const getExposureCache = memoizeByObject((_: Network) => new Map<string, PublicIngress[]>());

/** Lists the public ingresses that `changes` make reachable from the internet, on any known instance. */
export function listNewlyExposedIngresses(context: RuleContext, changes: NetworkChange[]): PublicIngress[] {
  const { network, instance, target } = context;
  const subnetChanges = changes.filter(
    (change) => mayOpenSubnets(change) || PREREQUISITE_CHANGES.includes(change.kind),
  );
  const getCachedIngresses = (scopeKey: string | undefined, computeIngresses: () => PublicIngress[]): PublicIngress[] =>
    getExposureCache(network).getOrInsertComputed(
      JSON.stringify([target.port.value, subnetChanges, scopeKey]),
      computeIngresses,
    );

  const vpcId = getKnownValue(listInstanceInterfaces(network, instance)[0]?.vpcId);
  const subnetIngresses = getCachedIngresses(vpcId, () => {
    const affectedInterfaces = subnetChanges
      .filter(mayOpenSubnets)
      .flatMap((change) => listAffectedInterfaces(change, network, vpcId));
    return simulateExposure(context, affectedInterfaces, subnetChanges);
  });
  const newAddressIngresses = changes.filter(assignsPublicIp).flatMap((change) => {
    const nic = getKnownValue(lookUpResource(network.interfaces, change.interfaceId));
    return nic
      ? getCachedIngresses(buildEquivalenceKey(context, nic), () =>
          simulateExposure(context, [nic], [...subnetChanges, change]),
        )
      : [];
  });
  return deduplicateBy(
    [...subnetIngresses, ...newAddressIngresses],
    ({ securityGroup, family }) => `${securityGroup.id} ${family}`,
  );
}
