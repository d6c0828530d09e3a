import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { buildAccount, DEMO_IDS, REGION } from '../../../src/cli/demo/account.ts';
import { createUnauthorizedError } from '../../../src/cli/demo/ec2-endpoint.ts';
import type { LookupRequest } from '../../../src/sources/terraform/aws/model.ts';
import { evaluateConfiguration } from '../../../src/sources/terraform/eval/index.ts';
import { loadModules } from '../../../src/sources/terraform/load/modules.ts';
import { buildWithAwsLookups } from '../../../src/sources/terraform/lookup/index.ts';
import { CREDENTIAL_CASES, setUpCredentials } from '../../support/credential-cases.ts';
import { startFakeAws } from '../../support/fake-aws.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

/** Evaluates `expression` in a resource, with AWS lookups for its data sources and for `extraLookups`. */
async function evaluateWithLookups(
  hcl: string,
  expression: string,
  env: Record<string, string>,
  extraLookups: [LookupRequest['kind'], string][] = [],
) {
  const dir = createDirectoryWithFiles({
    'main.tf': `${hcl}\nresource "aws_instance" "a" {\n it = ${expression}\n}\n`,
  });
  const root = await loadModules({ dir });
  let builds = 0;
  return buildWithAwsLookups(
    ({ supplier, existing }) => {
      const request = { root, rootDir: dir, variables: new Map(), env: {}, suppliers: [supplier] };
      const resource = evaluateConfiguration(request).findResource('aws_instance.a')!;
      const lookupRequests = extraLookups.map(([kind, id]) => ({ kind, id, resource }));
      return { value: resource.get('it'), existing, resource, lookupRequests, builds: ++builds };
    },
    { env: { HOME: dir, AWS_EC2_METADATA_DISABLED: 'true', ...env }, deadline: Date.now() + 20_000 },
  );
}

const CHAINED_DATA_SOURCES = `
data "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
data "aws_subnets" "all" {
  filter {
    name   = "vpc-id"
    values = [data.aws_vpc.main.id]
  }
}
data "aws_availability_zones" "all" { state = "available" }
data "aws_security_group" "unused" { name = "web" }`;

test('resolves one level of dependent data sources per round, and skips unreferenced ones', async () => {
  const { env, calls } = await startFakeAws();
  const result = await evaluateWithLookups(
    CHAINED_DATA_SOURCES,
    '[data.aws_subnets.all.ids, data.aws_availability_zones.all.names]',
    env,
  );
  expect(result).toMatchObject({ value: [[DEMO_IDS.subnet], [`${REGION}a`]], builds: 3 });
  expect(calls.map(({ action }) => action)).not.toContain('DescribeSecurityGroups');
});

test('lists the IDs of the VPCs that match a filter', async () => {
  const { env } = await startFakeAws();
  const hcl = 'data "aws_vpcs" "all" {\n filter {\n name = "cidr"\n values = ["10.0.0.0/16"]\n }\n}';
  expect((await evaluateWithLookups(hcl, 'data.aws_vpcs.all.ids', env)).value).toEqual([DEMO_IDS.vpc]);
});

test("reads the default VPC's network, and an unknown ID does not affect other lookups", async () => {
  const account = buildAccount();
  account.Vpcs[0]!.IsDefault = true;
  Object.assign(account.Subnets[0]!, { DefaultForAz: true, MapPublicIpOnLaunch: true });
  const { env } = await startFakeAws({ regions: { [REGION]: account } });
  const { existing, resource } = await evaluateWithLookups('', '1', env, [
    ['default-vpc', ''],
    ['security-group', 'sg-00000000'],
    ['security-group', DEMO_IDS.securityGroup],
    ['interface', DEMO_IDS.interface],
    ['image', DEMO_IDS.image],
  ]);
  expect(existing.getRegionDefaults(resource)).toMatchObject({
    defaultVpc: {
      id: DEMO_IDS.vpc,
      subnetIds: [DEMO_IDS.subnet],
      mainRouteTableId: DEMO_IDS.routeTable,
      aclId: DEMO_IDS.acl,
    },
    publicAccessBlock: { mode: 'off' },
  });
  expect(Object.keys(existing.network.securityGroups.items)).toEqual([DEMO_IDS.securityGroup]);
  expect(existing.network.interfaces.items[DEMO_IDS.interface]).toMatchObject({
    securityGroupIds: [DEMO_IDS.securityGroup],
  });
  expect(existing.launchDefaults[DEMO_IDS.subnet]).toEqual({ publicIp: true, ipv6: false });
  expect(existing.images[DEMO_IDS.image]).toMatchObject({ name: expect.stringContaining('ubuntu') });
});

