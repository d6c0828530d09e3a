import { describe, expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildResource,
  buildVariableRequest,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

const buildIngressRule = (cidrBlocks: string, groupId = 'aws_security_group.extra.id') =>
  buildResource(
    'aws_security_group_rule.extra',
    `type = "ingress"; protocol = "tcp"; from_port = 22; to_port = 22; security_group_id = ${groupId}; cidr_blocks = ${cidrBlocks}`,
  );
const buildLookupRule = (url: string) =>
  `data "http" "me" {\nurl = "${url}"\n}\nlocals {\nme = "\${chomp(data.http.me.response_body)}/32"\n}\n${buildIngressRule('[local.me]')}`;
const buildExtraGroupInstance = (host?: string) =>
  buildResource('aws_security_group.extra', 'vpc_id = aws_vpc.main.id') +
  buildInstance('web', buildProvisioner(host), '[aws_security_group.extra.id]');

describe('the default security group', () => {
  const buildDefaultVpcInstance = (body = '') =>
    buildResource(
      'aws_instance.web',
      `ami = data.aws_ami.ubuntu.id; key_name = aws_key_pair.deploy.key_name; ${body}\n${buildProvisioner()}`,
    );
  const WARNING = 'warning default-security-group-only';

  test('is reported when an instance in the default VPC has no other', async () => {
    const summary = summarizeReport(await runPreflight(buildDefaultVpcInstance()));
    expect(summary[0]).toBe('unknown');
    expect(summary).toContain(WARNING);
  });

  test.for([
    buildDefaultVpcInstance('vpc_security_group_ids = ["sg-0123456789abcdef0"]'),
    buildResource('aws_default_vpc.default') +
      buildDefaultVpcInstance('vpc_security_group_ids = [aws_default_vpc.default.default_security_group_id]'),
    buildDefaultVpcInstance() +
      buildResource('aws_default_vpc.default') +
      buildIngressRule('["0.0.0.0/0"]', 'aws_default_vpc.default.default_security_group_id'),
  ])('is not reported when another rule may apply: %#', async (configuration) => {
    expect(summarizeReport(await runPreflight(configuration))).not.toContain(WARNING);
  });
});

describe("Docker's default bridge", () => {
  const INSTALL = 'curl -fsSL https://get.docker.com | sudo sh';

  test.for([
    { command: INSTALL, source: '172.17.4.9', isReported: true },
    { command: 'sudo apt-get install -y docker-ce', source: '172.17.4.9', isReported: true },
    { command: INSTALL, source: '172.16.4.9', isReported: false },
    { command: `sudo cp /tmp/a /etc/docker/daemon.json && ${INSTALL}`, source: '172.17.4.9', isReported: false },
    { command: 'true', source: '172.17.4.9', isReported: false },
  ])('$command from $source', async ({ command, source, isReported }) => {
    const provisioner = buildProvisioner('self.private_ip').replace('"true"', JSON.stringify(command));
    const request = { ...buildVariableRequest('admitted=172.16.0.0/12'), source };
    const summary = summarizeReport(await runPreflight(buildInstance('web', provisioner), request));
    expect(summary.includes('warning docker-bridge-overlap')).toBe(isReported);
  });
});

test.for([
  { host: 'self.private_ip', expectedVerdict: 'fail' },
  { host: 'self.public_ip', expectedVerdict: 'unknown' },
])('an IP lookup on a source instance gives $expectedVerdict for $host', async ({ host, expectedVerdict }) => {
  const configuration =
    buildLookupRule('https://checkip.amazonaws.com') + buildInstance('runner') + buildExtraGroupInstance(host);
  const report = await runPreflight(configuration, { source: 'aws_instance.runner' });
  expect(report.verdict).toBe(expectedVerdict);
  expect(JSON.stringify(report)).not.toContain('192.88.99.');
});

test.for([
  { url: 'https://ifconfig.me/ip', expected: ['ok', 'warning ip-lookup-dual-stack'] },
  { url: 'https://ipv4.icanhazip.com', expected: ['ok'] },
])('a rule built from $url', async ({ url, expected }) => {
  expect(summarizeReport(await runPreflight(buildLookupRule(url) + buildExtraGroupInstance()))).toEqual(expected);
});

test('does not report a dual-stack lookup that no rule uses', async () => {
  const configuration = `data "http" "me" {\nurl = "https://icanhazip.com"\n}\n${buildInstance('web', buildProvisioner())}`;
  expect(summarizeReport(await runPreflight(configuration))).toEqual(['ok']);
});

test.for([
  { cidrBlocks: 'concat([var.admitted], ["203.0.113.7/32"])', expected: ['fail', 'error rule-duplicate-cidr'] },
  { cidrBlocks: 'distinct([var.admitted, "203.0.113.7/32"])', expected: ['ok'] },
  { cidrBlocks: 'toset([var.admitted, "203.0.113.7/32"])', expected: ['ok'] },
  { cidrBlocks: '[var.admitted, "${aws_instance.web.private_ip}/32"]', expected: ['ok'] },
])('a standalone rule with $cidrBlocks', async ({ cidrBlocks, expected }) => {
  const configuration =
    buildResource('aws_security_group.extra', 'vpc_id = aws_vpc.main.id') +
    buildIngressRule(cidrBlocks) +
    buildInstance('web', buildProvisioner());
  expect(summarizeReport(await runPreflight(configuration))).toEqual(expected);
});
