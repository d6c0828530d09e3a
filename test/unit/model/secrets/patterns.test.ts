import { expect, test } from 'vitest';
import { listEnvironmentSecrets } from '../../../../src/model/secrets/evidence.ts';
import { findSecretArguments, maskSecretPatterns } from '../../../../src/model/secrets/patterns.ts';

const TEXT_KINDS = ['message', 'console', 'script'] as const;

test.each([
  'export DB_PASSWORD="a \\" SECRET"',
  '{"access_token": "SECRET"}',
  'join --api-key SECRET',
  'token: the-SECRET',
  'token:   SECRET is bad',
  'your credentials is SECRET-1',
  'echo bob:SECRET | sudo chpasswd',
  'passwd bob <<< SECRET',
  'mysql -uroot -pSECRET',
  "create user a identified by 'SECRET'",
  'curl -u bob:SECRET example.com',
  'https://bob:SECRET@example.com/?sig=SECRET',
  'Authorization: Basic SECRET',
  '-----BEGIN RSA PRIVATE KEY-----\nSECRET',
  'root:$6$salt$SECRET',
  'root:$y$j9T$SECRET',
  'ghp_0123456789abcdefSECRET',
  'a1SECRET/aaaaaaaaaaaaa/bbbbbbbbbbbbbbbbb',
])('%j is masked in every kind of text', (text) => {
  for (const kind of TEXT_KINDS) expect(maskSecretPatterns(text, kind)).not.toContain('SECRET');
});

test.each([
  ['message', 'Your password has expired. AuthFailure: no host key: ssh-rsa for i-0123456789abcdef0'],
  ['message', 'SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU'],
  ['message', 'ExpiredToken: The security token has expired'],
  ['message', 'passwd: Authentication token manipulation error'],
  ['console', '/dev/disk/by-uuid/0a1b2c3d-1111-2222-3333-444455556666'],
  ['script', 'package_reboot_if_required'],
] as const)('does not mask the %s text %j', (kind, text) => expect(maskSecretPatterns(text, kind)).toBe(text));

// A pattern with quadratic complexity would take minutes on this input and time out.
test.each(['=', '-', ' ', '://', 'echo |', 'passwd', ' -u', 'token is ', '-----END ', 'mysql ', 'a-'])(
  'masks a secret after 300,000 characters of %j',
  (unit) => {
    const longText = unit.repeat(300_000 / unit.length);
    expect(maskSecretPatterns(` -u${longText}\nTOKEN=SECRET`, 'script')).not.toContain('SECRET');
  },
);

test("finds secrets in a command's named arguments and URLs", () => {
  const command = "nc --proxy-auth me:one -o HostKeyAlias=web PASS='two words' http://me:three@proxy --token --verbose";
  expect(findSecretArguments(command)).toEqual(['me:one', 'two words', 'three']);
});

test('identifies secret environment variables by name, except those that name a file', () => {
  const names = ['MYSQL_PWD', 'GITHUB_TOKEN', 'DB_PASS', 'PWD', 'AWS_SHARED_CREDENTIALS_FILE', 'SSH_AUTH_SOCK'];
  const env = Object.fromEntries(names.map((name) => [name, `value of ${name}`]));
  expect(listEnvironmentSecrets(env)).toEqual(names.slice(0, 3).map((name) => `value of ${name}`));
});
