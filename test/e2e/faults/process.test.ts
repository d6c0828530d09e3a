import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { strToU8, zipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH, runSshwhy } from '../../support/cli.ts';
import { isRunning } from '../../support/processes.ts';

function startCommand(args: string[], env = {}, cwd?: string, stdin = '') {
  const child = spawn(process.execPath, [LAUNCHER_PATH, ...args], { env: buildIsolatedEnv(env), cwd });
  child.stdin.end(stdin);
  child.stdout.resume();
  const exitResult = Promise.all([once(child, 'exit'), text(child.stderr)]);
  return {
    async killAndExpectCleanExit(signal: NodeJS.Signals) {
      child.kill(signal);
      const [[status, killedBy], stderr] = await exitResult;
      expect([killedBy ?? { 130: 'SIGINT', 143: 'SIGTERM' }[status as number], stderr]).toEqual([
        signal,
        expect.not.stringMatching(/^\s+at |Internal error in sshwhy/m),
      ]);
    },
  };
}

describe.skipIf(process.platform !== 'linux')('a signal', () => {
  const QUERY = JSON.stringify({ target: '127.0.0.1', port: '9' });
  // What `ssh -G` prints for a host with this ProxyCommand.
  const SSH_SCRIPT = '#!/bin/sh\nprintf "hostname 127.0.0.1\\nport 9\\nuser a\\nproxycommand proxy\\n"\n';

  test.for<{ program: string; args: string[]; signal: NodeJS.Signals }>([
    { program: 'ssh', args: ['127.0.0.1', '-p', '9'], signal: 'SIGTERM' },
    { program: 'ssh', args: ['wait', '127.0.0.1', '-p', '9'], signal: 'SIGINT' },
    { program: 'ssh', args: ['external'], signal: 'SIGTERM' },
    { program: 'proxy', args: ['127.0.0.1'], signal: 'SIGINT' },
    { program: 'proxy', args: ['wait', '127.0.0.1'], signal: 'SIGTERM' },
    { program: 'terraform', args: ['aws_instance.web'], signal: 'SIGTERM' },
    { program: 'terraform', args: ['preflight', 'saved.tfplan'], signal: 'SIGINT' },
  ])('$signal ends the child process of a hanging $program in $args', async ({ program, args, signal }) => {
    const directory = createScratchDirectory();
    const pidFile = join(directory, 'pid');
    const hangingScript = `#!/bin/sh\ntrap '' TERM\nsleep 50 &\necho $! >'${pidFile}.new'\nmv '${pidFile}.new' '${pidFile}'\nwait\n`;
    writeFileSync(join(directory, 'ssh'), SSH_SCRIPT, { mode: 0o755 });
    writeFileSync(join(directory, program), hangingScript, { mode: 0o755 });
    writeFileSync(join(directory, 'main.tf'), 'terraform {\n backend "s3" {}\n}\nresource "aws_instance" "web" {}\n');
    writeFileSync(
      join(directory, 'saved.tfplan'),
      zipSync({ tfplan: new Uint8Array(1), 'tfconfig/modules.json': strToU8('[]') }),
    );
    const run = startCommand(args, { PATH: `${directory}:${process.env.PATH}` }, directory, QUERY);
    await expect.poll(() => existsSync(pidFile)).toBe(true);
    await run.killAndExpectCleanExit(signal);
    await expect.poll(() => isRunning(Number(readFileSync(pidFile, 'utf8')))).toBe(false);
  });
});

describe.skipIf(process.platform !== 'linux')('write errors', () => {
  test.for([
    { args: ['iam-policy'] },
    { args: ['user-data', '-'] },
    { args: ['user-data', '--json', '--no-such-flag'] },
  ])('$args exits 2 when stdout is a full device', async ({ args }) => {
    const fullDevice = openSync('/dev/full', 'w');
    const child = spawn(process.execPath, [LAUNCHER_PATH, ...args], {
      env: buildIsolatedEnv(),
      stdio: ['ignore', fullDevice, 'pipe'],
    });
    closeSync(fullDevice);
    const [[status], stderr] = await Promise.all([once(child, 'exit'), text(child.stderr!)]);
    expect([status, stderr]).toEqual([2, expect.stringMatching(/^sshwhy: The output could not be written.*\n$/)]);
  });

  test('exits 2 after a partial write', () => {
    const shellArgs = ['-c', 'ulimit -f 1; exec "$@" >out', 'sh', process.execPath, LAUNCHER_PATH, '--help'];
    const { status, stderr } = spawnSync('sh', shellArgs, {
      env: buildIsolatedEnv(),
      cwd: createScratchDirectory(),
      encoding: 'utf8',
    });
    expect([status, stderr]).toEqual([2, expect.stringContaining('The output could not be written')]);
  });

  test('writes all output in order to a full non-blocking pipe', async () => {
    const cwd = createScratchDirectory();
    // Node makes a pipe non-blocking when it opens its stream. The reader starts once the help text has been written to the full pipe.
    const fillScript = `const fs = require('node:fs');
      process.stdout.write('');
      try { for (;;) fs.writeSync(1, ' '.repeat(512)); } catch { setImmediate(() => fs.writeFileSync('full', '')); }`;
    writeFileSync(join(cwd, 'fill.cjs'), fillScript);
    const script = '"$0" -r ./fill.cjs "$1" --help | { until [ -e full ]; do sleep 0.05; done; cat; }';
    const shellArgs = ['-c', script, process.execPath, LAUNCHER_PATH];
    const { stdout } = spawnSync('sh', shellArgs, { env: buildIsolatedEnv(), cwd, encoding: 'utf8' });
    expect(stdout).toMatch(/^ {512}/);
    expect(stdout.trimStart()).toBe((await runSshwhy(['--help'])).stdout);
  });

  test('exits 2 when --save cannot write', async () => {
    const { status, stderr } = await runSshwhy(['127.0.0.1', '-p', '9', '--timeout', '3s', '--save', '/dev/full'], {
      env: { AWS_ACCESS_KEY_ID: undefined },
    });
    expect([status, stderr]).toEqual([2, expect.stringContaining('/dev/full')]);
  });

  test.for(['stdout', 'stderr'] as const)('keeps the verdict as the exit code when %s is closed', async (name) => {
    const args = [LAUNCHER_PATH, 'wait', '127.0.0.1', '-p', '9', '--timeout', '2s'];
    const child = spawn(process.execPath, args, { env: buildIsolatedEnv({ AWS_ACCESS_KEY_ID: undefined }) });
    child[name].destroy();
    child[name === 'stdout' ? 'stderr' : 'stdout'].resume();
    expect([1, 3]).toContain((await once(child, 'exit'))[0]);
  });
});

test.skipIf(process.platform === 'win32')("a signal removes the demo's temporary directory", async () => {
  const TMPDIR = createScratchDirectory();
  const run = startCommand(['demo', 'emergency-mode'], { TMPDIR });
  const listDemoDirectories = () => readdirSync(TMPDIR).filter((name) => name.startsWith('sshwhy-demo-'));
  await expect.poll(listDemoDirectories, { interval: 5 }).toHaveLength(1);
  await run.killAndExpectCleanExit('SIGTERM');
  expect(listDemoDirectories()).toEqual([]);
});
