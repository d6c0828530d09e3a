import type * as Ec2 from '@aws-sdk/client-ec2';
import ipaddr from 'ipaddr.js';
import { CALLER_IP, DEMO_IDS, type DemoAccount } from './account.ts';

// Shares no code with the engine, so that the demo's connections are an independent check of a fix.

/** In the default range of ephemeral ports of Linux, macOS and Windows. */
const CLIENT_PORT = 50_000;

function containsCaller(cidr: string | undefined): boolean {
  return cidr !== undefined && ipaddr.IPv4.parse(CALLER_IP).match(ipaddr.IPv4.parseCIDR(cidr));
}

function matchesTcpPort(port: number, protocol: string | undefined, from = 0, to = 0): boolean {
  return protocol === '-1' || ((protocol === 'tcp' || protocol === '6') && from <= port && port <= to);
}

function isAllowedByAcl({ Entries = [] }: Ec2.NetworkAcl, isEgress: boolean, port: number): boolean {
  const entry = Entries.toSorted((left, right) => Number(left.RuleNumber) - Number(right.RuleNumber)).find(
    ({ Egress, CidrBlock, Protocol, PortRange }) =>
      Egress === isEgress &&
      containsCaller(CidrBlock) &&
      matchesTcpPort(port, Protocol, PortRange?.From, PortRange?.To),
  );
  return entry?.RuleAction === 'allow';
}

function hasReturnRoute({ Routes = [] }: Ec2.RouteTable): boolean {
  const getPrefixLength = (route: Ec2.Route): number => Number(route.DestinationCidrBlock?.split('/')[1]);
  const [route] = Routes.filter(({ DestinationCidrBlock }) => containsCaller(DestinationCidrBlock)).sort(
    (left, right) => getPrefixLength(right) - getPrefixLength(left),
  );
  return route?.GatewayId === DEMO_IDS.gateway;
}

/** Checks whether the security group, network ACL and routes let `CALLER_IP` reach `port` on the public instance. */
export function isReachableFromCaller(account: DemoAccount, port: number): boolean {
  const groupId = account.Instances.find(({ PublicIpAddress }) => PublicIpAddress)?.SecurityGroups?.[0]?.GroupId;
  const permissions = account.SecurityGroups.find(({ GroupId }) => GroupId === groupId)?.IpPermissions ?? [];
  const [acl = {}] = account.NetworkAcls;
  return (
    permissions.some(
      ({ IpProtocol, FromPort, ToPort, IpRanges }) =>
        matchesTcpPort(port, IpProtocol, FromPort, ToPort) && IpRanges?.some(({ CidrIp }) => containsCaller(CidrIp)),
    ) &&
    isAllowedByAcl(acl, false, port) &&
    isAllowedByAcl(acl, true, CLIENT_PORT) &&
    hasReturnRoute(account.RouteTables[0] ?? {})
  );
}
