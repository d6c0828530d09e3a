import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startDemo } from '../../src/cli/demo/index.ts';
import type { ScenarioName } from '../../src/cli/demo/scenario-names.ts';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH, runSshwhy } from '../support/cli.ts';
import { buildPasswordInstance, PASSWORD } from '../support/password-instance.ts';
import { createPreflightDirectory } from '../support/preflight.ts';

// The timeout allows for a busy machine. Polling ends as soon as the screen matches.
const POLL_OPTIONS = { timeout: 40_000 };
// The fixture has a literal AMI ID, whose login user is unknown offline.
const PREFLIGHT = ['preflight', '--offline', '--source', '203.0.113.7', '--ignore', 'user-not-compared'];

/** Runs sshwhy with `args` in a new tmux server. `line` is the shell command that starts it. */
function startInTerminal(args: string[], { env = {}, size = [80, 24], line = '"$0" "$@"' } = {}) {
  const socket = join(createScratchDirectory(), 'tmux');
  const options = { encoding: 'utf8', env: buildIsolatedEnv({ LANG: 'C.UTF-8', ...env }) } as const;
  const runTmux = (...words: string[]) =>
    execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', socket, ...words], options);
  const script = `${line}; echo "exit $?"; exec sleep 600`;
  runTmux(
    'new',
    '-d',
    '-x',
    `${size[0]}`,
    '-y',
    `${size[1]}`,
    'sh',
    '-c',
    script,
    process.execPath,
    LAUNCHER_PATH,
    ...args,
  );
  onTestFinished(() => void runTmux('kill-server'));
  return {
    capture: (...flags: string[]) => runTmux('capture-pane', '-p', ...flags),
    expectScreen: (pattern: RegExp) => expect.poll(() => runTmux('capture-pane', '-p'), POLL_OPTIONS).toMatch(pattern),
    press: (...keys: string[]) => runTmux('send-keys', ...keys),
    async expectScrollback(pattern: RegExp) {
      await expect.poll(() => runTmux('capture-pane', '-p', '-J', '-S', '-'), POLL_OPTIONS).toMatch(pattern);
      expect(runTmux('display', '-p', '#{alternate_on}#{cursor_flag}').trim()).toBe('01');
    },
  };
}

async function serveDemo(name: ScenarioName) {
  const { request, close, endpoint } = await startDemo(name);
  onTestFinished(close);
  return { env: request.env, port: ['-p', `${request.port}`], calls: endpoint.calls };
}

test('picks an instance, returns from its diagnosis, and prints the report', async () => {
  const { env, port } = await serveDemo('stopped');
  const { expectScreen, press, expectScrollback, capture } = startInTerminal(port, { env: { ...env, NO_COLOR: '1' } });
  await expectScreen(/> web-1 +i-\w+ +stopped/);
  expect(capture('-e')).not.toContain('\x1b[');
  press('web', 'Enter');
  await expectScreen(/FAIL.*stopped/s);
  press('Escape');
  await expectScreen(/Filter: web/);
  press('C-c');
  await expectScrollback(/instance-stopped.*exit 1/s);
});

test('scans, and connects to a row only on request', async () => {
  const { env, port } = await serveDemo('healthy');
  const { expectScreen, press, expectScrollback } = startInTerminal(['scan', ...port], { env, size: [200, 60] });
  await expectScreen(/> OK +web-1 .*│/);
  press('Enter');
  await expectScreen(/OK .*─ Path.*· TCP/s);
  press('Escape');
  await expectScreen(/sshwhy scan/);
  press('p');
  await expectScreen(/OK .*✓ Login/s);
  press('q');
  await expectScrollback(/1 instance: 0 fail.*exit 0/s);
});

test("opens a snapshot's row without calling AWS", async () => {
  const { env, port, calls } = await serveDemo('group');
  const file = join(createScratchDirectory(), 'scan.json');
  await runSshwhy(['scan', ...port, '--save', file], { env });
  const before = calls.length;
  const { expectScreen, press, expectScrollback } = startInTerminal(['scan', '--snapshot', file], { env });
  await expectScreen(/> FAIL +web-1/);
  press('Enter');
  await expectScreen(/> ✗ Security group/);
  press('q');
  await expectScrollback(/1 instance: 1 fail.*exit 1/s);
  expect(calls).toHaveLength(before);
});

test("shows preflight's source, and exits with the status of the last check", async () => {
  const path = createPreflightDirectory(buildPasswordInstance('self.private_ip'));
  const { expectScreen, press, expectScrollback, capture } = startInTerminal([...PREFLIGHT, path], { size: [200, 60] });
  await expectScreen(/FAIL.*> +8 │ +host/s);
  press('Down');
  await expectScreen(/> +7 │ +user .*password = …/s);
  expect(capture()).not.toContain(PASSWORD);
  writeFileSync(join(path, 'main.tf'), buildPasswordInstance('self.public_ip'));
  press('r');
  await expectScreen(/check 2\n OK/);
  press('q');
  await expectScrollback(/OK.*exit 0/s);
});

test.each([
  { name: 'the verdict is ok', host: 'self.public_ip', line: '"$0" "$@"', expectedStatus: 0 },
  { name: 'CI is set', host: 'self.private_ip', line: 'CI=1 "$0" "$@"', expectedStatus: 1 },
  { name: '--plain is set', host: 'self.private_ip', line: '"$0" "$@" --plain', expectedStatus: 1 },
  { name: 'stdin is not a terminal', host: 'self.private_ip', line: '"$0" "$@" </dev/null', expectedStatus: 1 },
  { name: 'it is in the background', host: 'self.private_ip', line: 'timeout 60 "$0" "$@"', expectedStatus: 1 },
])('preflight does not wait for a key press when $name', async ({ host, line, expectedStatus }) => {
  const { expectScrollback } = startInTerminal([...PREFLIGHT, createPreflightDirectory(buildPasswordInstance(host))], {
    line,
  });
  await expectScrollback(new RegExp(`aws_instance.web.*exit ${expectedStatus}`, 's'));
});

test('exits when the wait ends, and prints the timeline', async () => {
  const { env, port } = await serveDemo('healthy');
  await startInTerminal(['wait', 'web-1', ...port], { env }).expectScrollback(/✓ ready.*OK.*exit 0/s);
});

test('shows the phase of a wait until it is stopped', async () => {
  const { env, port } = await serveDemo('booting');
  const { expectScreen, press, expectScrollback } = startInTerminal(['wait', 'web-1', ...port], { env });
  await expectScreen(/Waiting….*─ Timeline.*> … booting/s);
  press('q');
  await expectScrollback(/· booting.*exit 130/s);
});
