import type * as Ec2 from '@aws-sdk/client-ec2';
import { ACCOUNT_ID, buildAccount, createRoute, DEMO_IDS, type DemoAccount, INSTANCE_NAME, REGION } from './account.ts';

export const RUNNER_IDS: Record<keyof typeof DEMO_IDS, string> = {
  ...DEMO_IDS,
  instance: 'i-0f1e2d3c4b5a69780',
  interface: 'eni-02b8d4f6a1c3e5790',
  vpc: 'vpc-07a3c9e1b5d2f8460',
  subnet: 'subnet-0e4a8c2f6b1d93570',
  securityGroup: 'sg-05e1a7c3f9b2d8460',
  acl: 'acl-08b4f2d6a9c1e3570',
  routeTable: 'rtb-03d7b1f5c9a2e6480',
  gateway: 'igw-06c2e8a4d1f7b3590',
};
export const PEERING_ID = 'pcx-04f8a2c6e1b3d5790';
export const WEB_CIDR = '10.0.0.0/16';
export const RUNNER_CIDR = '10.1.0.0/16';

/** Builds a copy of the default VPC and instance with other IDs, as `ci-runner` in 10.1.0.0/16. */
function buildRunnerVpc(routes: Ec2.Route[]): DemoAccount {
  const replacements = new Map<unknown, string>([
    ...Object.entries(DEMO_IDS).map(([kind, id]) => [id, RUNNER_IDS[kind as keyof typeof DEMO_IDS]] as const),
    [INSTANCE_NAME, 'ci-runner'],
    ['web', 'ci'],
  ]);
  const copy = JSON.parse(JSON.stringify(buildAccount({ publicIp: null, ingress: [], routes: [] })), (key, value) => {
    if (key.endsWith('Time')) return new Date(value);
    return typeof value === 'string' ? (replacements.get(value) ?? value.replace(/^(10\.|ip-10-)0/, '$11')) : value;
  }) as DemoAccount;
  copy.RouteTables[0]?.Routes?.push(...routes);
  return copy;
}

/** Adds a second VPC with a source instance to `account`. `routes` are that VPC's routes, excluding the local route. */
export function addRunnerVpc(account: DemoAccount, routes: Ec2.Route[]): DemoAccount {
  const runnerAccount = buildRunnerVpc(routes);
  const listNames = [
    'Instances',
    'NetworkInterfaces',
    'Vpcs',
    'Subnets',
    'SecurityGroups',
    'NetworkAcls',
    'RouteTables',
  ] as const;
  return {
    ...account,
    ...Object.fromEntries(listNames.map((name) => [name, [...account[name], ...runnerAccount[name]]])),
  };
}

/** Adds the runner's VPC to `account`, with a VPC peering connection and a route from the runner through it. */
export function addPeeredRunnerVpc(account: DemoAccount): DemoAccount {
  const buildVpcInfo = (VpcId: string, CidrBlock: string): Ec2.VpcPeeringConnectionVpcInfo => ({
    VpcId,
    CidrBlock,
    OwnerId: ACCOUNT_ID,
    Region: REGION,
  });
  return {
    ...addRunnerVpc(account, [createRoute(WEB_CIDR, { VpcPeeringConnectionId: PEERING_ID })]),
    VpcPeeringConnections: [
      {
        VpcPeeringConnectionId: PEERING_ID,
        Status: { Code: 'active' },
        RequesterVpcInfo: buildVpcInfo(RUNNER_IDS.vpc, RUNNER_CIDR),
        AccepterVpcInfo: buildVpcInfo(DEMO_IDS.vpc, WEB_CIDR),
      },
    ],
  };
}
