import { execFileSync } from 'node:child_process';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { simulateAccountCreation } from '../../src/engine/login/accounts.ts';
import { createLocatedText } from '../../src/model/located-text.ts';
import { analyzeUserData } from '../../src/parsers/cloud-init/index.ts';
import { loadShellParser } from '../../src/parsers/shell/index.ts';
import { listKeyFingerprints } from '../../src/parsers/ssh-keys/fingerprint.ts';
import { buildPublicKey } from '../support/public-keys.ts';

const [KEY_A, KEY_B] = [buildPublicKey('a'), buildPublicKey('b')];
const userNameArbitrary = fc.constantFrom('default', 'ubuntu', 'deploy', 'app');
const keyArbitrary = fc.constantFrom(
  KEY_A,
  KEY_B,
  `${KEY_A}\n${KEY_B}`,
  KEY_A.replace(' ', '\n'),
  `no-pty ${KEY_B}`,
  KEY_A.slice(0, 50),
  '~/id.pub',
);
const keysArbitrary = fc.oneof(keyArbitrary, fc.array(keyArbitrary, { maxLength: 2 }));
const settingsArbitrary = fc.oneof(
  fc.record(
    { ssh_authorized_keys: keysArbitrary, shell: fc.constantFrom('/bin/sh', '/bin/false') },
    { requiredKeys: [] },
  ),
  fc.record({ 'ssh-authorized-keys': keysArbitrary }),
);
const userArbitrary = fc.tuple(userNameArbitrary, settingsArbitrary).map(([name, settings]) => ({ name, ...settings }));
const nameListArbitrary = fc
  .tuple(fc.array(userNameArbitrary, { minLength: 1, maxLength: 3 }), fc.constantFrom(',', ', '))
  .map(([names, separator]) => names.join(separator));
const defaultUserNameArbitrary = fc.constantFrom('ubuntu', 'deploy', 'ops');
const cloudConfigArbitrary = fc.record(
  {
    users: fc.oneof(
      fc.array(fc.oneof(userNameArbitrary, nameListArbitrary, userArbitrary, userArbitrary, settingsArbitrary), {
        maxLength: 4,
      }),
      nameListArbitrary,
      fc.dictionary(userNameArbitrary, fc.oneof(fc.boolean(), settingsArbitrary), { maxKeys: 3 }),
      fc.constant(null),
    ),
    user: fc.oneof(
      defaultUserNameArbitrary,
      fc.record({ name: defaultUserNameArbitrary, ssh_authorized_keys: keysArbitrary }, { requiredKeys: [] }),
    ),
    system_info: fc.record({ default_user: fc.record({ name: defaultUserNameArbitrary }) }),
  },
  { requiredKeys: [] },
);

/** Runs a Python `script` that passes password of `texts` to cloud-init's own code, and returns its parsed output. */
function runCloudInitScript(script: string, texts: string[]) {
  const output = execFileSync('/usr/bin/python3', [`test/lab/support/${script}`], {
    input: JSON.stringify(texts),
    env: { PYTHONPATH: `${process.env.SSHWHY_LAB_CLOUD_INIT}/usr/lib/python3/dist-packages` },
  });
  return JSON.parse(output.toString());
}

test('predicts when cloud-init installs the key pair and when it expires passwords', async () => {
  await loadShellParser();
  const texts = [
    ...['', '[]', 'true', `[${KEY_A}]`, '[{a: b}]', KEY_A].map((keys) => `ssh_authorized_keys: ${keys}`),
    'password: plain',
    'password: $6$salt$hash',
    'chpasswd: {users: [{name: ubuntu, password: $6$salt$hash}]}',
    'chpasswd: {expire: false, users: [{name: ubuntu, password: $6$salt$hash}]}',
    'users: [default, {name: app, hashed_passwd: $6$salt$hash}]',
  ].map((body) => `#cloud-config\n${body}\n`);
  const predictions = texts.map((text) => {
    const { keyPairDisabledLocation, passwords } = analyzeUserData(createLocatedText(text, 'init.yaml')).logins!;
    return {
      hasKeyPair: !keyPairDisabledLocation,
      expires: passwords.some((password) => password.isExpired || password.mayExpire),
    };
  });
  expect(predictions).toEqual(runCloudInitScript('cloud-init-logins.py', texts));
});

test('predicts the users that cloud-init creates, their order and their keys', async () => {
  await loadShellParser();
  const texts = (await fc.sample(cloudConfigArbitrary, { seed: 5, numRuns: 1000 })).map(
    (config) => `#cloud-config\n${stringify(config, { aliasDuplicateObjects: false })}`,
  );
  const expectedUsers: { authorizedKeys: string }[][] = runCloudInitScript('cloud-init-users.py', texts);
  expect(expectedUsers).toHaveLength(texts.length);
  for (const [index, text] of texts.entries()) {
    const { created, skipped } = simulateAccountCreation(
      analyzeUserData(createLocatedText(text, 'init.yaml')).logins!,
      'ubuntu',
    );
    expect(
      [...created, ...skipped].map(({ name, isDefault, nologinLocation, keys }) => ({
        name,
        isDefault,
        noShell: !!nologinLocation,
        keys: keys.fingerprints.toSorted(),
      })),
      text,
    ).toEqual(
      expectedUsers[index]?.map(({ authorizedKeys, ...user }) => ({
        ...user,
        keys: [...new Set(listKeyFingerprints(authorizedKeys))].sort(),
      })),
    );
  }
});
