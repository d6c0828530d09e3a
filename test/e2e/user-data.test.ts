import { describe, expect, test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';
import { buildCloudConfig } from '../support/user-data.ts';

describe('sshwhy user-data', () => {
  test('lists the parts and users', async () => {
    const { json } = await runSshwhy(['user-data', '-', '--json', '--image', 'ubuntu'], {
      stdin: buildCloudConfig('users: [default, bob]'),
    });
    expect(json.verdict).toBe('ok');
    expect(JSON.stringify(json.targets[0].path)).toContain('bob and ubuntu (the key pair)');
  });

  test('checks commands against the distribution in --image', async () => {
    const stdin = '#!/bin/sh\napt-get install -y git\n';
    const getVerdict = async (image: string) =>
      (await runSshwhy(['user-data', '-', '--json', '--image', image], { stdin })).json.verdict;
    expect([await getVerdict('al2023'), await getVerdict('ubuntu')]).toEqual(['fail', 'ok']);
  });

  test('does not quote invalid YAML', async () => {
    const { json } = await runSshwhy(['user-data', '-', '--json'], {
      stdin: buildCloudConfig('password: "hunter2" x: y'),
    });
    expect(json.verdict).toBe('fail');
    expect(JSON.stringify(json)).not.toContain('hunter2');
  });

  test('is unknown for an #include, and rejects a missing file', async () => {
    expect(
      (await runSshwhy(['user-data', '-', '--json'], { stdin: '#include\nhttp://127.0.0.1:1/' })).json.verdict,
    ).toBe('unknown');
    expect((await runSshwhy(['user-data', 'absent', '--json'])).json.error.code).toBe('bad-user-data');
  });
});
