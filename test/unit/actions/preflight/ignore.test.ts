import { expect, test } from 'vitest';
import { preflight } from '../../../../src/index.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import {
  buildInstance,
  buildProvisioner,
  CALLER,
  createPreflightDirectory,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

const DIRECTIVE = 'sshwhy:ignore timeout-ignored';
const buildWebInstance = (connection = 'timeout = "5"', provisionerArguments = '') =>
  buildInstance('web', buildProvisioner('self.public_ip', connection, provisionerArguments));

test.each([
  ['above the resource', `# ${DIRECTIVE}\n${buildWebInstance()}`],
  [
    'with slashes, a reason and another comment',
    `// ${DIRECTIVE} it is meant\n# tflint-ignore: all\n${buildWebInstance()}`,
  ],
  [
    'with CRLF, a BOM and capitals',
    `\ufeff# ${DIRECTIVE.toUpperCase()}\n${buildWebInstance()}`.replaceAll('\n', '\r\n'),
  ],
  ['among several codes', `/* sshwhy:ignore host-empty, timeout-ignored */\n${buildWebInstance()}`],
  ['above a nested block', buildWebInstance(undefined, `# ${DIRECTIVE}`)],
  ['on the line', buildWebInstance(`timeout = "5" # ${DIRECTIVE}`)],
  ['on the line above', buildWebInstance(`# é ${'é'.repeat(9)}\n# ${DIRECTIVE}\ntimeout = "5"`)],
])('a comment %s suppresses the finding', async (_, configuration) => {
  const report = await runPreflight(configuration);
  expect(summarizeReport(report)).toEqual(['ok']);
  expect(report.findings.find(({ code }) => code === 'timeout-ignored')?.ignored).toEqual({
    by: 'comment',
    was: 'warning',
  });
});

test.each([
  ['in a string', buildWebInstance(`script_path = "/tmp/a # ${DIRECTIVE}"\ntimeout = "5"`)],
  ['after an interpolation', `locals { a = "\${1} # ${DIRECTIVE} " }\n${buildWebInstance()}`],
  [
    'in a here-document',
    `locals {\n a = <<E\n# sshwhy:ignore nonsense\n\${1}\n# sshwhy:ignore nonsense\nE\n}\n${buildWebInstance()}`,
  ],
  ['above another block', `# ${DIRECTIVE}\nlocals {}\n${buildWebInstance()}`],
  ['after the code of the line above', buildWebInstance(`agent = false # ${DIRECTIVE}\ntimeout = "5"`)],
  ['for another code', `# sshwhy:ignore host-empty\n${buildWebInstance()}`],
])('a directive %s does not suppress the finding', async (_, configuration) => {
  expect(summarizeReport(await runPreflight(configuration))).toEqual(['ok', 'warning timeout-ignored']);
});

test('reports a misspelled code at the line of its comment', async () => {
  const { findings } = await runPreflight(`# sshwhy:ignore timeout-ignord\n${buildWebInstance('')}`);
  expect(findings.find(({ code }) => code === 'ignore-code-unknown')).toMatchObject({
    severity: 'warning',
    target: 'aws_instance.web',
    location: { file: 'main.tf', line: 1 },
    message: expect.stringContaining('Did you mean timeout-ignored?'),
  });
});

test('an excerpt shows references and simple values, and omits other strings and comments', async () => {
  const listExcerpts = async (configuration: string) =>
    (await runPreflight(configuration)).findings.map(({ excerpt }) => excerpt);
  expect(await listExcerpts(buildWebInstance())).toContain('timeout = "5"');
  expect(await listExcerpts(buildWebInstance('timeout = "5 hunter2"'))).toContain('timeout = …');
  expect(await listExcerpts(`locals { t = "5" }\n${buildWebInstance('timeout = local.t # hunter2')}`)).toContain(
    'timeout = local.t',
  );
});

test('the library accepts codes to ignore', async () => {
  const options = {
    path: createPreflightDirectory(buildWebInstance()),
    offline: true,
    source: CALLER,
    env: buildIsolatedEnv(),
  };
  expect(summarizeReport(await preflight({ ...options, ignore: ['timeout-ignored'] }))).toEqual(['ok']);
});
