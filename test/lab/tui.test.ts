import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, onTestFinished, test } from 'vitest';
import { startDemo as startDemoAccount } from '../../src/cli/demo/index.ts';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH } from '../support/cli.ts';
import { startHost } from './support/host.ts';
import { createKey } from './support/lab.ts';

// The timeout allows for a busy machine. Polling ends as soon as the screen matches.
const POLL_OPTIONS = { timeout: 30_000 };

let socket: string;
const runTmux = (...args: string[]) =>
  execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', socket, ...args], {
    encoding: 'utf8',
    env: buildIsolatedEnv({ LANG: 'C.UTF-8' }),
  });
const captureScreen = () => runTmux('capture-pane', '-p');
const captureScrollback = () => runTmux('capture-pane', '-p', '-J', '-S', '-');
const getTerminalModes = () =>
  runTmux('display', '-p', 'alternate=#{alternate_on} cursor=#{cursor_flag} wrap=#{wrap_flag}').trim();

const expectScreen = (pattern: RegExp) => expect.poll(captureScreen, POLL_OPTIONS).toMatch(pattern);
const sendLine = (text: string) => runTmux('send-keys', '-l', `${text}\r`);

/** Starts the command below a screenful of earlier output. */
function startInTerminal(args: string[], environment = '') {
  socket = join(createScratchDirectory(), 'tmux');
  const command = `${environment} sh -c 'echo "pid $$"; exec "$@"' sh "$0" "$@"`;
  const script = `seq -f 'earlier %g' 40; ${command}; echo "exit $?"; stty -a; read -r _`;
  runTmux('new-session', '-d', '-x', '80', '-y', '24', 'sh', '-c', script, process.execPath, LAUNCHER_PATH, ...args);
}

async function startDemo(environment = '') {
  startInTerminal(['demo'], environment);
  await expectScreen(/FAIL.*> ✗ Security group.*q quit/s);
}

async function expectRestored(status: number) {
  await expect
    .poll(captureScrollback, POLL_OPTIONS)
    .toMatch(new RegExp(`earlier 1\\n.*exit ${status}\\n.*\\sicanon`, 's'));
  expect(getTerminalModes()).toBe('alternate=0 cursor=1 wrap=1');
}

afterEach(() => void runTmux('kill-server'));

test('shows the demo, follows a resize, copies the fix, and leaves the report in the scrollback', async () => {
  await startDemo();
  expect(getTerminalModes()).toContain('alternate=1');
  expect(runTmux('capture-pane', '-p', '-e')).toContain('\x1b[31m');

  expect(captureScreen()).toMatch(/> allow.*aws ec2 authorize-security-group-ingress.*--region eu-west-1/s);

  runTmux('resize-window', '-x', '200', '-y', '60');
  await expectScreen(/─ Path ─+ │ ─ Security group.*Timeline/s);
  runTmux('resize-window', '-x', '60', '-y', '16');
  await expect.poll(() => captureScreen().split('\n')[15], POLL_OPTIONS).toContain('q quit');
  await expectScreen(/FAIL.*> ✗ Security group/s);

  runTmux('send-keys', 'c');
  await expect.poll(captureScreen, POLL_OPTIONS).toContain('Sent to the clipboard');
  await expect.poll(() => runTmux('list-buffers'), POLL_OPTIONS).toContain('aws ec2');
  const copied = runTmux('show-buffer');
  expect(copied).toMatch(/^aws ec2 authorize-security-group-ingress /);

  runTmux('send-keys', 'q');
  await expectRestored(1);
  expect(captureScrollback()).toContain(copied);
});

test('renders without color under NO_COLOR, even if CI is set, and exits on Ctrl-C', async () => {
  await startDemo('NO_COLOR=1 CI=true');
  expect(runTmux('capture-pane', '-p', '-e')).not.toContain('\x1b[');
  runTmux('send-keys', 'C-c');
  await expectRestored(1);
});

test('restores the terminal when it is terminated', async () => {
  await startDemo();
  const pid = /pid (\d+)/.exec(runTmux('capture-pane', '-p', '-a'))![1];
  process.kill(Number(pid), 'SIGTERM');
  await expectRestored(143);
});

/** Applies the fix on the screen for an hour. */
async function applyTemporaryFix() {
  runTmux('send-keys', 'a');
  await expectScreen(/Apply these changes/);
  sendLine('d1h');
  await expectScreen(/reverted in 60 min/);
  await sleep(100);
  runTmux('send-keys', 'y');
  await expectScreen(/Temporary fix.* OK /s);
}

