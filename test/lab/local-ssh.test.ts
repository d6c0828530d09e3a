import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import {
  COMMON_SSH_OPTIONS,
  parseLocalSshArguments,
} from '../../src/parsers/shell/provisioning/local-ssh/arguments.ts';
import { parseSshCommand } from '../../src/parsers/shell/provisioning/local-ssh/openssh.ts';
import { createScratchDirectory } from '../support/cli.ts';
import { buildSetupResource, runPreflight } from '../support/preflight.ts';
import { parseTestScript } from '../support/shell-parser.ts';

const FLAG_CHARACTERS = [...'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXY0123456789'];
const USAGE_ERROR =
  /(unknown|illegal) option|v\.1 is no longer|Bad configuration option|no argument after|missing argument/i;

// With -G, ssh prints its configuration and exits without connecting.
test.each([
  ...FLAG_CHARACTERS.map((character) => `-${character} 1 localhost`),
  ...COMMON_SSH_OPTIONS.flatMap((name) => [
    `-o ${name}=0 localhost`,
    `-o ${name}x=0 localhost`,
    `-o ${name} localhost`,
  ]),
  '--user a localhost',
  'localhost -z',
  'localhost ls -z',
  '-- localhost -z',
  '"-o BatchMode=yes" localhost',
])('the parser rejects `ssh %s` if and only if OpenSSH does', (line) => {
  const args = parseTestScript(`ssh ${line}`).commands[0]?.args ?? [];
  const argv = ['-G', '-F', '/dev/null', ...args.map((word) => word.partialValue)];
  const { stderr } = spawnSync('ssh', argv, { encoding: 'utf8', cwd: createScratchDirectory() });
  expect(parseLocalSshArguments(args).badFlag?.isFatal ?? false).toBe(USAGE_ERROR.test(stderr));
});

test('terraform fmt leaves the local-ssh-sleep fixes unchanged', async () => {
  const { findings } = await runPreflight(`
    data "external" "a" { program = ["ssh", "-p", "2222", "-l", "me", "example.invalid", "sleep 9; cat a"] }
    ${buildSetupResource(`provisioner "local-exec" { command = "sleep 9; ssh -i 'a \\"key' example.invalid true" }`)}`);
  const fixes = findings.filter(({ code }) => code === 'local-ssh-sleep').map(({ fix }) => `${fix?.terraform}\n`);
  expect(fixes).toHaveLength(2);
  for (const input of fixes)
    expect(spawnSync('terraform', ['fmt', '-'], { input, encoding: 'utf8' }).stdout).toBe(input);
});

test.each([
  '-l first -p 2201 second@example.invalid -p 2202',
  'first@example.invalid -l second',
  '-o User=first -l second -oPort=2201 example.invalid',
  '-o Port=2201 ssh://first@example.invalid:2202',
  'ssh://first@example.invalid:2202 -p 2201',
  '-4tp2201 -o HostName=other.invalid first@example.invalid ls -l second',
])('resolves the same destination as ssh -G for %s', (line) => {
  const args = line.split(' ');
  const { stdout } = spawnSync('ssh', ['-F', 'none', '-G', ...args], { encoding: 'utf8' });
  const { host, options } = parseSshCommand(args, () => '') ?? {};
  const [user, port] = [options?.get('user')?.[0], options?.get('port')?.[0] ?? 22];
  expect(stdout.split('\n')).toEqual(expect.arrayContaining([`hostname ${host}`, `user ${user}`, `port ${port}`]));
});
