import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildSetupResource,
  buildVariableRequest,
  createPreflightDirectory,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

const EIP = 'resource "aws_eip" "web" {\n instance = aws_instance.web.id\n}\n';
const ASSOCIATION = `resource "aws_eip" "web" {}
resource "aws_eip_association" "web" {
  allocation_id = aws_eip.web.id
  instance_id   = aws_instance.web.id
}
`;
const NO_PUBLIC_IP = buildVariableRequest('public=false');
const buildDestroyProvisioner = (host: string) => `provisioner "remote-exec" {
  when   = destroy
  inline = ["true"]
  connection {
    host = ${host}
    user = "ubuntu"
  }
}
`;
const WITH_AGENT = { env: { SSH_AUTH_SOCK: '/nowhere' } };

test('passes when the instance has no dependency on its route', async () => {
  expect(summarizeReport(await runPreflight(buildInstance('web', buildProvisioner())))).toEqual(['ok']);
});

test.each([
  ['with', {}],
  ['without', NO_PUBLIC_IP],
])(
  'reports one error for an Elastic IP associated after the provisioner, %s a public IP at launch',
  async (_, request) => {
    const report = await runPreflight(
      buildInstance('web', buildProvisioner('aws_eip.web.public_ip')) + ASSOCIATION,
      request,
    );
    expect(summarizeReport(report)).toEqual(['fail', 'error created-after-provisioner']);
    expect(report.findings[0]).toMatchObject({ layer: 'address', resource: 'aws_eip_association.web' });
    expect(report.findings[0]?.fix).toMatchObject({ verified: true });
    expect(report.findings[0]?.fix?.terraform).toContain('depends_on = [aws_eip_association.web]');
  },
);

test('passes when a separate provisioner depends on the Elastic IP association', async () => {
  const setup = buildSetupResource(
    `${buildProvisioner('aws_eip.web.public_ip')}depends_on = [aws_eip_association.web]`,
  );
  expect(summarizeReport(await runPreflight(buildInstance('web') + ASSOCIATION + setup, NO_PUBLIC_IP))).toEqual(['ok']);
});

test("an instance's provisioner can use its auto-assigned public IP before the Elastic IP is associated", async () => {
  expect(summarizeReport(await runPreflight(buildInstance('web', buildProvisioner()) + EIP))).toEqual(['ok']);
  const reportWithoutPublicIp = await runPreflight(buildInstance('web', buildProvisioner()) + EIP, NO_PUBLIC_IP);
  expect(summarizeReport(reportWithoutPublicIp)).toEqual(['fail', 'error created-after-provisioner']);
});

test('reports one error for a security group attached after the provisioner', async () => {
  const attachment = `resource "aws_network_interface_sg_attachment" "ssh" {
    security_group_id    = aws_security_group.ssh.id
    network_interface_id = aws_instance.web.primary_network_interface_id
  }`;
  const report = await runPreflight(
    buildInstance('web', buildProvisioner(), '[aws_vpc.main.default_security_group_id]') + attachment,
  );
  expect(summarizeReport(report)).toEqual(['fail', 'error created-after-provisioner']);
  expect(report.findings[0]?.resource).toBe('aws_network_interface_sg_attachment.ssh');
});

test.each([
  { dependsOn: 'depends_on = [aws_eip.web]', request: {}, expected: ['fail', 'error host-stale'] },
  { dependsOn: '', request: {}, expected: ['ok', 'warning host-stale'] },
  { dependsOn: '', request: NO_PUBLIC_IP, expected: ['fail', 'error host-empty'] },
])(
  'checks public_ip on an instance with an Elastic IP: $dependsOn $request',
  async ({ dependsOn, request, expected }) => {
    const setup = buildSetupResource(buildProvisioner('aws_instance.web.public_ip') + dependsOn);
    expect(summarizeReport(await runPreflight(buildInstance('web') + EIP + setup, request))).toEqual(expected);
  },
);

test('public_dns is empty unless the VPC enables DNS hostnames', async () => {
  const configuration = buildInstance('web', buildProvisioner('self.public_dns'));
  expect(summarizeReport(await runPreflight(configuration))).toEqual(['fail', 'error host-empty']);
  const files = { 'override.tf': 'resource "aws_vpc" "main" {\n enable_dns_hostnames = true\n}\n' };
  expect(summarizeReport(await runPreflight(configuration, {}, files))).toEqual(['ok']);
});

