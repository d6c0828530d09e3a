import type { ResourceTable } from '../../../model/network.ts';
import type { ConnectEndpoint } from '../../../model/vpc-links.ts';
import { indexResponseItems } from './lists.ts';
import { type Ec2Responses, indexResponse, toEnumFact, toFieldFact, toResource, toResourceTable } from './responses.ts';

const STATES = ['create', 'update', 'delete'].flatMap((verb) =>
  ['in-progress', 'complete', 'failed'].map((stage) => `${verb}-${stage}`),
);

export function normalizeConnectEndpoints(responses: Ec2Responses): ResourceTable<ConnectEndpoint> {
  const endpoints = indexResponseItems(responses, 'DescribeInstanceConnectEndpoints');
  const interfaces = indexResponse(
    responses,
    'DescribeNetworkInterfaces',
    (response) => (endpoints.items.size > 0 ? response.NetworkInterfaces : []),
    (raw) => raw.NetworkInterfaceId,
  );
  return toResourceTable(endpoints, (raw, id) => {
    const [firstInterfaceId = '', secondInterfaceId] = raw.NetworkInterfaceIds ?? [];
    return {
      ...toResource(id, raw),
      vpcId: toFieldFact(raw.VpcId, `the VPC of ${id}`),
      subnetId: toFieldFact(raw.SubnetId, `the subnet of ${id}`),
      state: toEnumFact(raw.State, STATES, `the state of ${id}`),
      securityGroupIds: toFieldFact(raw.SecurityGroupIds, `the security groups of ${id}`),
      preservesClientIp: toFieldFact(raw.PreserveClientIp, `the client IP preservation setting of ${id}`),
      dnsName: raw.DnsName,
      fipsDnsName: raw.FipsDnsName,
      privateIp: secondInterfaceId ? undefined : interfaces.items.get(firstInterfaceId)?.PrivateIpAddress,
      ...(raw.IpAddressType === 'ipv6' && { isIpv6Only: true as const }),
    };
  });
}
