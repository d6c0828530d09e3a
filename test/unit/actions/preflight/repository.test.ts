import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Parser } from 'web-tree-sitter';
import { checkPaths } from '../../../../src/actions/preflight/paths.ts';
import { getExitCode } from '../../../../src/cli/exit-code.ts';
import { preflight } from '../../../../src/index.ts';
import type { PreflightRunRequest } from '../../../../src/model/preflight.ts';
import { renderAnnotations } from '../../../../src/reporters/annotations.ts';
import { renderSarif } from '../../../../src/reporters/sarif.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../../../support/cli.ts';
import { buildInstance, buildProvisioner, CALLER, summarizeReport } from '../../../support/preflight.ts';

const BASE_DIRECTORY = 'fixtures/preflight/base';
const MODULE_HCL = `${readdirSync(BASE_DIRECTORY)
  .filter((name) => name.endsWith('.tf'))
  .map((name) => readFileSync(join(BASE_DIRECTORY, name), 'utf8'))
  .join('\n')}
variable "admin_cidrs" { type = list(string) }
resource "aws_security_group" "admin" {
  vpc_id = aws_subnet.front.vpc_id
  ingress {
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = var.admin_cidrs
  }
}
${buildInstance('web', buildProvisioner(), '[aws_security_group.admin.id]')}`;
const EMPTY_HCL = 'locals {}\n';

function buildRoot(cidr: string, source = '../../modules/app') {
  return `module "app" {\n  source      = "${source}"\n  admin_cidrs = [${cidr}]\n}\n`;
}

const HEALTHY_ROOT = buildRoot(`"${CALLER}/32"`);
const ENVIRONMENTS = {
  'modules/app/main.tf': MODULE_HCL,
  'envs/dev/main.tf': HEALTHY_ROOT,
  'envs/prod/main.tf': buildRoot('"198.51.100.0/24"'),
};

function createRepository(files: Record<string, string>) {
  const root = createScratchDirectory();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  return root;
}

function checkDirectory(root: string, request: Partial<PreflightRunRequest> = {}) {
  const defaults = { variables: [], offline: true, requireSsh: false, localExecution: false, timeoutMs: 20_000 };
  return checkPaths({ ...defaults, paths: [root], env: buildIsolatedEnv(), source: CALLER, ...request });
}

async function listVerdicts(root: string, request: Partial<PreflightRunRequest> = {}) {
  const { report } = await checkDirectory(root, request);
  return report.configurations?.map(({ path, verdict }) => `${path} ${verdict}`);
}

describe('discovery', () => {
  test.for<{ name: string; files: Record<string, string>; request?: object; expected: string[] }>([
    {
      name: 'skips caches',
      files: { 'a/main.tf': EMPTY_HCL, 'a/.terraform/modules/x/main.tf': '', 'b/.terragrunt-cache/x/main.tf': '' },
      expected: ['a'],
    },
    {
      name: 'searches below a root module with recursive',
      files: { 'main.tf': EMPTY_HCL, 'a/main.tf': EMPTY_HCL },
      request: { recursive: true },
      expected: ['.', 'a'],
    },
    {
      name: 'honors nested and negated .gitignore patterns',
      files: {
        '.gitignore': '\ufeffbuild/\r\n*.gen.tf\r\n',
        'build/main.tf': '',
        'a/x.gen.tf': '',
        'b/.gitignore': '!build/\n/old\n',
        'b/build/main.tf': '',
        'b/old/main.tf': '',
      },
      expected: ['b/build'],
    },
    {
      name: 'excludes by name and by path, with everything below',
      files: { 'a/main.tf': '', 'a/examples/x/main.tf': '', 'b/c/main.tf': '', 'd/e/main.tf': '' },
      request: { exclude: ['examples', './b/', 'd/**'] },
      expected: ['a'],
    },
    {
      name: 'excludes a directory whose configuration files all match',
      files: { 'a/main.tf': '', 'a/x.tofu': '', 'b/main.tofu': '' },
      request: { exclude: ['*.tofu'] },
      expected: ['a'],
    },
    {
      name: 'does not check the module of an excluded root',
      files: { ...ENVIRONMENTS, 'a/main.tf': '' },
      request: { exclude: ['envs'] },
      expected: ['a'],
    },
    {
      name: 'follows a module source that is a local value',
      files: { 'a/main.tf': 'locals { path = "../m" }\nmodule "m" { source = local.path }\n', 'm/main.tf': '' },
      expected: ['a'],
    },
  ])('$name', async ({ files, request, expected }) => {
    expect(await listVerdicts(createRepository(files), request)).toEqual(expected.map((path) => `${path} ok`));
  });

  test('applies the .gitignore above the path, but searches a path that it ignores', async () => {
    const files = { '.git/HEAD': '', '.gitignore': 'old\n', 'infra/a/main.tf': '', 'infra/old/b/main.tf': '' };
    const root = createRepository(files);
    expect(await listVerdicts(join(root, 'infra'))).toEqual(['a ok']);
    expect(await listVerdicts(join(root, 'infra/old'))).toEqual(['b ok']);
  });

  test('lists a directory once despite symbolic links and cycles', async () => {
    const root = createRepository({ 'b/main.tf': '' });
    for (const [target, name] of Object.entries({ b: 'a', '..': 'b/parent', '../..': 'b/outside', loop: 'loop' }))
      symlinkSync(target, join(root, name));
    expect(await listVerdicts(root)).toEqual(['b ok']);
  });

  test('finds Terragrunt units, but neither their parent file nor their module', async () => {
    const buildUnit = (cidr: string) => `include { path = find_in_parent_folders() }
terraform { source = "../../modules//app" }
inputs = { admin_cidrs = ["${cidr}"] }
`;
    const root = createRepository({
      'terragrunt.hcl': EMPTY_HCL,
      'modules/app/main.tf': MODULE_HCL,
      'live/dev/terragrunt.hcl': buildUnit(`${CALLER}/32`),
      'live/prod/terragrunt.hcl': buildUnit('198.51.100.0/24'),
    });
    const { report } = await checkDirectory(root);
    expect(report.configurations).toMatchObject([
      { path: 'live/dev', verdict: 'ok' },
      { path: 'live/prod', verdict: 'fail' },
    ]);
    expect(report.findings[0]?.location?.file).toBe('modules/app/main.tf');
  });

  test('reports modules that only call each other', async () => {
    const files = { 'a/main.tf': 'module "b" { source = "../b" }', 'b/main.tf': 'module "a" { source = "../a" }' };
    expect(await listVerdicts(createRepository(files))).toEqual(['a unknown', 'b unknown']);
  });

  test('rejects a search without a configuration, and a path that does not exist', async () => {
    const root = createRepository({ 'docs/README.md': '', 'a/main.tf': '' });
    await expect(checkDirectory(join(root, 'docs'))).rejects.toMatchObject({ code: 'no-configuration' });
    await expect(checkDirectory(root, { exclude: ['a'] })).rejects.toThrow('--exclude matches every');
    await expect(checkDirectory(root, { paths: [root, join(root, 'b')] })).rejects.toMatchObject({ code: 'bad-path' });
  });
});

