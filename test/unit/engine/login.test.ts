import { expect, test } from 'vitest';
import { isPairKey, matchKey } from '../../../src/engine/login/key.ts';
import { resolveLoginUser } from '../../../src/engine/login/user.ts';
import { createMissingFact, getKnownValue, PENDING } from '../../../src/model/fact.ts';
import { findImageUser } from '../../../src/model/images.ts';
import type { LocalKey } from '../../../src/model/probe.ts';
import { buildHealthyEvidence, DEPLOY_KEY } from '../../support/evidence.ts';

const { network, targets } = buildHealthyEvidence();
const [target, instance] = [targets[0]!, network.instances.items['i-1']!];

test.each([
  { imageName: 'al2023-ami-2023.6.20250107.0-kernel-6.1-x86_64', ownerId: '137112412989', expectedUser: 'ec2-user' },
  {
    imageName: 'ubuntu-minimal/images/hvm-ssd/ubuntu-jammy-22.04-amd64-minimal',
    ownerId: '099720109477',
    expectedUser: 'ubuntu',
  },
  { imageName: 'debian-12-amd64-20240717-1811', ownerId: '136693071363', expectedUser: 'admin' },
  { imageName: 'Rocky-9-EC2-Base-9.4', ownerId: '679593333241', expectedUser: 'rocky' },
  { imageName: 'CentOS Stream 8 x86_64', ownerId: '125523088429', expectedUser: 'centos' },
  { imageName: 'CentOS Stream 9 x86_64', ownerId: '125523088429', expectedUser: 'ec2-user' },
  { imageName: 'bitnami-wordpress-6.5-linux-debian-12', ownerId: '679593333241', expectedUser: 'bitnami' },
  { imageName: 'debian-12-hardened', ownerId: '123456789012', expectedUser: undefined },
  { imageName: 'my-ubuntu-base', ownerId: '123456789012', expectedUser: undefined },
])('finds user $expectedUser for AMI $imageName', ({ imageName, ownerId, expectedUser }) =>
  expect(getKnownValue(findImageUser({ name: imageName, ownerId }))?.user).toBe(expectedUser),
);

test('resolves the login user from the flag, then the AMI, then a guess', () => {
  const user = { value: 'bob', origin: { kind: 'flag', name: '--user' } } as const;
  const expectGuessedUser = (value: string) => ({ value, origin: { kind: expect.stringContaining('guess') } });
  expect(resolveLoginUser({ ...target, user }, { ...instance, image: PENDING })).toBe(user);
  expect(resolveLoginUser(target, instance)).toMatchObject({ value: 'ubuntu' });
  expect(resolveLoginUser(target, { ...instance, image: PENDING })).toBe(PENDING);
  expect(resolveLoginUser({ ...target, instanceId: PENDING })).toBe(PENDING);
  expect(resolveLoginUser(target, { ...instance, image: createMissingFact('denied') })).toEqual(
    expectGuessedUser('ec2-user'),
  );
  expect(resolveLoginUser({ ...target, instanceId: null })).toEqual(expectGuessedUser('me'));
});

const buildHexFingerprint = (byte: string, byteCount: number) => Array(byteCount).fill(byte).join(':');
const buildRsaKey = (...awsFingerprints: string[]): LocalKey => ({
  label: 'key',
  origin: 'agent',
  type: 'ssh-rsa',
  fingerprint: 'SHA256:abc',
  awsFingerprints,
});
const ED25519_KEY = { ...buildRsaKey(), type: 'ssh-ed25519' };

test.each([
  {
    name: 'the same SHA-1',
    key: buildRsaKey(buildHexFingerprint('aa', 16), buildHexFingerprint('bb', 20)),
    awsFingerprint: buildHexFingerprint('bb', 20),
    expected: true,
  },
  {
    name: 'another SHA-1',
    key: buildRsaKey(buildHexFingerprint('aa', 16), buildHexFingerprint('bb', 20)),
    awsFingerprint: buildHexFingerprint('cc', 20),
    expected: false,
  },
  {
    name: 'a SHA-1, with an agent key',
    key: buildRsaKey(buildHexFingerprint('aa', 16)),
    awsFingerprint: buildHexFingerprint('bb', 20),
    expected: undefined,
  },
  {
    name: 'another MD5',
    key: buildRsaKey(buildHexFingerprint('aa', 16)),
    awsFingerprint: buildHexFingerprint('cc', 16),
    expected: false,
  },
  {
    name: 'an RSA key pair, with an ED25519 key',
    key: ED25519_KEY,
    awsFingerprint: buildHexFingerprint('bb', 20),
    expected: false,
  },
  { name: 'the same padded SHA-256', key: ED25519_KEY, awsFingerprint: 'abc=', expected: true },
  { name: 'another padded SHA-256', key: ED25519_KEY, awsFingerprint: 'abd=', expected: false },
])('compares a key with only the AWS fingerprint: $name', ({ key, awsFingerprint, expected }) => {
  expect(isPairKey(key, { name: 'deploy', fingerprint: createMissingFact('not given'), awsFingerprint })).toBe(
    expected,
  );
});

test('does not treat a key pair created within a second of launch as recreated', () => {
  const matchKeyCreatedAfter = (delayMs: number) => {
    const keyPair = { name: 'deploy', fingerprint: DEPLOY_KEY, createdAt: instance.firstLaunchedAt! + delayMs };
    return matchKey(target.keys, { ...instance, keyPair }).kind;
  };
  expect([matchKeyCreatedAfter(900), matchKeyCreatedAfter(60_000)]).toEqual(['match', 'recreated']);
});
