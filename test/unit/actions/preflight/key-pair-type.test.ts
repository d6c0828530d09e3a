import { expect, test } from 'vitest';
import { preflight } from '../../../../src/index.ts';
import { encodeWireStrings } from '../../../../src/parsers/ssh-keys/wire.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import { createDirectoryWithFiles } from '../../../support/terraform.ts';

const GENERATED_PUBLIC_KEY = 'tls_private_key.a.public_key_openssh';
const buildPublicKeyLiteral = (type: string, ...parts: (Buffer | string)[]) =>
  `"${type} ${encodeWireStrings(type, ...parts).toString('base64')} me"`;
const CURVE_POINT = Buffer.alloc(32);

test.each([
  { algorithm: '"ECDSA"', publicKey: GENERATED_PUBLIC_KEY, expectedErrorCount: 1 },
  { algorithm: '"RSA"', publicKey: GENERATED_PUBLIC_KEY, expectedErrorCount: 0 },
  { algorithm: '"ED25519"', publicKey: GENERATED_PUBLIC_KEY, expectedErrorCount: 0 },
  { algorithm: 'var.algorithm', publicKey: GENERATED_PUBLIC_KEY, expectedErrorCount: 0 },
  {
    algorithm: '"RSA"',
    publicKey: buildPublicKeyLiteral('ecdsa-sha2-nistp256', 'nistp256', Buffer.alloc(65, 4)),
    expectedErrorCount: 1,
  },
  {
    algorithm: '"RSA"',
    publicKey: buildPublicKeyLiteral('sk-ssh-ed25519@openssh.com', CURVE_POINT, 'ssh:'),
    expectedErrorCount: 1,
  },
  { algorithm: '"RSA"', publicKey: buildPublicKeyLiteral('ssh-mldsa44-ed25519', CURVE_POINT), expectedErrorCount: 1 },
  { algorithm: '"ECDSA"', publicKey: buildPublicKeyLiteral('ssh-ed25519', CURVE_POINT), expectedErrorCount: 0 },
])(
  'reports $expectedErrorCount key type error(s) for $publicKey with algorithm $algorithm',
  async ({ algorithm, publicKey, expectedErrorCount }) => {
    const path = createDirectoryWithFiles({
      'main.tf': `resource "aws_key_pair" "k" { public_key = ${publicKey} }
      variable "algorithm" {}
      resource "tls_private_key" "a" { algorithm = ${algorithm} }
      resource "aws_instance" "web" {
        count    = 2
        key_name = aws_key_pair.k.key_name
      }`,
    });
    const { findings } = await preflight({ path, offline: true, env: buildIsolatedEnv() });
    const expectedError = { severity: 'error', resource: 'aws_key_pair.k', location: { line: 1 } };
    expect(findings.filter(({ code }) => code === 'key-pair-type-refused')).toMatchObject(
      Array(expectedErrorCount).fill(expectedError),
    );
  },
);
