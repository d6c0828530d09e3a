import { expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildVariableRequest,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

const WEB_INSTANCE = buildInstance('web', buildProvisioner());
const CLOUD_BLOCK = 'terraform {\n cloud {\n organization = "example"\n }\n}\n';
const buildBackend = (type: string) => `terraform {\n backend "${type}" {}\n}\n`;

function buildIpLookupConfiguration(url: string, address: string, port = 22) {
  return `data "http" "me" {
    url = "${url}"
  }
  resource "aws_security_group" "me" {
    vpc_id = aws_vpc.main.id
    ingress {
      protocol    = "tcp"
      from_port   = ${port}
      to_port     = ${port}
      cidr_blocks = ["\${${address}}/32"]
    }
  }
  ${buildInstance('web', buildProvisioner(), '[aws_security_group.me.id]')}`;
}
const PLAIN_TEXT_LOOKUP: [url: string, address: string] = [
  'https://checkip.amazonaws.com/',
  'chomp(data.http.me.response_body)',
];

test.each([CLOUD_BLOCK, buildBackend('remote')])(
  'does not use --source as the IP of a hosted runner: %s',
  async (settings) => {
    expect(summarizeReport(await runPreflight(settings + WEB_INSTANCE))).toEqual(['unknown', 'warning hosted-runner']);
    expect(
      summarizeReport(await runPreflight(settings + WEB_INSTANCE, buildVariableRequest('admitted=0.0.0.0/0'))),
    ).toEqual(['ok']);
    expect(summarizeReport(await runPreflight(settings + WEB_INSTANCE, { localExecution: true }))).toEqual(['ok']);
  },
);

test('a backend that only stores state does not change the verdict', async () => {
  expect(summarizeReport(await runPreflight(buildBackend('s3') + WEB_INSTANCE))).toEqual(['ok']);
});

test.each([
  PLAIN_TEXT_LOOKUP,
  ['https://api.ipify.org?format=json', 'jsondecode(data.http.me.response_body).ip'],
  ['http://ipv4.ifconfig.me/ip', 'data.http.me.body'],
])('a rule built from %s allows the caller, whether or not its IP is known', async (url, address) => {
  for (const source of ['198.51.100.9', '198.51.100.0/24', undefined]) {
    const report = await runPreflight(buildIpLookupConfiguration(url, address), { source });
    expect(summarizeReport(report)).toEqual(['ok']);
    expect(JSON.stringify(report)).not.toContain('192.88.99.');
  }
});

test('an IP lookup rule fails for another port, and is unknown for an unrecognized URL', async () => {
  expect(
    (await runPreflight(buildIpLookupConfiguration(...PLAIN_TEXT_LOOKUP, 443), { source: undefined })).verdict,
  ).toBe('fail');
  expect(
    (await runPreflight(buildIpLookupConfiguration('https://example.com/office', PLAIN_TEXT_LOOKUP[1]))).verdict,
  ).toBe('unknown');
});

test('warns about an IP lookup on a hosted runner', async () => {
  expect(summarizeReport(await runPreflight(CLOUD_BLOCK + buildIpLookupConfiguration(...PLAIN_TEXT_LOOKUP)))).toEqual([
    'ok',
    'warning runner-address-looked-up',
  ]);
});

test('a private IP is unreachable from the internet and reachable from inside the VPC', async () => {
  const configuration = buildInstance('web', buildProvisioner('self.private_ip'));
  expect(summarizeReport(await runPreflight(configuration))).toEqual(['fail', 'error private-host-from-outside']);
  expect(
    summarizeReport(
      await runPreflight(configuration, { ...buildVariableRequest('admitted=10.8.0.0/16'), source: '10.8.1.9' }),
    ),
  ).toEqual(['ok']);
  expect(summarizeReport(await runPreflight(CLOUD_BLOCK + configuration))).toEqual([
    'fail',
    'error private-host-from-outside',
  ]);
  const vpn = 'resource "aws_vpn_gateway" "office" {\n vpc_id = aws_vpc.main.id\n}\n';
  expect((await runPreflight(configuration + vpn)).verdict).toBe('unknown');
});

test('a proxy makes the source IP unknown, and requires proxy_port', async () => {
  const buildProxiedInstance = (port: string) =>
    buildInstance('web', buildProvisioner(undefined, `proxy_host = "proxy.example"\n${port}`));
  expect(summarizeReport(await runPreflight(buildProxiedInstance('proxy_port = 3128')))).toEqual([
    'unknown',
    'warning relay-address-unknown',
  ]);
  expect(summarizeReport(await runPreflight(buildProxiedInstance('')))).toContain('error connection-incomplete');
});

test('reports a connection through an HTTP proxy', async () => {
  const report = await runPreflight(
    buildInstance('web', buildProvisioner(undefined, 'proxy_host = "proxy.example"\nproxy_port = 3128')),
  );
  expect(report.findings).toContainEqual(expect.objectContaining({ code: 'through-proxy', severity: 'note' }));
});
