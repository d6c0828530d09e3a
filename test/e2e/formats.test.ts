import { basename, dirname } from 'node:path';
import { expect, test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';
import { buildInstance, buildProvisioner, CALLER, createPreflightDirectory } from '../support/preflight.ts';

const directory = createPreflightDirectory(buildInstance('web', buildProvisioner(), '[]'));
const directoryName = basename(directory);
const runPreflight = (args: string[], env = {}) =>
  runSshwhy(['preflight', directoryName, '--offline', '--source', CALLER, '--var', 'public=false', ...args], {
    cwd: dirname(directory),
    env,
  });

test('SARIF paths are relative to the working directory, and annotation paths to GITHUB_WORKSPACE', async () => {
  const env = { GITHUB_ACTIONS: 'true', GITHUB_WORKSPACE: dirname(dirname(directory)) };
  const { status, json, stderr } = await runPreflight(['--format', 'sarif'], env);
  expect(status).toBe(1);
  expect(json.runs[0].results[0].locations[0].physicalLocation.artifactLocation.uri).toMatch(
    new RegExp(`^${directoryName}/`),
  );
  expect(json.runs[0].tool.driver.rules[0].help.text).toContain('## How to fix it');
  expect(stderr).toContain(`::error file=${basename(dirname(directory))}/${directoryName}/`);
});

test('--ignore accepts comma-separated and repeated values, and changes the exit code', async () => {
  const originalRun = await runPreflight(['--json']);
  const codes = originalRun.json.findings.map(({ code }: { code: string }) => code);
  const ignoringRun = await runPreflight(['--json', '--ignore', `host-stale,${codes}`, '--ignore', 'timeout-ignored']);
  expect([originalRun.status, originalRun.stderr, ignoringRun.status]).toEqual([1, '', 0]);
  expect(ignoringRun.json.summary).toContain('the connection may still fail');
});

test.each(['sarif', 'junit', 'markdown'])('a usage error leaves stdout empty with --format %s', async (format) => {
  const { status, stdout, stderr } = await runPreflight(['--format', format, '--ignore', 'host-emty']);
  expect([status, stdout]).toEqual([2, '']);
  expect(stderr).toContain('Did you mean host-empty?');
});

test.for([
  { format: 'junit', args: ['log', 'fixtures/logs/ssh-denied.log', '--offline'], expected: '<failure ' },
  { format: 'markdown', args: ['demo'], expected: '**FAIL**' },
  { format: 'sarif', args: ['user-data', '-'], expected: '"logicalLocations"' },
])('$args.0 supports --format $format', async ({ format, args, expected }) => {
  const { stdout } = await runSshwhy([...args, '--format', format], { stdin: 'echo no shebang\n' });
  expect(stdout).toContain(expected);
});
