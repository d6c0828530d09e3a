import { expect, test } from 'vitest';
import { buildAccount, createRoute, DEMO_IDS, type DemoAccount, REGION } from '../../../src/cli/demo/account.ts';
import { createUnauthorizedError, type Ec2EndpointOptions } from '../../../src/cli/demo/ec2-endpoint.ts';
import { startFakeAws } from '../../support/fake-aws.ts';

async function collectNetwork(account: DemoAccount, options: Partial<Ec2EndpointOptions> = {}) {
  const { findTarget, calls } = await startFakeAws({ regions: { [REGION]: account }, ...options });
  const network = await (await findTarget(DEMO_IDS.instance)).collect();
  return { network, filterCalls: (name: string) => calls.filter(({ action }) => action === name) };
}

function buildAccountWithPrefixLists(): DemoAccount {
  const account = buildAccount({
    ingress: [{ IpProtocol: '-1', PrefixListIds: [{ PrefixListId: 'pl-1' }, { PrefixListId: 'pl-2' }] }],
    routes: [{ DestinationPrefixListId: 'pl-1', GatewayId: DEMO_IDS.gateway, State: 'active' }],
  });
  const PrefixListEntries = {
    'pl-1': [{ Cidr: '192.0.2.0/24' }, { Cidr: '203.0.113.0/24' }],
    'pl-2': [{ Cidr: '198.51.100.0/24' }],
  };
  return { ...account, PrefixListEntries };
}

test('reads every page of each prefix list once', async () => {
  const { network, filterCalls } = await collectNetwork(buildAccountWithPrefixLists(), { pageSize: 1 });
  expect(network.prefixLists.items).toMatchObject({
    'pl-1': { cidrs: ['192.0.2.0/24', '203.0.113.0/24'] },
    'pl-2': { cidrs: ['198.51.100.0/24'] },
  });
  expect(filterCalls('GetManagedPrefixListEntries')).toHaveLength(3);
});

test('records a denied prefix list as missing, and still reads the other lists', async () => {
  const { network } = await collectNetwork(buildAccountWithPrefixLists(), {
    intercept: (call) => (call.params.get('PrefixListId') === 'pl-1' ? createUnauthorizedError(call) : undefined),
  });
  expect(network.prefixLists.items).toMatchObject({
    'pl-1': { cidrs: { iamAction: 'ec2:GetManagedPrefixListEntries' } },
    'pl-2': { cidrs: ['198.51.100.0/24'] },
  });
});

test('distinguishes a detached internet gateway from a deleted one', async () => {
  const account = buildAccount({
    routes: [
      createRoute('0.0.0.0/0', { GatewayId: DEMO_IDS.gateway, State: 'blackhole' }),
      createRoute('192.0.2.0/24', { GatewayId: 'igw-0000000000000dead', State: 'blackhole' }),
    ],
  });
  account.InternetGateways[0]!.Attachments = [];
  const { internetGateways } = (await collectNetwork(account)).network;
  expect(internetGateways).toEqual({ items: { [DEMO_IDS.gateway]: expect.objectContaining({ vpcId: null }) } });
});

test('requests image metadata only for a deregistered AMI', async () => {
  const account = buildAccount();
  expect((await collectNetwork(account)).filterCalls('DescribeInstanceImageMetadata')).toEqual([]);
  const { network } = await collectNetwork({ ...account, Images: [], DeregisteredImages: account.Images });
  expect(network.instances.items[DEMO_IDS.instance].image).toMatchObject({ name: account.Images[0]!.Name });
  const withoutImage = await collectNetwork({ ...account, Images: [] });
  expect(withoutImage.network.instances.items[DEMO_IDS.instance].image).toHaveProperty('missing');
});

test('reads a NAT gateway only when a route targets it', async () => {
  expect((await collectNetwork(buildAccount())).filterCalls('DescribeNatGateways')).toEqual([]);
  const account = buildAccount({ routes: [createRoute('0.0.0.0/0', { NatGatewayId: 'nat-1' })] });
  const NatGatewayAddresses = [{ PublicIp: '198.51.100.9' }];
  account.NatGateways = [
    { NatGatewayId: 'nat-1', State: 'available', VpcId: DEMO_IDS.vpc, SubnetId: 'subnet-2', NatGatewayAddresses },
  ];
  const { natGateways, subnets } = (await collectNetwork(account)).network;
  expect(natGateways.items['nat-1']).toMatchObject({ subnetId: 'subnet-2', public: { ip: '198.51.100.9' } });
  expect(subnets.items['subnet-2'].vpcId).toBe(DEMO_IDS.vpc);
});

test('reads private IPv6 CIDR blocks from the subnet, without calling DescribeVpcs', async () => {
  const account = buildAccount();
  const Ipv6CidrBlock = '2600:1f18:1::/64';
  account.Subnets[0]!.Ipv6CidrBlockAssociationSet = [{ Ipv6CidrBlock, Ipv6AddressAttribute: 'private' }];
  const { network, filterCalls } = await collectNetwork(account);
  expect([network.subnets.items[DEMO_IDS.subnet].privateIpv6Cidrs, filterCalls('DescribeVpcs')]).toEqual([
    [Ipv6CidrBlock],
    [],
  ]);
});
