import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import { lookUpResource, type NatGateway, type NetworkInterface } from '../../model/network.ts';
import { EPHEMERAL_PORTS } from '../../model/ports.ts';
import { createInterfaceBinding, isInSameSubnet, toFlowEndpoint } from './caller.ts';
import { evaluateFilter } from './filter.ts';
import type { Flow, InterfaceBinding } from './flow.ts';
import { buildRouteClauses, getOutboundRouteAction, getSubnetRouteTable } from './routing.ts';

/** The two flows of a connection at a NAT gateway's subnet. */
interface NatLegs {
  /** From the instance to the gateway. */
  instanceToNat: Flow;
  /** From the gateway to the destination, on behalf of the instance. */
  natToInternet: Flow;
  /** A regional NAT gateway has no subnet, so no network ACL applies to either leg. */
  isRegional: boolean;
}

function createNatBinding({ network, target }: Flow, nat: NatGateway): InterfaceBinding {
  const nic: NetworkInterface = {
    id: nat.id,
    location: nat.location,
    ownerId: target.nic.ownerId,
    instanceId: null,
    deviceIndex: null,
    vpcId: target.nic.vpcId,
    subnetId: nat.subnetId,
    securityGroupIds: [],
    addresses: [
      { privateIp: createMissingFact(`the private IP of ${nat.id} is not known`), isPrimary: true, public: nat.public },
    ],
    ipv6Addresses: [],
  };
  const binding = createInterfaceBinding(network, nic, 'public', 0);
  if (!nat.regional) return binding;
  // The route checks read the route table and Block Public Access from a subnet, so the gateway is modeled as one.
  const { id, location, regional } = nat;
  const missingReason = createMissingFact(`${id} is a regional NAT gateway, which has no subnet`);
  return {
    ...binding,
    subnet: {
      id,
      location,
      vpcId: nic.vpcId,
      cidr: missingReason,
      zone: missingReason,
      aclId: missingReason,
      ...regional,
    },
  };
}

/** Returns the flows at the NAT gateway that the outbound `flow` definitely uses, or `undefined` if there is none. */
export function findNatLegs(flow: Flow): NatLegs | undefined {
  const { network, target, source, ports } = flow;
  if (flow.kind !== 'public') return undefined;
  const table = getKnownValue(getSubnetRouteTable(network, target.subnet));
  const clauses = buildRouteClauses(network, table?.routes ?? [], (route) => getOutboundRouteAction(flow, route));
  const { decision, allowedBy } = evaluateFilter(clauses, source, ports.request);
  const [id, secondId] = new Set(allowedBy.map((route) => getKnownValue(route.target)?.id));
  const nat =
    decision === 'open' && id && !secondId ? getKnownValue(lookUpResource(network.natGateways, id)) : undefined;
  if (!nat) return undefined;
  const natBinding = createNatBinding(flow, nat);
  const caller = toFlowEndpoint(target, 'private', true);
  const subnetPeers = isInSameSubnet(target, natBinding) === true ? caller.addresses : [];
  return {
    instanceToNat: {
      ...flow,
      kind: 'private',
      source: caller,
      target: natBinding,
      subnetPeers,
      isOutbound: false,
      isSameVpc: true,
    },
    natToInternet: { ...flow, target: natBinding, ports: { ...ports, reply: EPHEMERAL_PORTS }, isFromNat: true },
    isRegional: nat.regional !== undefined,
  };
}