test('keeps a temporary fix for an ssh session, and then reverts it', async () => {
  await startDemo();
  await applyTemporaryFix();
  runTmux('send-keys', 's');
  await expectScreen(/ubuntu@web-1:~\$/);
  expect(captureScrollback()).not.toContain('Reverted');
  sendLine('exit 7');
  await expectRestored(7);
  expect(captureScrollback()).toMatch(/exit 7.*sshwhy: Reverted/s);
});

test.for([
  { signal: 'SIGINT', status: 0 },
  { signal: 'SIGTERM', status: 143 },
  { signal: 'SIGHUP', status: 129 },
])('reverts a temporary fix on $signal', async ({ signal, status }) => {
  await startDemo();
  await applyTemporaryFix();
  process.kill(Number(/pid (\d+)/.exec(runTmux('capture-pane', '-p', '-a'))![1]), signal);
  await expectRestored(status);
  expect(captureScrollback()).toContain('sshwhy: Reverted');
});

test('reverts a temporary fix from a row of scan when the terminal is closed', async () => {
  const demo = await startDemoAccount('group');
  onTestFinished(demo.close);
  const originalGroups = structuredClone(demo.account.SecurityGroups);
  const environment = Object.entries(demo.request.env).map(([name, value]) => `${name}='${value}'`);
  startInTerminal(['scan', '-p', String(demo.port)], environment.join(' '));
  await expectScreen(/FAIL.*web-1/s);
  runTmux('send-keys', 'Enter');
  await expectScreen(/a apply fix/);
  await applyTemporaryFix();
  runTmux('send-keys', 'Escape');
  await expectScreen(/Temporary fix.*1 instance/s);
  expect(demo.account.SecurityGroups).not.toEqual(originalGroups);
  // A second window keeps the server running.
  runTmux('new-window', '-d', 'cat');
  runTmux('kill-window', '-t', '0');
  await expect.poll(() => demo.account.SecurityGroups, POLL_OPTIONS).toEqual(originalGroups);
});

test('saves the evidence, and opens it again', async () => {
  const file = join(createScratchDirectory(), 'evidence.json');
  await startDemo();
  runTmux('send-keys', 'S');
  await expectScreen(/to file/);
  sendLine(`\x15${file}`);
  await expectScreen(/Saved the evidence/);
  runTmux('kill-server');

  startInTerminal(['--snapshot', file]);
  await expectScreen(/FAIL.*Evidence collected.*> ✗ Security group/s);
  runTmux('send-keys', 'o');
  await expectScreen(/Source IP address/);
  sendLine('203.0.113.9');
  await expectScreen(/from 203\.0\.113\.9.*✓ SG/s);
});

test('prints plain text without escape sequences with --plain', async () => {
  startInTerminal(['demo', '--plain']);
  await expectRestored(1);
  expect(captureScrollback()).toMatch(/passes: Route.*fails: Security group/s);
  expect(runTmux('capture-pane', '-p', '-e', '-S', '-')).not.toContain('\x1b[');
});

test('prompts for a passphrase, tries another user, and starts ssh through the jump host', async () => {
  const [outerKey, innerKey] = await Promise.all([createKey(), createKey('-N', 'open sesame')]);
  const bastion = await startHost({ address: '198.51.100.231', users: { jumper: [outerKey] } });
  onTestFinished(bastion.close);
  const sshdConfig = ['Port 2222'];
  const inner = await startHost({ address: '10.0.2.5', users: { app: [innerKey] }, jumpHost: bastion, sshdConfig });
  onTestFinished(inner.close);
  const config = join(createScratchDirectory(), 'config');
  const lines = [`IdentityFile ${outerKey.path}`, 'Host *', 'StrictHostKeyChecking no', 'UserKnownHostsFile /dev/null'];
  writeFileSync(config, ['Host 198.51.100.231', ...lines, ''].join('\n'));

  startInTerminal(['-F', config, '-J', 'jumper@198.51.100.231', '-i', innerKey.path, '-p', '2222', 'nobody@10.0.2.5']);
  await expectScreen(/FAIL.*via +you ─→ ✓ 198\.51\.100\.231 ─→ ✗ 10\.0\.2\.5/s);
  runTmux('send-keys', 'u');
  await expectScreen(/SSH user:/);
  sendLine('app');
  await expectScreen(/Passphrase for/);
  sendLine('open sesame');
  await expectScreen(/ OK .*s ssh/s);
  runTmux('send-keys', 's');
  await expectScreen(/Enter passphrase for key/);
  expect(getTerminalModes()).toBe('alternate=0 cursor=1 wrap=1');
  sendLine('open sesame');
  await expectScreen(/app@.*\$/);
  sendLine('echo "in as $USER"; exit 7');
  await expectRestored(7);
  expect(captureScrollback()).toContain('in as app');
});