describe('the report', () => {
  test('has unique target IDs, and files that resolve in SARIF and annotations', async () => {
    const root = createRepository(ENVIRONMENTS);
    const { report, baseDirectory } = await checkDirectory(root);
    expect(report.targets.map(({ id }) => id)).toEqual(
      ['dev', 'prod'].map((name) => `envs/${name}:module.app.aws_instance.web`),
    );
    expect(report.summary).toMatch(/^2 configurations: 1 fail, 0 unknown, 1 ok\. In envs\/prod: /);
    const directories = { configuration: baseDirectory, root: dirname(root) };
    const prefix = root.slice(dirname(root).length + 1);
    const [result] = JSON.parse(renderSarif(report, directories, () => undefined)).runs[0].results;
    expect(result.locations[0].physicalLocation.artifactLocation.uri).toBe(`${prefix}/modules/app/main.tf`);
    expect(result.properties.fix.edits).toMatchObject([{ file: `${prefix}/envs/prod/main.tf`, startLine: 3 }]);
    expect(renderAnnotations(report, directories)).toContain(`::error file=${prefix}/modules/app/main.tf,`);
  });

  test('keeps the IDs and paths of a single directory', async () => {
    const { report } = await checkDirectory(join(createRepository(ENVIRONMENTS), 'envs/prod'));
    expect(report.configurations).toBeUndefined();
    expect(report.findings[0]).toMatchObject({
      target: 'module.app.aws_instance.web',
      location: { file: '../../modules/app/main.tf' },
    });
  });

  test('checks a configuration that several paths name once', async () => {
    const root = createRepository(ENVIRONMENTS);
    const { report } = await checkDirectory(root, { paths: [join(root, 'envs/prod'), join(root, 'envs')] });
    expect(report.configurations?.map(({ verdict }) => verdict)).toEqual(['fail', 'ok']);
  });

  test('a broken root neither stops the others nor passes', async () => {
    const root = createRepository({ ...ENVIRONMENTS, 'envs/prod/main.tf': '\nresource "a" {{' });
    const { report } = await checkDirectory(root);
    expect(summarizeReport(report)).toEqual(['unknown', 'warning configuration-not-checked']);
    expect(report.findings[0]).toMatchObject({ target: 'envs/prod', location: { file: 'envs/prod/main.tf', line: 2 } });
    expect(report.targets).toMatchObject([{ verdict: 'ok' }]);
    expect(getExitCode(report, 'error')).toBe(2);
  });

  test('requireSsh fails only if no configuration has a target', async () => {
    const root = createRepository({ ...ENVIRONMENTS, 'envs/prod/main.tf': EMPTY_HCL });
    const summarizePath = async (path: string) =>
      summarizeReport((await checkDirectory(path, { requireSsh: true })).report);
    expect(await summarizePath(root)).toEqual(['ok']);
    expect(await summarizePath(join(root, 'envs/prod'))).toEqual(['fail', 'error nothing-to-check']);
    const unreadRoot = createRepository({ 'main.tf': 'module "a" { source = "example/a/aws" }' });
    expect(await summarizePath(unreadRoot)).toEqual(['unknown', 'warning module-not-read']);
  });
});

