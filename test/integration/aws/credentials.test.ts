import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createRenewingProvider } from '../../../src/sources/aws/credentials/index.ts';
import type { CredentialOrder } from '../../../src/sources/aws/credentials/settings.ts';
import { openAwsSession } from '../../../src/sources/aws/session.ts';
import { buildIsolatedEnv } from '../../support/cli.ts';
import {
  CREDENTIAL_CASES,
  type CredentialSetup,
  LOGIN_SETTING,
  SSO_SETTINGS,
  setUpCredentials,
} from '../../support/credential-cases.ts';

const buildCredentials = (lifetimeMs: number) => ({
  accessKeyId: `${lifetimeMs}`,
  secretAccessKey: 'x',
  expiration: new Date(Date.now() + lifetimeMs),
});

test('shares one renewal between callers, and uses unexpired credentials if it fails', async () => {
  const [expiring, renewed] = [buildCredentials(29_000), buildCredentials(3_600_000)];
  const load = vi.fn().mockRejectedValueOnce(new Error('down')).mockResolvedValue(renewed);
  const getCredentials = createRenewingProvider({ origin: { kind: 'local-role' }, load }, expiring);
  expect(await getCredentials()).toBe(expiring);
  expect([...(await Promise.all([getCredentials(), getCredentials()])), await getCredentials()]).toEqual([
    renewed,
    renewed,
    renewed,
  ]);
  expect(load).toHaveBeenCalledTimes(2);
});

test('rejects when the renewal of expired credentials fails, and retries on the next call', async () => {
  const renewed = buildCredentials(3_600_000);
  const load = vi.fn().mockRejectedValueOnce(new Error('down')).mockResolvedValue(renewed);
  const getCredentials = createRenewingProvider({ origin: { kind: 'local-role' }, load }, buildCredentials(-1));
  await expect(getCredentials()).rejects.toThrow('down');
  expect(await getCredentials()).toBe(renewed);
});

async function loadAccessKey(setup: CredentialSetup, credentialOrder: CredentialOrder = 'cli', region?: string) {
  const { env, close } = await setUpCredentials(setup);
  onTestFinished(close);
  // The SDK locates the token caches through the process's own environment.
  vi.stubEnv('HOME', env.HOME);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { profile } = setup;
  const session = await openAwsSession({
    env: buildIsolatedEnv(env),
    profile,
    region,
    credentialOrder,
    deadline: Date.now() + 600_000,
  });
  onTestFinished(session.close);
  return (await session.loadCredentials()).accessKeyId;
}

// test/lab/credentials.test.ts checks the same expectations against the AWS CLI and Terraform.
describe.each(['cli', 'terraform'] as const)('in the %s order', (order) => {
  test.for(CREDENTIAL_CASES.filter(({ expected }) => order in expected))('$name', async (setup) => {
    const pendingKey = loadAccessKey(setup, order);
    if (setup.expected[order] === null)
      await expect(pendingKey).rejects.toHaveProperty('code', expect.stringMatching(/credentials$/));
    else expect(await pendingKey).toBe(setup.expected[order]);
  });
});

describe.each(['absent', 'expired'] as const)('a session that is %s', (session) => {
  test.for([
    { settings: SSO_SETTINGS, command: 'aws sso login' },
    { settings: LOGIN_SETTING, command: 'aws login' },
  ])('suggests $command for the source profile', async ({ settings, command }) => {
    const config = `[default]\nrole_arn = arn:aws:iam::123456789012:role/a\nsource_profile = my dev\n[profile "my dev"]\n${settings}`;
    await expect(loadAccessKey({ config, session })).rejects.toMatchObject({
      code: 'expired-credentials',
      message: expect.stringContaining(`${command} --profile 'my dev'`),
    });
  });
});

test('refreshes a login session when only --region gives a region', async () => {
  const setup = {
    config: `[default]\n${LOGIN_SETTING}`,
    session: 'refreshable',
    env: { AWS_REGION: undefined },
  } as const;
  expect(await loadAccessKey(setup, 'cli', 'eu-west-2')).toBe('REFRESHED');
});

test('does not report an unreachable sign-in service as an expired session', async () => {
  const env = { AWS_ENDPOINT_URL_SIGNIN: 'http://127.0.0.1:9' };
  await expect(
    loadAccessKey({ config: `[default]\n${LOGIN_SETTING}`, session: 'refreshable', env }),
  ).rejects.toMatchObject({
    code: 'bad-credentials',
    message: expect.stringContaining('ECONNREFUSED'),
  });
});
