import * as ec2 from '@aws-sdk/client-ec2';
import { expect, onTestFinished, test } from 'vitest';
import { buildAccount, CALLER_IP, DEMO_IDS, REGION } from '../../../src/cli/demo/account.ts';
import {
  createUnauthorizedError,
  type Ec2EndpointOptions,
  startEc2Endpoint,
} from '../../../src/cli/demo/ec2-endpoint.ts';
import { generateDemoKey } from '../../../src/cli/demo/keys.ts';

async function startTestEndpoint(options: Partial<Ec2EndpointOptions> = {}) {
  const account = buildAccount({ key: generateDemoKey() });
  const endpoint = await startEc2Endpoint({ regions: { [REGION]: account, 'us-east-1': {} }, ...options });
  onTestFinished(endpoint.close);
  const credentials = { accessKeyId: 'a', secretAccessKey: 'b' };
  const createClient = (region: string) => new ec2.EC2({ region, endpoint: endpoint.url, credentials });
  return { account, endpoint, client: createClient(REGION), createClient };
}

test("returns the account's resources to the SDK", async () => {
  const { account, client } = await startTestEndpoint();
  account.PrefixListEntries['pl-1'] = [{ Cidr: '192.0.2.0/24' }];
  account.Addresses.push({ PublicIp: '192.0.2.1', AllocationId: 'eipalloc-1' });
  account.VpcBlockPublicAccessExclusions.push({ ExclusionId: 'vpcbpa-exclude-1', State: 'create-complete' });
  const responses = await Promise.all([
    client.describeSecurityGroups(),
    client.describeSubnets(),
    client.describeVpcs(),
    client.describeNetworkAcls(),
    client.describeRouteTables(),
    client.describeInternetGateways(),
    client.describeNetworkInterfaces(),
    client.describeAddresses(),
    client.describeImages(),
    client.describeKeyPairs({ IncludePublicKey: true }),
    client.describeVpcBlockPublicAccessOptions(),
    client.describeVpcBlockPublicAccessExclusions({ MaxResults: 100 }),
  ]);
  for (const { $metadata, ...response } of responses) {
    const [field] = Object.keys(response);
    expect(response).toEqual({ [field!]: (account as any)[field!] });
  }
  expect((await client.getManagedPrefixListEntries({ PrefixListId: 'pl-1' })).Entries).toEqual([
    { Cidr: '192.0.2.0/24' },
  ]);
  expect((await client.describeKeyPairs()).KeyPairs![0]!.PublicKey).toBeUndefined();
  expect((await client.describeInstanceStatus()).InstanceStatuses).toMatchObject([{ SystemStatus: { Status: 'ok' } }]);
  expect((await client.describeInstanceImageMetadata()).InstanceImageMetadata).toMatchObject([
    { ImageMetadata: { Name: account.Images[0]!.Name } },
  ]);
});

test('serves separate resources in each region', async () => {
  const { client, createClient, endpoint } = await startTestEndpoint();
  const InstanceIds = [DEMO_IDS.instance];
  expect((await client.describeInstances({ InstanceIds })).Reservations).toHaveLength(1);
  await expect(createClient('us-east-1').describeInstances({ InstanceIds })).rejects.toMatchObject({
    name: 'InvalidInstanceID.NotFound',
  });
  expect(endpoint.calls.map((call) => call.region)).toEqual([REGION, 'us-east-1']);
  expect((await client.describeRegions()).Regions!.map((region) => region.RegionName)).toEqual([REGION, 'us-east-1']);
});

test.each([
  ['web-1', 1],
  ['w*-?', 1],
  ['web\\*', 0],
  ['web.1', 0],
  ['WEB-1', 0],
])('the Name filter %s matches %i instances', async (value, count) => {
  const { client } = await startTestEndpoint();
  const { Reservations } = await client.describeInstances({ Filters: [{ Name: 'tag:Name', Values: [value] }] });
  expect(Reservations).toHaveLength(count);
});

test('escapes XML in a tag value', async () => {
  const { account, client } = await startTestEndpoint();
  const Tags = [{ Key: 'Name', Value: '</value>&amp;\r\n"é' }];
  account.Instances[0]!.Tags = Tags;
  expect((await client.describeInstances()).Reservations![0]!.Instances![0]!.Tags).toEqual(Tags);
});

test.each([
  [{ Filters: [{ Name: 'no-such-filter', Values: ['x'] }] }, 'InvalidParameterValue'],
  [{ MaxResults: 1000 }, 'InvalidParameterValue'],
  [{ RouteTableIds: [DEMO_IDS.routeTable], MaxResults: 5 }, 'InvalidParameterCombination'],
  [{ RouteTableIds: [DEMO_IDS.routeTable, 'rtb-0'] }, 'InvalidRouteTableID.NotFound'],
])('rejects the request %j', async (input, name) => {
  const { client } = await startTestEndpoint();
  await expect(client.describeRouteTables(input)).rejects.toMatchObject({ name });
});

test('paginates long lists', async () => {
  const { account, client } = await startTestEndpoint({ pageSize: 2 });
  account.Subnets = ['a', 'b', 'c'].map((SubnetId) => ({ SubnetId }));
  const pages = [];
  for await (const page of ec2.paginateDescribeSubnets({ client }, {})) pages.push(page.Subnets);
  expect(pages).toEqual([account.Subnets.slice(0, 2), account.Subnets.slice(2)]);
});

test('denies an intercepted call', async () => {
  const { client } = await startTestEndpoint({ intercept: createUnauthorizedError });
  await expect(client.describeVpcs()).rejects.toMatchObject({ name: 'UnauthorizedOperation' });
});

test("returns the caller's IP", async () => {
  const { endpoint } = await startTestEndpoint();
  expect(await (await fetch(endpoint.ipUrl)).text()).toBe(`${CALLER_IP}\n`);
});
