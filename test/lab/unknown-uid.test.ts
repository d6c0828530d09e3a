import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { buildIsolatedEnv, LAUNCHER_PATH } from '../support/cli.ts';

/** Runs `command` like `docker run -u 4242`, but without HOME. */
function runAsUnknownUid(...command: string[]) {
  const env = { ...buildIsolatedEnv({ AWS_ACCESS_KEY_ID: undefined }), HOME: undefined };
  return spawnSync('unshare', ['--map-user=4242', '--map-group=4242', ...command], { env, encoding: 'utf8' });
}

test('a uid without a passwd entry cannot run ssh, but gets a diagnosis', () => {
  expect(runAsUnknownUid('ssh', '-V').stderr).toContain('No user exists for uid 4242');
  expect(runAsUnknownUid(process.execPath, LAUNCHER_PATH, 'demo', 'healthy')).toMatchObject({ status: 0, stderr: '' });
  const { status, stdout } = runAsUnknownUid(process.execPath, LAUNCHER_PATH, '127.0.0.1', '-p', '9', '--json');
  expect(status).toBe(1);
  expect(JSON.parse(stdout).targets[0].context.user.value).toBe('ec2-user');
});
