import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startDemo } from '../../src/cli/demo/index.ts';
import { diagnose, InputError, preflight, type Report } from '../../src/index.ts';
import { buildIsolatedEnv, createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { buildInstance, buildProvisioner, CALLER, createPreflightDirectory } from '../support/preflight.ts';

const EXAMPLE = /```js\n(.*?)```/s.exec(readFileSync('docs/library.md', 'utf8'))![1]!;
const WEB_INSTANCE_HCL = buildInstance('web', buildProvisioner());

async function startDemoRequest(scenario: Parameters<typeof startDemo>[0]) {
  const { request, close } = await startDemo(scenario);
  onTestFinished(close);
  return request;
}

/** Runs `code` in a project that depends on the built package. */
function runProgram(code: string, args: string[], env: Record<string, string | undefined> = {}) {
  const cwd = createScratchDirectory();
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(process.cwd(), join(cwd, 'node_modules/sshwhy'));
  writeFileSync(join(cwd, 'program.mjs'), code);
  return promisify(execFile)(process.execPath, ['program.mjs', ...args], { cwd, env: buildIsolatedEnv(env) });
}

test("the manual's example runs", async () => {
  const { target, env } = await startDemoRequest('stopped');
  const path = createPreflightDirectory(WEB_INSTANCE_HCL);
  const { stdout, stderr } = await runProgram(EXAMPLE, [path, target], env);
  expect(stdout).toContain(`${path}: ok\n${target}: fail\n  instance-`);
  expect(stderr).toBe('');
  await expect(runProgram(EXAMPLE, ['absent', target])).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining('absent'),
  });
});

test('a login prints nothing, leaves no process listener, and lets the process exit', async () => {
  const { target, port, env } = await startDemoRequest('healthy');
  const program = `
    import assert from 'node:assert';
    const listListeners = () => process.eventNames().map((name) => [name, process.listenerCount(name)]);
    const before = listListeners();
    const { diagnose } = await import('sshwhy');
    const report = await diagnose({ target: '${target}', port: ${port} });
    assert.equal(report.targets[0].symptom, 'connected');
    assert.deepEqual(listListeners(), before);`;
  expect(await runProgram(program, [], env)).toEqual({ stdout: '', stderr: '' });
});

test('preflight returns the report that the CLI prints', async () => {
  const path = createPreflightDirectory(WEB_INSTANCE_HCL);
  const { json } = await runSshwhy(['preflight', path, '--offline', '--source', CALLER, '--json']);
  expect(await preflight({ path, offline: true, source: CALLER, env: buildIsolatedEnv() })).toEqual(json);
});

test('truncates a very long value in every report, as the CLI does', async () => {
  const user = 'u'.repeat(5000);
  const truncatedUser = `${user.slice(0, 500)} … ${user.slice(-500)}`;
  const path = createPreflightDirectory(
    buildInstance('web', buildProvisioner()).replace(/user\s*= "\w+"/, `user = "${user}"`),
  );
  const reports = [await preflight({ path, offline: true, source: CALLER, env: buildIsolatedEnv() })];
  const { target, env } = await startDemoRequest('stopped');
  reports.push(await diagnose({ target, user, env }, { onReport: (report) => reports.push(report) }));

  expect(reports.length).toBeGreaterThan(2);
  expect(JSON.stringify(reports)).not.toContain(user);
  for (const report of [reports[0], reports.at(-1)])
    expect(report?.targets[0]?.context.user?.value).toBe(truncatedUser);
});

test('the ask hook receives `secret: true` for a passphrase', async () => {
  const { request, homePath, close } = await startDemo('healthy');
  onTestFinished(close);
  const keyPath = join(homePath, '.ssh/id_ed25519');
  await promisify(execFile)('ssh-keygen', ['-p', '-a', '1', '-N', 'correct-passphrase', '-f', keyPath]);
  const ask = vi.fn(async () => 'correct-passphrase');

  const report = await diagnose({ target: request.target, port: request.port, env: request.env }, { ask });
  expect(ask).toHaveBeenCalledExactlyOnceWith({ text: expect.stringContaining('id_ed25519'), secret: true });
  expect(report.verdict).toBe('ok');
});

test('aborts the run when the signal is aborted', async () => {
  const { target, port, env } = await startDemoRequest('group');
  const controller = new AbortController();
  const onReport = ({ findings }: Report) =>
    findings.some(({ severity }) => severity === 'error') && controller.abort();
  const hooks = { signal: controller.signal, onReport };
  await expect(diagnose({ target, port, env }, hooks)).rejects.toMatchObject({ name: 'AbortError' });
});

test.each([{ target: undefined }, { target: '' }, { port: 0 }, { timeoutMs: Number.NaN }, { timeoutMs: Infinity }])(
  'rejects the options %o',
  async (options: any) => {
    await expect(diagnose({ target: '127.0.0.1', env: buildIsolatedEnv(), ...options })).rejects.toBeInstanceOf(
      InputError,
    );
  },
);
