// The parts of the EC2 API that both the AWS source and the demo's endpoint implement.

/** Every EC2 call that sshwhy can make. All are read-only. */
export const EC2_OPERATIONS = [
  'DescribeAddresses',
  'DescribeAvailabilityZones',
  'DescribeImages',
  'DescribeInstanceAttribute',
  'DescribeInstanceConnectEndpoints',
  'DescribeInstanceImageMetadata',
  'DescribeInstanceStatus',
  'DescribeInstances',
  'DescribeInternetGateways',
  'DescribeKeyPairs',
  'DescribeManagedPrefixLists',
  'DescribeNatGateways',
  'DescribeNetworkAcls',
  'DescribeNetworkInterfaces',
  'DescribeRegions',
  'DescribeRouteTables',
  'DescribeSecurityGroupRules',
  'DescribeSecurityGroups',
  'DescribeSubnets',
  'DescribeTransitGatewayAttachments',
  'DescribeTransitGatewayRouteTables',
  'DescribeTransitGatewayVpcAttachments',
  'DescribeTransitGateways',
  'DescribeVpcBlockPublicAccessExclusions',
  'DescribeVpcBlockPublicAccessOptions',
  'DescribeVpcPeeringConnections',
  'DescribeVpcs',
  'GetConsoleOutput',
  'GetManagedPrefixListEntries',
  'SearchTransitGatewayRoutes',
] as const;

export type Ec2Operation = (typeof EC2_OPERATIONS)[number];

/** EC2 rejects a request whose filters have more values than this in total. */
export const MAX_FILTER_VALUES = 200;

/** Compiles an EC2 filter value: `*` matches any text, `?` zero or one character, and a backslash escapes either. */
export function compileFilterPattern(pattern: string): RegExp {
  const source = pattern.replace(/([*?]+)|\\?(.)/gsu, (_, wildcards: string | undefined, character: string) => {
    if (wildcards) return wildcards.includes('*') ? '.*' : `.{0,${wildcards.length}}`;
    return `\\u{${character.codePointAt(0)?.toString(16)}}`;
  });
  return new RegExp(`^${source}$`, 'su');
}
