import { chmodSync } from 'node:fs';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { generateDemoKey } from '../../../src/cli/demo/keys.ts';
import type { ConnectionAttempt, LoginAttempt } from '../../../src/model/probe.ts';
import { classifyPrompts, PasswordGuard } from '../../../src/sources/ssh/auth/password.ts';
import type { ClientSettings } from '../../../src/sources/ssh/client.ts';
import { DenialTracker } from '../../../src/sources/ssh/lockout/denials.ts';
import { needsSystemSsh } from '../../../src/sources/ssh/system-ssh/fallback.ts';
import { createSshHome, loadTestKeys } from '../../support/ssh-client.ts';

const buildLogin = (overrides: Partial<LoginAttempt> = {}): LoginAttempt => ({
  user: 'dev',
  methods: ['publickey'],
  offeredKeys: [],
  ...overrides,
});
const buildDeniedAttempt = (
  overrides: Partial<LoginAttempt> = {},
  detail = 'Permission denied',
): ConnectionAttempt => ({
  startMs: 0,
  stages: [],
  outcome: { stage: 'login', kind: 'denied', detail },
  login: buildLogin(overrides),
});

describe('denials', () => {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => void vi.useRealTimers());

  it.each([
    { name: 'a denied key', attempt: buildDeniedAttempt(), keyCount: 1, hasPassword: false, strikeCount: 1 },
    {
      name: 'a denied password',
      attempt: buildDeniedAttempt({ password: 'denied' }),
      keyCount: 1,
      hasPassword: true,
      strikeCount: 2,
    },
    {
      name: 'exceeding MaxAuthTries',
      attempt: buildDeniedAttempt({ maxAuthTries: 6 }, 'Too many authentication failures'),
      keyCount: 7,
      hasPassword: false,
      strikeCount: 3,
    },
  ])(
    'keeps retries after $name below the limits of fail2ban and sshd',
    ({ attempt, keyCount, hasPassword, strikeCount }) => {
      const denials = new DenialTracker();
      const times: number[] = [];
      let penaltyEndsAt = 0;
      for (let round = 0; round < 30; round++) {
        vi.advanceTimersByTime(denials.getDelayMs(keyCount, hasPassword));
        denials.recordAttempt(attempt);
        times.push(Date.now());
        penaltyEndsAt = Math.max(penaltyEndsAt, Date.now()) + 5000;
        expect(penaltyEndsAt - Date.now()).toBeLessThan(15_000);
        expect(times.filter((time) => Date.now() - time < 600_000).length * strikeCount).toBeLessThan(5);
      }
    },
  );

  it('counts neither an accepted login nor a skipped one', () => {
    const denials = new DenialTracker();
    for (let round = 0; round < 9; round++)
      denials.recordAttempt(
        buildDeniedAttempt(round % 2 ? { skippedToAvoidLockout: true } : { acceptedMethod: 'publickey' }),
      );
    expect(denials.getDelayMs()).toBe(0);
  });
});

describe('a password', () => {
  it.each([
    ['there is no host verifier', undefined],
    ['the host is unknown', async () => false],
    ['host verification fails', () => Promise.reject(new Error('no console'))],
  ])('is withheld when %s', async (_name, verifyHost) => {
    const login = buildLogin();
    expect(
      await new PasswordGuard(login, new DenialTracker(), { password: 'secret', verifyHost }).canSendPassword(),
    ).toBe(false);
    expect(login.password).toBe('unvouched');
  });

  it.each([
    { prompt: 'Password: ', hasSentPassword: false, expectedPurpose: 'password' },
    { prompt: 'Password for token@host: ', hasSentPassword: false, expectedPurpose: 'password' },
    { prompt: 'Verification code: ', hasSentPassword: false, expectedPurpose: 'other' },
    { prompt: 'One-time password (OATH) for `dev`: ', hasSentPassword: false, expectedPurpose: 'other' },
    { prompt: 'Current password: ', hasSentPassword: true, expectedPurpose: 'change' },
  ])('prompt $prompt is classified as $expectedPurpose', ({ prompt, hasSentPassword, expectedPurpose }) => {
    expect(classifyPrompts('', [{ prompt, echo: false }], hasSentPassword)).toBe(expectedPurpose);
  });
});

it.skipIf(process.platform === 'win32')('does not offer a preferred key whose file other users can read', async () => {
  const { resolvePath } = createSshHome({ key: generateDemoKey().privateKey });
  chmodSync(resolvePath('key'), 0o644);
  const keyRing = await loadTestKeys({ identities: [resolvePath('key')], env: createSshHome({}).env });
  expect(keyRing.keys[0]?.problem?.kind).toBe('open-modes');
  expect(keyRing.listKeysToOffer(keyRing.keys[0]?.fingerprint as string)).toEqual([]);
});

it('falls back to the system ssh only for an unsupported feature, and only when that is safe', () => {
  const settings = { name: 'openssh', jumps: [], sshArguments: ['--', 'host'] } as unknown as ClientSettings;
  const unsupportedIdentity = buildDeniedAttempt({ unsupportedIdentities: ['key-cert.pub'] });
  const noAlgorithm: ConnectionAttempt = {
    startMs: 0,
    stages: [],
    outcome: { stage: 'key-exchange', kind: 'unsupported', detail: '' },
  };
  expect(
    [unsupportedIdentity, noAlgorithm, buildDeniedAttempt()].map((attempt) => needsSystemSsh(attempt, { settings })),
  ).toEqual([true, true, false]);
  expect(needsSystemSsh(unsupportedIdentity, { settings: { ...settings, jumps: ['bastion'] } })).toBe(false);
  expect(needsSystemSsh(unsupportedIdentity, { settings: { ...settings, name: 'terraform' } })).toBe(false);
  expect(needsSystemSsh(noAlgorithm, { settings, pinnedKey: 'SHA256:pin' })).toBe(false);
  const unsupportedSetting: ConnectionAttempt = {
    ...noAlgorithm,
    outcome: 'abandoned',
    unsupportedKeyword: 'RevokedHostKeys',
  };
  const requests = [{}, { password: 'secret' }, { pinnedKey: 'SHA256:pin' }, { onTunnel: () => {} }];
  expect(requests.map((overrides) => needsSystemSsh(unsupportedSetting, { settings, ...overrides }))).toEqual([
    true,
    false,
    false,
    false,
  ]);
});