test('selects the newest matching AMI, and is unknown for several matches without most_recent', async () => {
  const Images = ['a-1', 'a-2', 'b-3'].map((Name, index) => ({
    Name,
    ImageId: `ami-${index}`,
    CreationDate: `202${index}`,
  }));
  const { env } = await startFakeAws({ regions: { [REGION]: { Images } } });
  const buildAmiDataSource = (isMostRecent: boolean) =>
    `data "aws_ami" "a" {\n owners = ["self"]\n name_regex = "^a-"\n most_recent = ${isMostRecent}\n}`;
  expect((await evaluateWithLookups(buildAmiDataSource(true), 'data.aws_ami.a.id', env)).value).toBe('ami-1');
  expect((await evaluateWithLookups(buildAmiDataSource(false), 'data.aws_ami.a.id', env)).value).toHaveProperty(
    'reason',
    expect.stringMatching(/2 resources/),
  );
});

test("uses each provider's region, profile and role for its lookups", async () => {
  const regions = { [REGION]: buildAccount(), 'us-west-2': buildAccount() };
  const { env, calls, HOME } = await startFakeAws(
    { regions },
    '[profile ops]\naws_access_key_id=OPS\naws_secret_access_key=x\n',
  );
  const requests: string[] = [];
  const sts = createServer(async (request, response) => {
    requests.push(`${request.headers.authorization} ${await text(request)}`);
    const keys = '<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>x</SecretAccessKey><SessionToken>x</SessionToken>';
    response.end(
      `<AssumeRoleResponse><AssumeRoleResult><Credentials>${keys}</Credentials></AssumeRoleResult></AssumeRoleResponse>`,
    );
  });
  await once(sts.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void sts.close());
  const hcl = `
provider "aws" {
  alias   = "west"
  region  = "us-west-2"
  profile = "ops"
  assume_role { role_arn = "arn:aws:iam::123456789012:role/deploy" }
}
data "aws_subnet" "here" {}
data "aws_subnet" "west" { provider = aws.west }`;
  const { value } = await evaluateWithLookups(hcl, '[data.aws_subnet.here.id, data.aws_subnet.west.id]', {
    ...env,
    AWS_CONFIG_FILE: `${HOME}/config`,
    AWS_ENDPOINT_URL_STS: `http://127.0.0.1:${(sts.address() as AddressInfo).port}`,
  });
  expect(value).toEqual([DEMO_IDS.subnet, DEMO_IDS.subnet]);
  expect(requests).toEqual([expect.stringMatching(/Credential=OPS.*role%2Fdeploy/)]);
  expect(calls.map(({ region, accessKeyId }) => `${region} ${accessKeyId}`).sort()).toEqual([
    `${REGION} ${env.AWS_ACCESS_KEY_ID}`,
    'us-west-2 ROLE',
  ]);
});

test("selects a profile's credentials in Terraform's order", async () => {
  const setup = CREDENTIAL_CASES.find(({ name }) => name === 'a process and keys in the config file')!;
  const { env, accessKeys, close } = await setUpCredentials(setup);
  onTestFinished(close);
  const { HOME, AWS_ENDPOINT_URL } = env;
  await evaluateWithLookups('data "aws_subnet" "a" {}', 'data.aws_subnet.a.id', {
    HOME,
    AWS_ENDPOINT_URL,
    AWS_REGION: REGION,
  });
  expect([...accessKeys]).toEqual([setup.expected.terraform]);
});

