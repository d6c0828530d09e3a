import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, getKnownValue } from '../../../model/fact.ts';
import {
  lookUpResource,
  type NatGateway,
  type Network,
  type ResourceId,
  type ResourceTable,
} from '../../../model/network.ts';
import { indexResponseItems } from './lists.ts';
import { createPublicAccessResolver } from './public-access.ts';
import { type Ec2Responses, toFieldFact, toResource, toResourceTable } from './responses.ts';

function toPublicAddress(raw: ec2.NatGateway, id: ResourceId): NatGateway['public'] {
  if (raw.ConnectivityType === 'private') return null;
  if (raw.State !== 'available') return createMissingFact(`${id} is in the state "${raw.State}"`);
  const [firstAddress, secondAddress] = raw.NatGatewayAddresses ?? [];
  const ip = secondAddress
    ? createMissingFact(`${id} has several IP addresses`)
    : toFieldFact(firstAddress?.PublicIp, `the public IP of ${id}`);
  return { ip, isElastic: true, allocationId: firstAddress?.AllocationId };
}

function getRegionalRouting(responses: Ec2Responses, raw: ec2.NatGateway, id: ResourceId): NatGateway['regional'] {
  const vpcId = toFieldFact(raw.VpcId, `the VPC of ${id}`);
  return {
    routeTableId:
      raw.State === 'available'
        ? toFieldFact(raw.RouteTableId, `the route table of ${id}`)
        : createMissingFact(`${id} is in the state "${raw.State}"`),
    publicAccessBlock: createPublicAccessResolver(responses)({ subnetId: id, vpcId, raw: undefined, isShared: false }),
  };
}

export function normalizeNatGateways(responses: Ec2Responses): ResourceTable<NatGateway> {
  const index = indexResponseItems(responses, 'DescribeNatGateways');
  return toResourceTable(index, (raw, id) => ({
    ...toResource(id, raw),
    subnetId: toFieldFact(raw.SubnetId, `the subnet of ${id}`),
    public: toPublicAddress(raw, id),
    ...(raw.AvailabilityMode === 'regional' && { regional: getRegionalRouting(responses, raw, id) }),
  }));
}

/** Lists the NAT gateways that are the target of an active route of any of `subnetIds`. */
export function listRoutedNatGatewayIds({ subnets, routeTables }: Network, subnetIds: ResourceId[]): ResourceId[] {
  const tables = subnetIds.flatMap((id) => {
    const subnet = getKnownValue(lookUpResource(subnets, id));
    return (subnet && getKnownValue(lookUpResource(routeTables, subnet.routeTableId))) ?? [];
  });
  const targets = tables.flatMap(({ routes }) =>
    routes.flatMap(({ state, target }) => (state === 'active' && getKnownValue(target)) || []),
  );
  return [...new Set(targets.filter(({ kind }) => kind === 'nat-gateway').map(({ id }) => id))];
}
