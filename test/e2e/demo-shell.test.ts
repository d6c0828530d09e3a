import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';

/** Runs `lines` in the demo's shell, and checks that the user's directories stay empty. */
async function runInDemoShell(scenario: string, lines: string[]) {
  const HOME = createScratchDirectory();
  const env = { HOME, XDG_STATE_HOME: HOME, AWS_PROFILE: 'work' };
  const result = await runSshwhy(['demo', scenario, '--shell'], { env, stdin: `${lines.join('\n')}\n` });
  expect(readdirSync(HOME)).toEqual([]);
  return result;
}

test("the system's ssh gets a shell on the private instance through the bastion", async () => {
  const { status, stdout } = await runInDemoShell('bastion', [
    String.raw`printf 'hostname\rexit 3\r' | ssh -tt -J ubuntu@127.0.0.1 ubuntu@10.0.1.24`,
  ]);
  expect(stdout).toMatch(/ubuntu@web-1:~\$ .*hostname\r\nweb-1\r\n/);
  expect(status).toBe(3);
});

test('connect finds the bastion', async () => {
  const { status, stdout } = await runInDemoShell('bastion', ['sshwhy connect web-1 -- hostname']);
  expect({ status, stdout }).toEqual({ status: 0, stdout: 'web-1\n' });
});

test.concurrent.each(['group', 'acl', 'route'])(
  '%s is blocked, connects after fix, and is blocked after undo',
  async (scenario) => {
    const trySsh = 'ssh -n -o ConnectTimeout=1 ubuntu@127.0.0.1 hostname 2>&1';
    const { stdout } = await runInDemoShell(scenario, [
      trySsh,
      'sshwhy fix web-1 --yes >&2 && sshwhy connect web-1 -- hostname </dev/null && sshwhy undo --yes >&2',
      trySsh,
    ]);
    expect(stdout).toMatch(/^ssh: connect .* timed out\r?\nweb-1\nssh: connect .* timed out\r?\n$/);
  },
);