test('a destroy-time provisioner races the deletion of its route unless it depends on the route', async () => {
  const unorderedReport = await runPreflight(
    buildInstance('web', buildDestroyProvisioner('self.public_ip')),
    WITH_AGENT,
  );
  expect(summarizeReport(unorderedReport)).toEqual(['ok', 'warning destroy-order-unset']);
  const orderedConfiguration = buildInstance(
    'web',
    `${buildDestroyProvisioner('self.public_ip')}${unorderedReport.findings[0]?.fix?.terraform}`,
  );
  expect(summarizeReport(await runPreflight(orderedConfiguration, WITH_AGENT))).toEqual(['ok']);
});

test('fails when the Elastic IP is destroyed before a destroy-time provisioner runs', async () => {
  const report = await runPreflight(buildInstance('web', buildDestroyProvisioner('self.public_ip')) + EIP, WITH_AGENT);
  expect(summarizeReport(report).slice(0, 2)).toEqual(['fail', 'error destroyed-before-provisioner']);
});

test.each([
  ['the Elastic IP itself', `resource "aws_eip" "web" {\n instance = aws_instance.web.id\n${buildProvisioner()}}\n`],
  ['its association', ASSOCIATION.replace(/}\n$/, `${buildProvisioner()}}\n`)],
  [
    'a resource that is not ordered after the association',
    ASSOCIATION + buildSetupResource(buildProvisioner('aws_eip.web.public_ip')),
  ],
  [
    'a null_resource that keeps the address in its triggers',
    `${EIP}resource "null_resource" "setup" {\n triggers = { host = aws_eip.web.public_ip }\n${buildProvisioner('self.triggers.host')}}\n`,
  ],
])('a provisioner on %s reaches the Elastic IP', async (_, resources) => {
  const report = await runPreflight(buildInstance('web') + resources, NO_PUBLIC_IP);
  expect(summarizeReport(report)).toEqual(['ok']);
  expect(report.summary).toContain('allows 1 SSH connection');
});

test('fails when the route depends on the provisioned instance', async () => {
  const network = readFileSync('fixtures/preflight/base/network.tf', 'utf8');
  const networkWithDependency = network.replace('resource "aws_route" "out" {', '$&\n depends_on = [aws_instance.web]');
  const report = await runPreflight(
    buildInstance('web', buildProvisioner()),
    {},
    { 'network.tf': networkWithDependency },
  );
  expect(summarizeReport(report)).toEqual(['fail', 'error created-after-provisioner']);
  expect(report.findings[0]).toMatchObject({ layer: 'route', resource: 'aws_route.out' });
});

test('a spot request has no public IP without wait_for_fulfillment', async () => {
  const buildSpotRequest = (extraArguments: string) =>
    buildInstance('web', extraArguments + buildProvisioner()).replace('aws_instance', 'aws_spot_instance_request');
  expect(summarizeReport(await runPreflight(buildSpotRequest('')))).toEqual(['fail', 'error host-empty']);
  expect(summarizeReport(await runPreflight(buildSpotRequest('wait_for_fulfillment = true\n')))).toEqual(['ok']);
});

test('fails when the host is an unassociated Elastic IP', async () => {
  const configuration = `resource "aws_eip" "web" {}\n${buildInstance('web', buildProvisioner('aws_eip.web.public_ip'))}`;
  expect(summarizeReport(await runPreflight(configuration))).toEqual(['fail', 'error elastic-ip-unassociated']);
});

test.each([
  [['create'], 'fail'],
  [['delete', 'create'], 'fail'],
  [['create', 'delete'], 'ok'],
  [['no-op'], 'ok'],
])('checks a blocked destroy-time provisioner for the planned actions %j', async (actions, verdict) => {
  const change = { actions, after: {} };
  const resource = { address: 'aws_instance.web', mode: 'managed', type: 'aws_instance', name: 'web', change };
  const directory = createPreflightDirectory(
    buildInstance('web', buildProvisioner('self.public_ip', 'port = 2222', 'when = destroy')),
    {
      'plan.json': JSON.stringify({ format_version: '1.2', resource_changes: [resource] }),
    },
  );
  expect((await runPreflight('', { path: `${directory}/plan.json`, config: directory })).verdict).toBe(verdict);
});