test("sends assume_role's source identity and known tags to STS", async () => {
  const { env, assumeRoleRequests, close } = await setUpCredentials({});
  onTestFinished(close);
  const hcl = `variable "unset" {}
provider "aws" {
  region     = "eu-west-1"
  access_key = "KEY"
  secret_key = "secret"
  assume_role {
    role_arn            = "arn:aws:iam::123456789012:role/deploy"
    source_identity     = "alice"
    tags                = { team = "ops", tier = 1, owner = var.unset }
    transitive_tag_keys = ["team", "owner"]
  }
}
data "aws_subnet" "a" {}`;
  await evaluateWithLookups(hcl, 'data.aws_subnet.a.id', { AWS_ENDPOINT_URL: env.AWS_ENDPOINT_URL });
  expect([...assumeRoleRequests[0]!].filter(([name]) => /Tag|SourceIdentity/.test(name)).sort()).toEqual([
    ['SourceIdentity', 'alice'],
    ['Tags.member.1.Key', 'team'],
    ['Tags.member.1.Value', 'ops'],
    ['Tags.member.2.Key', 'tier'],
    ['Tags.member.2.Value', '1'],
    ['TransitiveTagKeys.member.1', 'team'],
  ]);
});

test('a failed lookup leaves a symbolic reference with the reason', async () => {
  const { env, url, calls } = await startFakeAws({ intercept: createUnauthorizedError });
  const getFailureReason = async (provider: string, lookupEnv: Record<string, string>) => {
    const { value } = await evaluateWithLookups(
      `provider "aws" {\n${provider}\n}\n${CHAINED_DATA_SOURCES}`,
      'data.aws_vpc.main.id',
      lookupEnv,
    );
    expect(value).toHaveProperty('reference.address', 'data.aws_vpc.main');
    return (value as { reason: string }).reason;
  };
  expect(await getFailureReason('', {})).toMatch(/no AWS credentials/);
  expect(await getFailureReason('profile = "gone"', env)).toMatch(/no AWS profile "gone" \(from provider aws\)/);
  expect(
    await getFailureReason('shared_config_files = ["./config"]', {
      ...env,
      AWS_CONFIG_FILE: '',
      AWS_SHARED_CREDENTIALS_FILE: '',
    }),
  ).toMatch(/sets shared_config_files/);
  expect(await getFailureReason(`endpoints { ec2 = "${url}" }`, {})).toMatch(/a custom EC2 endpoint/);
  expect(calls).toEqual([]);
  expect(await getFailureReason('', env)).toMatch(/ec2:DescribeVpcs was denied/);
});

test('reads an Elastic IP, an instance, a route table and prefix lists', async () => {
  const account = buildAccount();
  account.Addresses = [{ AllocationId: 'eipalloc-01', PublicIp: '198.51.100.9', InstanceId: DEMO_IDS.instance }];
  account.PrefixLists = [{ PrefixListId: 'pl-01', PrefixListName: 'office' }];
  account.PrefixListEntries = { 'pl-01': [{ Cidr: '192.0.2.0/24' }] };
  const { env } = await startFakeAws({ regions: { [REGION]: account } });
  const hcl = `data "aws_eip" "a" { public_ip = "198.51.100.9" }
    data "aws_instance" "a" { instance_id = data.aws_eip.a.instance_id }
    data "aws_route_table" "a" { vpc_id = "${DEMO_IDS.vpc}" }
    data "aws_prefix_list" "a" { name = "office" }
    data "aws_ec2_managed_prefix_list" "a" { id = "pl-01" }`;
  const expression = `[data.aws_eip.a.id, data.aws_instance.a.subnet_id, data.aws_route_table.a.id,
    data.aws_prefix_list.a.cidr_blocks, data.aws_ec2_managed_prefix_list.a.entries[0].cidr]`;
  const { value } = await evaluateWithLookups(hcl, expression, env);
  expect(value).toEqual(['eipalloc-01', DEMO_IDS.subnet, DEMO_IDS.routeTable, ['192.0.2.0/24'], '192.0.2.0/24']);
});
