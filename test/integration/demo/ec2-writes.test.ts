import { EC2 } from '@aws-sdk/client-ec2';
import { expect, onTestFinished, test } from 'vitest';
import { buildAccount, createTcpPermission, DEMO_IDS, REGION } from '../../../src/cli/demo/account.ts';
import {
  createUnauthorizedError,
  type Ec2EndpointOptions,
  startEc2Endpoint,
} from '../../../src/cli/demo/ec2-endpoint.ts';

const GroupId = DEMO_IDS.securityGroup;
const CIDR = '192.0.2.1/32';
const RULE = { GroupId, IpPermissions: [createTcpPermission(22, CIDR, 'temporary')] };

async function startTestEndpoint(options: Partial<Ec2EndpointOptions> = {}) {
  const account = buildAccount();
  const endpoint = await startEc2Endpoint({ regions: { [REGION]: account }, ...options });
  onTestFinished(endpoint.close);
  const credentials = { accessKeyId: 'a', secretAccessKey: 'b' };
  const client = new EC2({ region: REGION, endpoint: endpoint.url, credentials });
  return { account, original: structuredClone(account), client };
}

const expectError = (call: Promise<unknown>, name: string) => expect(call).rejects.toMatchObject({ name });

test.each(['Ingress', 'Egress'] as const)('adds, labels, finds and revokes an %s rule', async (direction) => {
  const { account, original, client } = await startTestEndpoint();
  const TagSpecifications = [{ ResourceType: 'security-group-rule' as const, Tags: [{ Key: 'a', Value: '1' }] }];
  const created = await client[`authorizeSecurityGroup${direction}`]({ ...RULE, TagSpecifications });
  const SecurityGroupRuleId = created.SecurityGroupRules![0]!.SecurityGroupRuleId!;
  const listRules = async (Name: string, value: string) =>
    (await client.describeSecurityGroupRules({ Filters: [{ Name, Values: [value] }] })).SecurityGroupRules;
  expect(await listRules('tag:a', '1')).toEqual(created.SecurityGroupRules);
  expect(await listRules('group-id', GroupId)).toHaveLength(3);
  await expectError(client[`authorizeSecurityGroup${direction}`](RULE), 'InvalidPermission.Duplicate');

  const Resources = [SecurityGroupRuleId];
  await client.createTags({ Resources, Tags: [{ Key: 'b', Value: '2' }] });
  await client.deleteTags({ Resources, Tags: [{ Key: 'a' }, { Key: 'b', Value: 'other' }] });
  const SecurityGroupRuleDescriptions = [{ SecurityGroupRuleId, Description: 'changed' }];
  await client[`updateSecurityGroupRuleDescriptions${direction}`]({ GroupId, SecurityGroupRuleDescriptions });
  expect(await listRules('security-group-rule-id', SecurityGroupRuleId)).toMatchObject([
    { IsEgress: direction === 'Egress', CidrIpv4: CIDR, FromPort: 22, Description: 'changed', Tags: [{ Key: 'b' }] },
  ]);

  const revokeRule = () => client[`revokeSecurityGroup${direction}`]({ GroupId, SecurityGroupRuleIds: Resources });
  await revokeRule();
  await expectError(revokeRule(), 'InvalidSecurityGroupRuleId.NotFound');
  expect(account).toEqual(original);
});

test('revoking a missing rule by its properties succeeds only in a default VPC', async () => {
  const { account, client } = await startTestEndpoint();
  await expectError(client.revokeSecurityGroupIngress(RULE), 'InvalidPermission.NotFound');
  account.Vpcs[0]!.IsDefault = true;
  expect((await client.revokeSecurityGroupIngress(RULE)).UnknownIpPermissions).toHaveLength(1);
});

test('rejects an invalid description and a rule over the quota, which a dry run does not check', async () => {
  const { account, original, client } = await startTestEndpoint();
  const IpPermissions = [createTcpPermission(22, CIDR, "o'clock")];
  await expectError(client.authorizeSecurityGroupIngress({ GroupId, IpPermissions }), 'InvalidParameterValue');
  account.RuleQuota = 1;
  await expectError(client.authorizeSecurityGroupIngress(RULE), 'RulesPerSecurityGroupLimitExceeded');
  await expectError(client.authorizeSecurityGroupIngress({ ...RULE, DryRun: true }), 'DryRunOperation');
  expect(account.SecurityGroups).toEqual(original.SecurityGroups);
});

test('a denial applies to a dry run too', async () => {
  const { client } = await startTestEndpoint({ intercept: createUnauthorizedError });
  await expectError(client.authorizeSecurityGroupIngress({ ...RULE, DryRun: true }), 'UnauthorizedOperation');
});

test('creates and deletes a network ACL entry and a route, once each', async () => {
  const { account, original, client } = await startTestEndpoint();
  const entryKey = { NetworkAclId: DEMO_IDS.acl, RuleNumber: 90, Egress: true };
  const entry = { RuleAction: 'allow', Protocol: '6', CidrBlock: CIDR, PortRange: { From: 1, To: 2 } } as const;
  const routeKey = { RouteTableId: DEMO_IDS.routeTable, DestinationCidrBlock: CIDR };
  const route = { ...routeKey, GatewayId: DEMO_IDS.gateway };
  await client.createNetworkAclEntry({ ...entryKey, ...entry });
  await client.createRoute(route);
  expect(account.NetworkAcls[0]!.Entries!.at(-1)).toEqual({ ...entry, RuleNumber: 90, Egress: true });
  expect(account.RouteTables[0]!.Routes!.at(-1)).toMatchObject({ GatewayId: DEMO_IDS.gateway, State: 'active' });
  await expectError(client.createNetworkAclEntry({ ...entryKey, ...entry }), 'NetworkAclEntryAlreadyExists');
  await expectError(client.createRoute(route), 'RouteAlreadyExists');
  await client.deleteNetworkAclEntry(entryKey);
  await client.deleteRoute(routeKey);
  await expectError(client.deleteNetworkAclEntry(entryKey), 'InvalidNetworkAclEntry.NotFound');
  await expectError(client.deleteRoute(routeKey), 'InvalidRoute.NotFound');
  expect(account).toEqual(original);
});
