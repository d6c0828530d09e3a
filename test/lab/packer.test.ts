import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import ssh2 from 'ssh2';
import { type TestContext, test } from 'vitest';
import { buildIsolatedEnv } from '../support/cli.ts';
import { buildShell, buildTemplate, checkTemplate } from '../support/packer.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { type LabAws, startAws } from './support/aws.ts';
import { startHost } from './support/host.ts';
import { startLabInstance, syncHostWithInstance } from './support/instance.ts';
import { CALLER, tryLabCommand } from './support/lab.ts';

const PACKER = `${process.env.SSHWHY_LAB_PACKER}/usr/bin/packer`;
const CREDENTIALS = { AWS_ACCESS_KEY_ID: 'lab', AWS_SECRET_ACCESS_KEY: 'lab', AWS_EC2_METADATA_DISABLED: 'true' };

/** Creates a VPC whose subnets have the tag `Tier`. Only the `public` one has a route to the internet. */
async function createSubnets({ ec2 }: LabAws) {
  const VpcId = (await ec2.createVpc({ CidrBlock: '10.0.0.0/16' })).Vpc!.VpcId!;
  const GatewayId = (await ec2.createInternetGateway({})).InternetGateway!.InternetGatewayId!;
  await ec2.attachInternetGateway({ VpcId, InternetGatewayId: GatewayId });
  const ids: Record<string, string> = {};
  for (const [index, tier] of ['public', 'private'].entries()) {
    ids[tier] = (await ec2.createSubnet({ VpcId, CidrBlock: `10.0.${index}.0/24` })).Subnet!.SubnetId!;
    await ec2.createTags({ Resources: [ids[tier]], Tags: [{ Key: 'Tier', Value: tier }] });
  }
  const RouteTableId = (await ec2.createRouteTable({ VpcId })).RouteTable!.RouteTableId!;
  await ec2.createRoute({ RouteTableId, DestinationCidrBlock: '0.0.0.0/0', GatewayId });
  await ec2.associateRouteTable({ RouteTableId, SubnetId: ids.public });
  await ec2.createSecurityGroup({ VpcId, GroupName: 'closed', Description: 'closed' });
  return ids;
}

