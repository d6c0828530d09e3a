import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { buildAccount, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { startFakeAws } from '../../support/fake-aws.ts';

const CONFIG = `[profile dev]
aws_access_key_id = dev
aws_secret_access_key = secret
[profile admin]
role_arn = arn:aws:iam::123456789012:role/admin
source_profile = dev
mfa_serial = arn:aws:iam::123456789012:mfa/me
[profile long]
role_arn = arn:aws:iam::123456789012:role/admin
source_profile = dev
mfa_serial = arn:aws:iam::123456789012:mfa/me
duration_seconds = 7200
external_id = x1
role_session_name = me
[profile chained]
role_arn = arn:aws:iam::123456789012:role/chained
source_profile = admin
`;
// botocore's cache file names for these profiles.
const CACHE_KEYS = {
  admin: 'b26e45a5efba11b34b676c5657f44efc9db2add0',
  long: '8d1db54e61c16d27a71b1a2e64d0a06681b3fd47',
};
const FAR_FUTURE = '2999-01-01T00:00:00+00:00';

async function startFakeSts() {
  const assumeRoleCalls: URLSearchParams[] = [];
  const sts = await listenOnLoopback(
    createServer(async (request, response) => {
      assumeRoleCalls.push(new URLSearchParams(await text(request)));
      response.end(
        '<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>',
      );
    }),
  );
  onTestFinished(sts.close);
  const { findTarget, calls, HOME, url } = await startFakeAws(
    { regions: { 'us-east-1': {}, 'eu-west-1': buildAccount() } },
    CONFIG,
  );
  // If the SDK read the process's environment, it would call this endpoint, which does not implement STS.
  vi.stubEnv('AWS_ENDPOINT_URL_STS', url);
  onTestFinished(() => void vi.unstubAllEnvs());
  const ask = vi.fn(async () => '123 456');
  const env = { AWS_ENDPOINT_URL_STS: `http://127.0.0.1:${sts.port}` };
  return {
    ask,
    assumeRoleCalls,
    writeCliCache(profile: keyof typeof CACHE_KEYS, Expiration: unknown) {
      mkdirSync(`${HOME}/.aws/cli/cache`, { recursive: true });
      const Credentials = { AccessKeyId: 'cached', SecretAccessKey: 's', SessionToken: 't', Expiration };
      writeFileSync(`${HOME}/.aws/cli/cache/${CACHE_KEYS[profile]}.json`, JSON.stringify({ Credentials }));
    },
    async listAccessKeysUsed(profile: string) {
      await (await findTarget(DEMO_IDS.instance, { profile, ask, env })).collect();
      return [...new Set(calls.map((call) => call.accessKeyId))];
    },
  };
}

test('prompts for one MFA code, regardless of the number of regions', async () => {
  const { listAccessKeysUsed, ask, assumeRoleCalls } = await startFakeSts();
  expect(await listAccessKeysUsed('admin')).toEqual(['role']);
  expect(ask).toHaveBeenCalledOnce();
  expect(assumeRoleCalls.map((call) => call.get('TokenCode'))).toEqual(['123456']);
});

test('does not prompt for a second MFA code when the same process checks again', async () => {
  const { listAccessKeysUsed, ask, assumeRoleCalls } = await startFakeSts();
  await listAccessKeysUsed('admin');
  expect(await listAccessKeysUsed('admin')).toEqual(['role']);
  expect(ask).toHaveBeenCalledOnce();
  await listAccessKeysUsed('long');
  expect(assumeRoleCalls).toHaveLength(2);
});

test.each([
  { profile: 'admin', expiration: FAR_FUTURE, expectedKey: 'cached' },
  { profile: 'admin', expiration: '2999-01-01T00:00:00UTC', expectedKey: 'cached' },
  { profile: 'long', expiration: FAR_FUTURE, expectedKey: 'cached' },
  { profile: 'admin', expiration: '2020-01-01T00:00:00+00:00', expectedKey: 'role' },
  { profile: 'admin', expiration: 'soon', expectedKey: 'role' },
  { profile: 'admin', expiration: null, expectedKey: 'role' },
] as const)(
  "uses the $expectedKey key when the CLI's cache for $profile expires at $expiration",
  async ({ profile, expiration, expectedKey }) => {
    const { listAccessKeysUsed, ask, writeCliCache } = await startFakeSts();
    writeCliCache(profile, expiration);
    expect(await listAccessKeysUsed(profile)).toEqual([expectedKey]);
    expect(ask).toHaveBeenCalledTimes(expectedKey === 'cached' ? 0 : 1);
  },
);

test('uses a cached role as the source of a chained role, not as its replacement', async () => {
  const { listAccessKeysUsed, ask, writeCliCache, assumeRoleCalls } = await startFakeSts();
  writeCliCache('admin', FAR_FUTURE);
  expect(await listAccessKeysUsed('chained')).toEqual(['role']);
  expect(assumeRoleCalls.map((call) => call.get('RoleArn'))).toEqual(['arn:aws:iam::123456789012:role/chained']);
  expect(ask).not.toHaveBeenCalled();
});

test('rejects an empty MFA code without calling STS', async () => {
  const { listAccessKeysUsed, ask, assumeRoleCalls } = await startFakeSts();
  ask.mockResolvedValue('');
  await expect(listAccessKeysUsed('long')).rejects.toThrow('needs an MFA code, and none was entered');
  expect(assumeRoleCalls).toEqual([]);
});
