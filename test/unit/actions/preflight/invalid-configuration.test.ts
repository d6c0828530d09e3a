import { describe, expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildSetupResource,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

const VARIABLES = `
  variable "packages" { default = ["nginx", "git"] }
  variable "users" { default = { ubuntu = "ubuntu" } }
  variable "nothing" { default = null }
  variable "key_path" { default = "deploy.pem" }
  variable "unset" {}
`;
const CODES = ['expression-invalid', 'configuration-file-absent', 'block-misplaced'];

function buildLocalExec(command: string, extraArguments = '') {
  return `provisioner "local-exec" {\ncommand = ${command}\n${extraArguments}\n}\n`;
}

function buildWebInstance(body: string) {
  return buildInstance('web', `${body}\n${buildProvisioner()}`);
}

async function checkConfiguration(...[mainHcl, request, files]: Parameters<typeof runPreflight>) {
  const report = await runPreflight(mainHcl + VARIABLES, request, files);
  const findings = report.findings.filter(({ code }) => CODES.includes(code));
  return { report, findings, verdict: report.verdict, codes: findings.map(({ code }) => code) };
}

describe('an expression in a provisioner', () => {
  test.each([
    { expression: '"install ${var.packages}"', expectedText: '(it uses var.packages): a string is required' },
    { expression: '"echo ${var.nothing}"', expectedText: 'this is null' },
    { expression: 'var.users["debian"]', expectedText: 'no element with that key' },
    { expression: 'var.packages[2]', expectedText: 'no element with that key' },
    { expression: 'upper(var.packages)', expectedText: 'a string is required' },
    { expression: 'local.absent', expectedText: 'local.absent is not declared' },
    { expression: 'var.packages', expectedText: 'a string is required' },
    { expression: 'ubuntu', expectedText: 'neither a quoted string nor a complete reference' },
    { expression: '"${self.vpc_security_group_ids} x"', expectedText: 'a string is required' },
    { expression: 'file(tls_private_key.deploy.private_key_pem)', expectedText: 'a path is required' },
  ])('fails for $expression', async ({ expression, expectedText }) => {
    const { findings, verdict } = await checkConfiguration(
      buildWebInstance(buildLocalExec(expression, 'on_failure = continue')),
    );
    expect(verdict).toBe('fail');
    expect(findings).toMatchObject([
      {
        code: 'expression-invalid',
        message: expect.stringContaining(expectedText),
        location: { file: 'main.tf', line: 8 },
      },
    ]);
  });

  test.each([
    'true ? "a" : var.users["debian"]',
    'var.unset ? "a" : var.users["debian"]',
    'try(var.users["debian"], "a")',
    'can(var.users["debian"]) ? "a" : "b"',
    '"%{ if false }${var.packages}%{ endif }"',
    'join(" ", [for name in var.unset : var.users["debian"]])',
    'provider::aws::arn_parse("a").region',
    'var.unset["debian"]',
    'data.aws_ami.ubuntu.owners[3]',
    'merge(aws_subnet.front, {}).owner_id',
    'try(file("~/absent"), "a")',
    'fileexists("/absent") ? file("/absent") : "a"',
    'true ? 1 : file("/absent")',
  ])('is not reported for %s', async (expression) => {
    expect((await checkConfiguration(buildWebInstance(buildLocalExec(expression)))).codes).toEqual([]);
  });

  test.each([
    { count: '0', expectedSummary: ['ok'] },
    { count: '3', expectedSummary: ['fail', 'error expression-invalid'] },
    { count: 'var.unset', expectedSummary: ['unknown', 'warning expression-invalid'] },
  ])('depends on count = $count', async ({ count, expectedSummary }) => {
    const { report } = await checkConfiguration(
      buildSetupResource(`count = ${count}\n${buildLocalExec('var.users.debian')}`),
    );
    expect(summarizeReport(report)).toEqual(expectedSummary);
  });

  test('is not reported in a connection argument that the provisioner overrides', async () => {
    expect((await checkConfiguration(buildWebInstance('connection { user = var.users[var.key_path] }'))).codes).toEqual(
      [],
    );
  });

  test('never prints a key that is passed to file()', async () => {
    const files = { 'key.pem': '-----BEGIN RSA PRIVATE KEY-----\nc2VjcmV0a2V5\n-----END RSA PRIVATE KEY-----\n' };
    const { report, codes } = await checkConfiguration(
      buildWebInstance(buildLocalExec('file(file("key.pem"))')),
      {},
      files,
    );
    expect(codes).toEqual(['expression-invalid']);
    expect(JSON.stringify(report)).not.toContain('c2VjcmV0a2V5');
  });
});

describe('a value that a check reads', () => {
  test('is reported once, at the local value that fails', async () => {
    const { findings } = await checkConfiguration(
      `locals { script = var.users.debian }\n${buildWebInstance('count = 2\nuser_data = local.script')}`,
    );
    expect(findings).toMatchObject([{ code: 'expression-invalid', severity: 'error', location: { line: 1 } }]);
  });

  test.each([
    { name: 'count', moduleArguments: 'count = 1', expectedCodes: ['expression-invalid'] },
    { name: 'no instances', moduleArguments: 'count = 0', expectedCodes: [] },
    { name: 'an unknown count', moduleArguments: 'count = var.unset', expectedCodes: [] },
  ])('in a module with $name has a wrong type', async ({ moduleArguments, expectedCodes }) => {
    const files = {
      'app/main.tf': 'variable "script" { type = string }\nresource "aws_instance" "a" { user_data = var.script }',
    };
    const mainHcl = `module "app" {\nsource = "./app"\nscript = var.packages\n${moduleArguments}\n}`;
    expect((await checkConfiguration(mainHcl, {}, files)).codes).toEqual(expectedCodes);
  });
});

describe('a missing file', () => {
  test.each(['var.key_path', '"~/.ssh/absent"', '"../absent.pem"'])(
    'at %s fails only if this machine applies',
    async (path) => {
      const mainHcl = buildWebInstance(buildLocalExec(`"echo \${file(${path})}"`));
      const [remoteResult, localResult] = [
        await checkConfiguration(mainHcl),
        await checkConfiguration(mainHcl, { localExecution: true }),
      ];
      expect(summarizeReport(remoteResult.report)).toEqual(['unknown', 'warning configuration-file-absent']);
      expect(summarizeReport(localResult.report)).toEqual(['fail', 'error configuration-file-absent']);
    },
  );

  test('is a note on another machine if no provisioner connects', async () => {
    const { findings } = await checkConfiguration(buildInstance('web', 'user_data = file("boot.sh")'));
    expect(findings).toMatchObject([{ code: 'configuration-file-absent', severity: 'note' }]);
  });

  test.each([
    { path: 'local_file.key.filename', expectedSeverities: [] },
    { path: '"deploy.pem"', expectedSeverities: ['note'] },
  ])('that the apply creates is no error at $path', async ({ path, expectedSeverities }) => {
    const mainHcl = `resource "local_file" "key" { filename = var.key_path }\n${buildWebInstance(buildLocalExec(`file(${path})`))}`;
    const { findings } = await checkConfiguration(mainHcl, { localExecution: true });
    expect(findings.map(({ severity }) => severity)).toEqual(expectedSeverities);
  });
});

describe('a connection or provisioner block', () => {
  const PROVISIONER = buildLocalExec('"true"');

  test.each([
    { name: 'at the top level', mainHcl: 'connection {}' },
    { name: 'in a data source', mainHcl: `data "aws_vpc" "a" {\n${PROVISIONER}}` },
    { name: 'in a module call', mainHcl: 'module "a" {\nsource = "a/b/c"\nconnection {}\n}' },
    { name: 'in locals', mainHcl: 'locals {\nconnection {}\n}' },
    { name: 'in a connection', mainHcl: buildSetupResource(`connection {\n${PROVISIONER}}\n${PROVISIONER}`) },
    { name: 'in a block of an instance', mainHcl: buildInstance('a', 'root_block_device {\nconnection {}\n}') },
    {
      name: 'from a dynamic block',
      mainHcl: buildSetupResource('dynamic "connection" {\nfor_each = []\ncontent {}\n}'),
    },
  ])('fails $name', async ({ mainHcl }) => {
    expect(await checkConfiguration(mainHcl)).toMatchObject({ verdict: 'fail', codes: ['block-misplaced'] });
  });

  test("is allowed where a provider's schema may define it", async () => {
    expect((await checkConfiguration('resource "x_y" "a" {\nsettings {\nconnection {}\n}\n}')).codes).toEqual([]);
  });
});