/** Starts a proxy to `aws` that boots a lab host, with the temporary key, when Packer launches its instance. */
async function startLaunchProxy({ onTestFinished }: TestContext, aws: LabAws) {
  const host = await startHost({ users: { ubuntu: [] }, sshdConfig: ['PubkeyAcceptedAlgorithms +ssh-rsa'] });
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const headers = { authorization: request.headers.authorization!, 'content-type': request.headers['content-type']! };
    const awsResponse = await fetch(aws.env.AWS_ENDPOINT_URL, { method: 'POST', headers, body });
    const xml = await awsResponse.text();
    const privateKey = /<keyMaterial>([^<]+)/.exec(xml)?.[1];
    if (privateKey) {
      const blob = (ssh2.utils.parseKey(privateKey) as ssh2.ParsedKey).getPublicSSH().toString('base64');
      await host.exec(`echo 'ssh-rsa ${blob}' >>/home/ubuntu/.ssh/authorized_keys`);
    }
    const instanceId = body.includes('Action=RunInstances') && /<instanceId>([^<]+)/.exec(xml)?.[1];
    if (instanceId) await syncHostWithInstance(aws, instanceId, host);
    response.writeHead(awsResponse.status).end(xml);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(async () => {
    server.closeAllConnections();
    server.close();
    await host.close();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

function buildSubnetFilter(tier: string, selection = '') {
  return `subnet_filter {\nfilters = { "tag:Tier" = "${tier}" }\n${selection}\n}`;
}

async function startAccount({ onTestFinished }: TestContext) {
  const aws = await startAws();
  onTestFinished(aws.close);
  const request = { offline: false, env: { ...buildIsolatedEnv(), ...CREDENTIALS, ...aws.env } };
  return { aws, request, subnetIds: await createSubnets(aws) };
}

const TIMEOUT = 'Timeout waiting for SSH';
const UPLOADS = ['~/a.sh', '/tmp/'].map(
  (path) => `provisioner "file" {\nsource = "a.sh"\ndestination = "${path}"\n}\n`,
);
const CASES = [
  {
    name: 'a healthy template',
    provisioners:
      UPLOADS.join('') +
      buildShell('scripts = ["a.sh", "crlf.sh"]') +
      buildShell('inline = ["bash ~/a.sh", "bash /tmp/a.sh"]'),
    expectedCodes: [],
    expectedOutput: 'AMIs were created',
  },
  {
    name: 'source CIDRs without the caller',
    settings: 'temporary_security_group_source_cidrs = ["198.51.100.0/24"]',
    expectedCodes: ['security-group-blocks'],
    expectedOutput: TIMEOUT,
  },
  {
    name: 'a named security group without a rule',
    settings: 'security_group_filter {\nfilters = { group-name = "closed" }\n}',
    expectedCodes: ['security-group-blocks'],
    expectedOutput: TIMEOUT,
  },
  { name: 'a private subnet', tier: 'private', expectedCodes: ['no-return-route'], expectedOutput: TIMEOUT },
  {
    name: 'two matching subnets',
    tier: 'p*',
    expectedCodes: ['builder-filter-count'],
    expectedOutput: 'Your filter matched 2 Subnets',
  },
  { name: 'a wrong user', user: '"ec2-user"', expectedCodes: ['connection-user-wrong'], expectedOutput: TIMEOUT },
  {
    name: 'bash syntax in inline commands',
    provisioners: buildShell('inline = ["a=(1 2)"]'),
    expectedCodes: ['script-bash-syntax'],
    expectedOutput: 'Syntax error',
  },
  {
    name: 'CRLF with binary',
    provisioners: buildShell('script = "crlf.sh"', 'binary = true'),
    expectedCodes: ['script-crlf'],
    expectedOutput: 'non-zero exit status',
  },
  {
    name: 'Session Manager without a profile',
    settings: 'ssh_interface = "session_manager"',
    expectedCodes: ['builder-setting-invalid'],
    expectedOutput: 'no iam_instance_profile defined',
  },
];

test.concurrent.for(CASES)('predicts the real Packer for $name', { timeout: 180_000 }, async (testCase, context) => {
  const { settings = '', tier = 'public', provisioners, user, expectedCodes, expectedOutput } = testCase;
  const { aws, request } = await startAccount(context);
  const commonSettings = `ami_name = "lab"
    instance_type = "t3.micro"
    associate_public_ip_address = true
    ssh_timeout = "${expectedOutput === TIMEOUT ? 8 : 90}s"
    custom_endpoint_ec2 = "${await startLaunchProxy(context, aws)}"
    ${buildSubnetFilter(tier)}`;
  const files = {
    'a.pkr.hcl': buildTemplate(`${commonSettings}\n${settings}`, provisioners, user),
    'a.sh': 'a=(1 2)\n',
    'crlf.sh': '#!/bin/bash\r\ntrue\r\n',
  };
  const report = await checkTemplate(files, request);
  const build = await tryLabCommand(PACKER, ['build', '-color=false', 'a.pkr.hcl'], {
    cwd: createDirectoryWithFiles(files),
    env: { ...CREDENTIALS, CHECKPOINT_DISABLE: '1', AWS_POLL_DELAY_SECONDS: '1' },
  });
  context.expect(build.stdout + build.stderr).toMatch(expectedOutput);
  context
    .expect(report.findings.filter(({ severity }) => severity === 'error').map(({ code }) => code))
    .toEqual(expectedCodes);
  context.expect(report.verdict, report.summary).toBe(build.status === 0 ? 'ok' : 'fail');
});

test('names the candidate subnet that has no route', async (context) => {
  const { request, subnetIds } = await startAccount(context);
  const settings = `associate_public_ip_address = true\n${buildSubnetFilter('p*', 'random = true')}`;
  const report = await checkTemplate({ 'a.pkr.hcl': buildTemplate(settings) }, request);
  context.expect(report.verdict).toBe('fail');
  context.expect(report.summary).toMatch(`This applies when Packer selects ${subnetIds.private}.`);
});

test('accepts the default VPC, with and without associate_public_ip_address', async (context) => {
  const { aws, request } = await startAccount(context);
  // Unlike that of AWS, the default VPC of moto has no internet gateway.
  const { Vpcs } = await aws.ec2.describeVpcs({ Filters: [{ Name: 'is-default', Values: ['true'] }] });
  const VpcId = Vpcs![0]!.VpcId!;
  const GatewayId = (await aws.ec2.createInternetGateway({})).InternetGateway!.InternetGatewayId!;
  await aws.ec2.attachInternetGateway({ VpcId, InternetGatewayId: GatewayId });
  const { RouteTables } = await aws.ec2.describeRouteTables({ Filters: [{ Name: 'vpc-id', Values: [VpcId] }] });
  await aws.ec2.createRoute({
    RouteTableId: RouteTables![0]!.RouteTableId,
    DestinationCidrBlock: '0.0.0.0/0',
    GatewayId,
  });
  for (const settings of ['', 'associate_public_ip_address = true']) {
    const report = await checkTemplate({ 'a.pkr.hcl': buildTemplate(settings) }, request);
    context.expect(report.verdict, report.summary).toBe('ok');
  }
});

test('reports a VPC other than the default without a subnet', async (context) => {
  const { request } = await startAccount(context);
  const settings = 'vpc_filter {\nfilters = { cidr = "10.0.0.0/16" }\n}';
  const report = await checkTemplate({ 'a.pkr.hcl': buildTemplate(settings) }, request);
  context.expect(report.summary).toMatch('requires subnet_id or subnet_filter');
});

test('checks the path to a bastion, and from it', async (context) => {
  const { ids, aws, host } = await startLabInstance(context);
  const request = { offline: false, env: { ...buildIsolatedEnv(), ...CREDENTIALS, ...aws.env } };
  const checkWithCidr = (cidr: string, source: string) => {
    const settings = `subnet_id = "${ids.SubnetId}"
      ssh_interface = "private_ip"
      ssh_bastion_host = "${host.address}"
      ssh_bastion_username = "ubuntu"
      ssh_bastion_agent_auth = true
      temporary_security_group_source_cidrs = ["${cidr}"]`;
    return checkTemplate({ 'a.pkr.hcl': buildTemplate(settings) }, { ...request, source });
  };
  const listFailedTargets = async (cidr: string, source: string) =>
    (await checkWithCidr(cidr, source)).targets.filter(({ verdict }) => verdict !== 'ok').map(({ id }) => id);
  context.expect(await listFailedTargets('10.0.0.0/16', CALLER)).toEqual([]);
  context.expect(await listFailedTargets(`${CALLER}/32`, CALLER)).toEqual(['amazon-ebs.base']);
  context.expect(await listFailedTargets('10.0.0.0/16', '198.51.100.9')).toEqual(['amazon-ebs.base.ssh_bastion_host']);
});
