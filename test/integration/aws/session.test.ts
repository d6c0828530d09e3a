import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { CALLER_IP, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { Ec2ApiError } from '../../../src/cli/demo/ec2-endpoint.ts';
import { listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { shouldBypassProxy } from '../../../src/sources/aws/api/transport.ts';
import { findCallerAddress } from '../../../src/sources/aws/caller/public-ip.ts';
import { startFakeAws } from '../../support/fake-aws.ts';

const CONFIG = `[profile dev]
region = eu-west-1
aws_access_key_id = dev
aws_secret_access_key = secret
[profile admin]
role_arn = arn:aws:iam::123456789012:role/admin
source_profile = dev
mfa_serial = arn:aws:iam::123456789012:mfa/me
`;

test.each([
  { options: { env: { AWS_PROFILE: 'dev' } }, expectedKey: 'demo', expectedProfile: undefined },
  { options: { profile: 'dev' }, expectedKey: 'dev', expectedProfile: 'dev' },
  {
    options: { env: { AWS_PROFILE: 'dev', AWS_ACCESS_KEY_ID: '', AWS_REGION: '' } },
    expectedKey: 'dev',
    expectedProfile: 'dev',
  },
])("selects credentials in the CLI's order: $options", async ({ options, expectedKey, expectedProfile }) => {
  const { findTarget, calls } = await startFakeAws({}, CONFIG);
  expect((await findTarget(DEMO_IDS.instance, options)).scope.profile?.value).toBe(expectedProfile);
  expect(calls[0]!.accessKeyId).toBe(expectedKey);
});

test.each([
  [{ env: { AWS_ACCESS_KEY_ID: '' } }, 'no-credentials'],
  [{ env: { AWS_REGION: '' } }, 'no-region'],
  [{ region: 'eu-west-1a' }, 'bad-region'],
  [{ profile: 'prod' }, 'unknown-profile'],
  [{ profile: 'admin' }, 'mfa-required'],
])('rejects %j with the code %s', async (options, code) => {
  await expect((await startFakeAws({}, CONFIG)).findTarget(DEMO_IDS.instance, options)).rejects.toMatchObject({ code });
});

test.each([
  ['RequestExpired', 'expired-credentials'],
  ['AuthFailure', 'bad-credentials'],
])('maps the AWS error %s to %s', async (awsErrorCode, code) => {
  const { findTarget } = await startFakeAws({ intercept: () => new Ec2ApiError(awsErrorCode, 'No', 401) });
  await expect(findTarget(DEMO_IDS.instance)).rejects.toMatchObject({ code });
});

test('reports an endpoint that refuses connections as unreachable', async () => {
  const { port, close } = await listenOnLoopback(createServer());
  await close();
  const env = { AWS_ENDPOINT_URL_EC2: `http://127.0.0.1:${port}` };
  await expect((await startFakeAws()).findTarget(DEMO_IDS.instance, { env })).rejects.toMatchObject({
    code: 'aws-unreachable',
  });
});

test.each([
  ['example.com', true],
  ['a, .example.com', true],
  ['*', true],
  ['ample.com', false],
  ['', false],
])('matches a host against NO_PROXY=%s', (NO_PROXY, expected) => {
  expect(shouldBypassProxy({ NO_PROXY }, 'ec2.example.com', 443)).toBe(expected);
});

test.each([
  [CALLER_IP, { value: CALLER_IP }],
  [null, { missing: expect.stringContaining('503') }],
  ['192.0.2.1, 192.0.2.2', { missing: expect.stringContaining('IP address') }],
  ['x'.repeat(300), { missing: expect.stringContaining('too long') }],
])("validates the caller's IP (%#)", async (callerIp, expected) => {
  expect(await findCallerAddress((await startFakeAws({ callerIp })).env)).toMatchObject(expected);
});
