import { execFileSync } from 'node:child_process';
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { buildInstance, buildProvisioner, CALLER, createPreflightDirectory } from '../support/preflight.ts';

const FLAGS = ['--offline', '--json', '--source', CALLER];

function createRepository() {
  const repository = createScratchDirectory();
  for (const [name, cidr] of Object.entries({ dev: `${CALLER}/32`, prod: '198.51.100.0/24' })) {
    const files = { 'terraform.tfvars': `admitted = "${cidr}"\n` };
    renameSync(createPreflightDirectory(buildInstance('web', buildProvisioner()), files), join(repository, name));
  }
  return repository;
}

test('several paths give one report, and no progress in a pipe', async () => {
  const cwd = createRepository();
  const { json, stderr } = await runSshwhy(['preflight', 'dev', 'prod', ...FLAGS], { cwd });
  expect(json.targets).toMatchObject([
    { id: 'dev:aws_instance.web', verdict: 'ok' },
    { id: 'prod:aws_instance.web', verdict: 'fail' },
  ]);
  const [edit] = (await runSshwhy(['preflight', 'prod', ...FLAGS], { cwd })).json.findings[0].fix.edits;
  expect(json.findings[0].fix.edits).toEqual([{ ...edit, file: `prod/${edit.file}` }]);
  expect(stderr).toBe('');
});

test.runIf(process.platform === 'linux')('a search shows its progress on a terminal, and erases it', () => {
  const command = `"$NODE" "$SSHWHY" preflight --exclude prod ${FLAGS.join(' ')} > /dev/null`;
  const env = buildIsolatedEnv({ TERM: 'xterm', NODE: process.execPath, SSHWHY: LAUNCHER_PATH });
  const output = execFileSync('script', ['-qec', command, '/dev/null'], { cwd: createRepository(), env });
  expect(output.toString()).toBe('\r\x1b[KChecking 1 of 1: dev\r\x1b[K');
});
