import type { EC2, Instance, IpPermission, NetworkAclEntry } from '@aws-sdk/client-ec2';

// Translates a VPC's rules to nftables rules, so that the kernel decides which packets pass. It shares no code with
// sshwhy, so it is an independent check. It covers TCP over IPv4 between an instance and the internet.

const includesTcp = (protocol?: string) => ['-1', '6', 'tcp'].includes(String(protocol));
const formatPortMatch = (protocol?: string, from?: number, to?: number) =>
  protocol === '-1' ? '' : `tcp dport ${from}-${to}`;

function buildAclRules(entries: NetworkAclEntry[], isEgress: boolean) {
  return entries
    .filter((entry) => entry.Egress === isEgress && entry.CidrBlock && includesTcp(entry.Protocol))
    .sort((left, right) => left.RuleNumber! - right.RuleNumber!)
    .map(
      ({ CidrBlock, Protocol, PortRange, RuleAction }) =>
        `ip ${isEgress ? 'daddr' : 'saddr'} ${CidrBlock} ${formatPortMatch(Protocol, PortRange?.From, PortRange?.To)} ` +
        (RuleAction === 'allow' ? 'return' : 'drop'),
    );
}

function buildSecurityGroupRules(permissions: IpPermission[]) {
  return permissions
    .filter((permission) => includesTcp(permission.IpProtocol))
    .flatMap(({ IpRanges = [], IpProtocol, FromPort, ToPort }) =>
      IpRanges.map(({ CidrIp }) => `ip saddr ${CidrIp} ${formatPortMatch(IpProtocol, FromPort, ToPort)} return`),
    );
}

export async function buildVpcFilter(ec2: EC2, instance: Instance) {
  const vpcFilter = { Filters: [{ Name: 'vpc-id', Values: [instance.VpcId!] }] };
  const [{ NetworkAcls }, { RouteTables }, { SecurityGroups }, { InternetGateways }] = await Promise.all([
    ec2.describeNetworkAcls(vpcFilter),
    ec2.describeRouteTables(vpcFilter),
    ec2.describeSecurityGroups({ GroupIds: instance.NetworkInterfaces![0]!.Groups!.map((group) => group.GroupId!) }),
    ec2.describeInternetGateways({ Filters: [{ Name: 'attachment.vpc-id', Values: [instance.VpcId!] }] }),
  ]);
  const isAssociatedWithSubnet = (resource: { Associations?: { SubnetId?: string }[] }) =>
    resource.Associations?.some((association) => association.SubnetId === instance.SubnetId);
  const acl = NetworkAcls!.find(isAssociatedWithSubnet)!;
  const table =
    RouteTables!.find(isAssociatedWithSubnet) ??
    RouteTables!.find((routeTable) => routeTable.Associations?.some(({ Main }) => Main))!;
  const getPrefixLength = (cidr?: string) => Number(cidr!.split('/')[1]);
  const routes = table
    .Routes!.filter((route) => route.DestinationCidrBlock)
    .sort((left, right) => getPrefixLength(right.DestinationCidrBlock) - getPrefixLength(left.DestinationCidrBlock))
    .map(({ DestinationCidrBlock, GatewayId }) => {
      const isInternetRoute = InternetGateways!.some((gateway) => gateway.InternetGatewayId === GatewayId);
      return `ip daddr ${DestinationCidrBlock} ${isInternetRoute ? 'return' : 'drop'}`;
    });
  const formatChain = (name: string, rules: string[]) => `chain ${name} {\n${[...rules, 'drop'].join('\n')}\n}`;

  // Security groups are stateful, so they filter only the SYN packet that opens a connection.
  return `
    table ip vpc
    delete table ip vpc
    table ip vpc {
      ${formatChain('acl_in', buildAclRules(acl.Entries!, false))}
      ${formatChain('acl_out', buildAclRules(acl.Entries!, true))}
      ${formatChain('groups', buildSecurityGroupRules(SecurityGroups!.flatMap((group) => group.IpPermissions ?? [])))}
      ${formatChain('routes', routes)}
      chain arriving {
        type filter hook prerouting priority raw
        iifname "eth0" jump acl_in
        iifname "eth0" tcp flags & (syn | ack) == syn jump groups
      }
      chain leaving {
        type filter hook postrouting priority filter
        oifname "eth0" jump acl_out
        oifname "eth0" jump routes
      }
    }
  `;
}
