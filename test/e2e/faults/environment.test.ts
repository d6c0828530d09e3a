import { spawnSync } from 'node:child_process';
import { cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH, runSshwhy } from '../../support/cli.ts';

const SNAPSHOT_ARGS = ['--snapshot', resolve('fixtures/evidence/v1/healthy.json')];

describe.skipIf(process.platform === 'win32')('a restricted environment', () => {
  function runInDeletedDirectory(args: string[]) {
    const script = ['-c', 'rmdir "$PWD" && exec "$@"', 'sh', process.execPath, LAUNCHER_PATH, ...args];
    return spawnSync('sh', script, { env: buildIsolatedEnv(), cwd: createScratchDirectory(), encoding: 'utf8' });
  }

  test('a deleted working directory does not affect a run with absolute paths', () => {
    expect(runInDeletedDirectory(SNAPSHOT_ARGS)).toMatchObject({ status: 0, stderr: '' });
  });

  test('a deleted working directory is reported by a run that needs it', () => {
    const { status, stderr } = runInDeletedDirectory(['preflight']);
    expect([status, stderr]).toEqual([2, expect.stringMatching(/^sshwhy: The working directory was deleted/)]);
  });

  test('an unwritable temporary directory is reported only by a run that needs it', async () => {
    // Unlike a mode of 0555, this also stops root.
    const env = { TMPDIR: devNull };
    expect((await runSshwhy(SNAPSHOT_ARGS, { env })).status).toBe(0);
    const { status, json } = await runSshwhy(['demo', 'healthy', '--json'], { env });
    expect(status).toBe(2);
    expect(json.error).toEqual({ code: 'bad-environment', message: expect.stringContaining('set TMPDIR') });
  });

  test('ssh_config is reported as unread if ssh finds no passwd entry', async () => {
    const directory = createScratchDirectory();
    const script = '#!/bin/sh\necho "No user exists for uid 4242" >&2\nexit 255\n';
    writeFileSync(join(directory, 'ssh'), script, { mode: 0o755 });
    writeFileSync(join(directory, 'config'), '');
    const args = ['127.0.0.1', '-p', '9', '-F', join(directory, 'config'), '--json'];
    const { status, json } = await runSshwhy(args, { env: { PATH: directory, AWS_ACCESS_KEY_ID: undefined } });
    expect(status).toBe(1);
    expect(json.findings).toContainEqual(expect.objectContaining({ code: 'ssh-config-unread' }));
  });
});

describe('a damaged installation', () => {
  test.for([
    { name: 'no bundle', pattern: /./ },
    { name: 'an empty entry point', pattern: /^main\.js$/, content: '' },
    { name: 'a truncated entry point', pattern: /^main\.js$/, content: 'import {' },
    { name: "no command's module", pattern: /^preflight-/ },
    { name: "neither the command's module nor the error handler", pattern: /^(preflight|failure)-/ },
    { name: 'no key parser', pattern: /^keyParser-/, args: ['demo', 'healthy'] },
    { name: 'no HCL grammar', pattern: /hcl\.wasm$/ },
  ])('with $name exits 2', ({ pattern, content, args = ['preflight', '--offline'] }) => {
    const root = createScratchDirectory();
    for (const path of ['bin/sshwhy.js', 'dist', 'package.json']) cpSync(path, join(root, path), { recursive: true });
    for (const name of readdirSync(join(root, 'dist')).filter((name) => pattern.test(name))) {
      if (content === undefined) rmSync(join(root, 'dist', name), { recursive: true });
      else writeFileSync(join(root, 'dist', name), content);
    }
    writeFileSync(join(root, 'main.tf'), 'resource "aws_instance" "web" {}\n');
    const options = { env: buildIsolatedEnv(), cwd: root, encoding: 'utf8' } as const;
    const { status, stderr } = spawnSync(process.execPath, ['bin/sshwhy.js', ...args], options);
    expect([status, stderr]).toEqual([2, expect.stringMatching(/^sshwhy: The installation is damaged.*\n$/)]);
  });
});
