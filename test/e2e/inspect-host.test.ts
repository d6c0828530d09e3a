import { expect, test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';
import { buildScriptOutput, startDemoWithAgent } from '../support/host-inspection-demo.ts';

test('reads --host-output from stdin, and limits its size', async () => {
  const { request } = await startDemoWithAgent('healthy');
  const args = [request.target, '-p', `${request.port}`, '--no-probe', '--json', '--host-output', '-'];
  const runWithInput = async (stdin: string) => (await runSshwhy(args, { env: request.env, stdin })).json;
  expect((await runWithInput(`\uFEFF${buildScriptOutput('ubuntu', request.port)}`)).error).toBeUndefined();
  expect((await runWithInput('x'.repeat(4 * 2 ** 20 + 1))).error.message).toBe('stdin exceeds 4 MiB.');
});

test.for([
  { flags: ['--print'], message: '--print requires --inspect-host' },
  { flags: ['--inspect-host', '--print', '--save', 'x.json'], message: 'it prints no report' },
  { flags: ['--inspect-host', '--host-output', '-'], message: 'cannot be used with --host-output' },
  { flags: ['--inspect-host', '--snapshot', 'x.json'], message: 'cannot be used with --snapshot' },
  { flags: ['--host-output', 'absent.txt'], message: 'Cannot read absent.txt' },
])('rejects $flags', async ({ flags, message }) => {
  const result = await runSshwhy(['i-0abc123def4567890', ...flags]);
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});