describe('shared inputs', () => {
  const files = {
    ...ENVIRONMENTS,
    'envs/prod/main.tf': `variable "cidr" {}\n${buildRoot('var.cidr')}`,
    'envs/prod/ci.tfvars': 'cidr = "198.51.100.0/24"\n',
  };

  test.for([
    { kind: 'var', text: 'cidr=198.51.100.0/24', typo: 'cdir=1' },
    { kind: 'var-file', text: 'ci.tfvars', typo: 'ic.tfvars' },
  ] as const)('--$kind applies where it can, and is an error if that is nowhere', async ({ kind, text, typo }) => {
    const root = createRepository(files);
    expect(await listVerdicts(root, { variables: [{ kind, text }] })).toEqual(['envs/dev ok', 'envs/prod fail']);
    await expect(checkDirectory(root, { variables: [{ kind, text: typo }] })).rejects.toThrow(`--${kind} `);
  });

  test('rejects a flag that is invalid for every configuration', async () => {
    await expect(checkDirectory(createRepository(files), { source: 'office' })).rejects.toThrow('--source must be');
  });

  test('parses a module once for roots at different depths', async () => {
    const root = createRepository({ ...ENVIRONMENTS, 'top/main.tf': buildRoot('"0.0.0.0/0"', '../modules/app') });
    const parseSpy = vi.spyOn(Parser.prototype, 'parse');
    onTestFinished(() => parseSpy.mockRestore());
    await checkDirectory(root);
    expect(parseSpy.mock.calls.filter(([text]) => text.length === MODULE_HCL.length)).toHaveLength(1);
  });

  test("looks up the caller's IP and runs a credential process once", async () => {
    let ipRequestCount = 0;
    const server = createServer((request, response) => {
      if (request.url !== '/ip') return void response.writeHead(403).end();
      ipRequestCount++;
      response.end(CALLER);
    });
    await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => void server.close());
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const root = createRepository({
      ...ENVIRONMENTS,
      'credentials.sh': `echo call >> "$0.log"\necho '{"Version":1,"AccessKeyId":"AKIDEXAMPLE","SecretAccessKey":"example"}'\n`,
    });
    const configFile = join(root, 'config');
    writeFileSync(configFile, `[default]\nregion = eu-west-1\ncredential_process = sh ${root}/credentials.sh\n`);
    const env = buildIsolatedEnv({
      SSHWHY_IP_URL: `${url}/ip`,
      AWS_ENDPOINT_URL: url,
      AWS_CONFIG_FILE: configFile,
      AWS_ACCESS_KEY_ID: undefined,
      AWS_SECRET_ACCESS_KEY: undefined,
    });
    const progressPaths: string[] = [];
    await checkDirectory(root, {
      env,
      offline: false,
      source: undefined,
      onProgress: ({ path }) => progressPaths.push(path),
    });
    expect(progressPaths).toEqual(['envs/dev', 'envs/prod']);
    expect(ipRequestCount).toBe(1);
    expect(readFileSync(join(root, 'credentials.sh.log'), 'utf8')).toBe('call\n');
  });
});

test('a message and its fix cite files relative to the base directory', async () => {
  const { report } = await checkDirectory(createRepository(ENVIRONMENTS));
  const finding = report.findings.find(({ code }) => code === 'security-group-blocks');
  expect(finding?.message).toContain(' envs/prod/main.tf:3');
  expect(finding?.fix?.summary).toContain(' envs/prod/main.tf:3');
  expect(finding?.fix?.terraform).toContain(' envs/prod/main.tf:3');
});

test('the library checks path and paths in one report, each configuration once', async () => {
  const root = createRepository(ENVIRONMENTS);
  const [dev, prod] = [join(root, 'envs/dev'), join(root, 'envs/prod')];
  const options = { offline: true, source: CALLER, env: buildIsolatedEnv() };
  const report = await preflight({ ...options, path: dev, paths: [prod, dev] });
  expect(report.configurations?.map(({ verdict }) => verdict)).toEqual(['ok', 'fail']);
  expect((await preflight({ ...options, paths: [dev] })).verdict).toBe('ok');
  await expect(preflight({ ...options, paths: [dev, join(root, 'missing')] })).rejects.toThrow('does not exist');
});
