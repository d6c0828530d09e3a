import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { buildIamPolicy } from '../../../../src/actions/iam-policy.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import { buildInstance, buildProvisioner, CALLER, runPreflight, summarizeReport } from '../../../support/preflight.ts';

const S3_CONFIG = 'backend = "s3"\nconfig = { bucket = "states", key = "net work.tfstate", region = "eu-west-1" }';
const EMPTY_EC2_RESPONSE = '<DescribeResponse></DescribeResponse>';

function buildConfiguration(dataSourceBody: string) {
  return `data "terraform_remote_state" "shared" {
${dataSourceBody}
}
resource "aws_security_group" "app" {
  vpc_id = aws_subnet.front.vpc_id
  ingress {
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = [data.terraform_remote_state.shared.outputs.cidr]
  }
}
${buildInstance('web', buildProvisioner(), '[aws_security_group.app.id]')}`;
}

function buildState(value: string, sensitive = false) {
  return JSON.stringify({ version: 4, outputs: { cidr: { value, type: 'string', sensitive } } });
}

/** Starts an S3 endpoint that sends `responses` in order. Returns the requests that it receives, and its environment. */
async function startS3(...responses: [status: number, body: string][]) {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => {
    const [status, body] =
      request.method === 'GET' ? responses[requests.push(request) - 1]! : [200, EMPTY_EC2_RESPONSE];
    response.writeHead(status).end(body);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const credentials = { AWS_ACCESS_KEY_ID: 'AKIDTEST', AWS_SECRET_ACCESS_KEY: 'test' };
  return { requests, env: { ...buildIsolatedEnv(), ...credentials, AWS_ENDPOINT_URL: endpoint } };
}

test.for([
  { body: 'config = { path = "net/state.json" }', file: 'net/state.json' },
  { body: 'workspace = "prod"', file: 'terraform.tfstate.d/prod/terraform.tfstate' },
  { body: 'workspace = "prod"\nconfig = { workspace_dir = "envs" }', file: 'envs/prod/terraform.tfstate' },
])('reads the local state $file offline', async ({ body, file }) => {
  const check = (cidr: string) =>
    runPreflight(buildConfiguration(`backend = "local"\n${body}`), {}, { [file]: buildState(cidr) });
  expect(summarizeReport(await check(`${CALLER}/32`))).toEqual(['ok']);
  expect(summarizeReport(await check('198.51.100.0/24'))).toEqual(['fail', 'error security-group-blocks']);
});

test('masks a sensitive output', async () => {
  const files = { 'terraform.tfstate': buildState('198.51.100.0/24', true) };
  const report = await runPreflight(buildConfiguration('backend = "local"'), {}, files);
  expect(report.verdict).toBe('fail');
  expect(JSON.stringify(report)).not.toContain('198.51.100.0');
});

test('uses defaults for an output that the state does not have', async () => {
  const configuration = buildConfiguration(`backend = "local"\ndefaults = { cidr = "${CALLER}/32" }`);
  expect((await runPreflight(configuration, {}, { 'terraform.tfstate': '{"version":4}' })).verdict).toBe('ok');
});

test.for([
  { body: 'backend = "local"\nconfig = { path = "absent" }', expected: /state file does not exist/ },
  { body: 'backend = "local"', expected: /not JSON in state format version 4/ },
  { body: 'backend = "gcs"', expected: /terraform plan -out/ },
  { body: S3_CONFIG, expected: /without --offline/ },
])('an unread state gives unknown: $expected', async ({ body, expected }) => {
  const { verdict, summary } = await runPreflight(buildConfiguration(body), {}, { 'terraform.tfstate': '{' });
  expect([verdict, summary]).toEqual(['unknown', expect.stringMatching(expected)]);
});

test("reads a workspace's state from S3 with a signed request, and retries a server error", async () => {
  const { requests, env } = await startS3([503, ''], [200, buildState('198.51.100.0/24')]);
  const report = await runPreflight(buildConfiguration(`${S3_CONFIG}\nworkspace = "prod"`), { env, offline: false });
  expect(summarizeReport(report)).toContain('error security-group-blocks');
  expect(requests.map(({ url }) => url)).toEqual(Array(2).fill('/states/env%3A/prod/net%20work.tfstate'));
  expect(requests[1]?.headers.authorization).toMatch(/AKIDTEST\/\d+\/eu-west-1\/s3\/.*x-amz-content-sha256/);
});

test.for([
  { status: 403, code: 'AccessDenied', expected: /s3:GetObject was denied/ },
  { status: 404, code: 'NoSuchKey', expected: /s3:GetObject failed \(NoSuchKey\)/ },
])('reports the S3 error $code', async ({ status, code, expected }) => {
  const { env } = await startS3([status, `<Error><Code>${code}</Code></Error>`]);
  const { verdict, findings } = await runPreflight(buildConfiguration(S3_CONFIG), { env, offline: false });
  expect([verdict, JSON.stringify(findings)]).toEqual(['unknown', expect.stringMatching(expected)]);
});

test('the IAM policy allows s3:GetObject only in the given buckets', () => {
  expect(JSON.stringify(buildIamPolicy({}).policy)).not.toContain('s3:');
  expect(buildIamPolicy({ stateBuckets: ['states', 'shared/prod/'] }).policy).toHaveProperty('Statement.1', {
    Sid: 'SshwhyReadState',
    Effect: 'Allow',
    Action: ['s3:GetObject'],
    Resource: ['arn:*:s3:::states/*', 'arn:*:s3:::shared/prod/*'],
  });
});
