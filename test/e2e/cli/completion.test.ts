import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createScratchDirectory, runSshwhy } from '../../support/cli.ts';

const config = join(createScratchDirectory(), 'config');
writeFileSync(config, '[profile dev]\r\nregion=eu-west-1\r\n[sso-session corp]\nsso_region=x\n[profile ops]\nx=y\n');

test.for([
  { words: ['pre'], expected: ['words', 'preflight'] },
  { words: ['__'], expected: ['words'] },
  { words: ['web', 'pre'], expected: ['words'] },
  { words: ['--profile', 'demo', 'wa'], expected: ['words', 'wait'] },
  { words: ['wait', '--gr'], expected: ['words', '--grace'] },
  { words: ['--gr'], expected: ['words'] },
  { words: ['wait', '--until', ''], expected: ['words', 'ssh', 'cloud-init'] },
  { words: ['--via=e'], expected: ['words', 'eice'] },
  { words: ['--via', '='], expected: ['words', 'eice', 'ssm'] },
  { words: ['demo', '--fail-on', '=', 'error', 'hea'], expected: ['words', 'healthy'] },
  { words: ['demo', 'healthy', ''], expected: ['words'] },
  { words: ['explain', 'nacl-blocks-ret'], expected: ['words', 'nacl-blocks-return'] },
  { words: ['scan', '--profile', ''], expected: ['words', 'dev', 'ops'] },
  { words: ['fix', 'web', '--', 'make', '--d'], expected: ['files'] },
  { words: ['-i', ''], expected: ['files'] },
  { words: ['log', ''], expected: ['files'] },
  { words: ['preflight', '--config', ''], expected: ['folders'] },
  { words: ['--script-path', ''], expected: ['words'] },
])('$words completes to $expected', async ({ words, expected }) => {
  const { stdout } = await runSshwhy(['__complete', '--', ...words], { env: { AWS_CONFIG_FILE: config } });
  expect(stdout.match(/^[^\t\n]+/gm)).toEqual(expected);
});

test("each command's help starts with examples and fits in 80 columns", async () => {
  const { stdout } = await runSshwhy(['__complete', '--', '']);
  const commands = stdout.match(/^\S+(?=\t)/gm)!;
  expect(commands).toContain('completion');
  for (const args of [[], ...commands.map((command) => [command])]) {
    const help = (await runSshwhy([...args, '--help'])).stdout;
    expect.soft(help).toMatch(/^Examples?:/);
    expect.soft(help.split('\n').filter((line) => line.length > 80)).toEqual([]);
  }
});
