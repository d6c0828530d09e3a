// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are HCL
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { getKnownValue } from '../../../../src/model/fact.ts';
import type { VariableFlag } from '../../../../src/model/preflight.ts';
import type { Attribute } from '../../../../src/parsers/hcl/syntax/ast.ts';
import { loadModules } from '../../../../src/sources/terraform/load/modules.ts';
import { readRootVariables } from '../../../../src/sources/terraform/load/variables.ts';
import type { TerraformModule } from '../../../../src/sources/terraform/module.ts';

type Files = Record<string, string | Buffer>;

function createModuleDirectory(files: Files) {
  const dir = mkdtempSync(join(tmpdir(), 'sshwhy-load-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
  return dir;
}

const loadFiles = (files: Files, env = {}) => loadModules({ dir: createModuleDirectory(files), env });
const getAttributeSources = (attributes?: Map<string, Attribute>) =>
  Object.fromEntries([...(attributes ?? [])].map(([name, { source }]) => [name, source]));
const getChildModule = (module: TerraformModule | undefined, name: string) =>
  getKnownValue(module?.calls.get(name)?.module);
const buildModuleCall = (name: string, source: string) => `module "${name}" { source = "${source}" }\n`;

const buildNestedModules = (depth: number, names: string[]): Files =>
  Object.fromEntries(
    Array.from({ length: depth + 1 }, (_, level) => [
      `${'m/'.repeat(level)}main.tf`,
      level < depth ? names.map((name) => buildModuleCall(name, './m')).join('') : '',
    ]),
  );

test('.tofu shadows .tf, and hidden and editor files are ignored', async () => {
  const ignoredFiles = { '.a.tf': '{', 'a.tf~': '{', '#a.tf#': '{', 'dir.tf/a.tf': '{' };
  const module = await loadFiles({
    ...ignoredFiles,
    'a.tf': '{',
    'a.tofu': 'locals { a = 1 }',
    'a.tf.json': '{"locals":{"b":2}}',
  });
  expect(getAttributeSources(module.locals)).toEqual({ a: '1', b: '2' });
  expect(module.hasTofuFiles).toBe(true);
});

test('.tofu files are ignored where Terraform ran init', async () => {
  const files = { 'a.tf': 'locals { a = 1 }', 'a.tofu': 'locals { a = 2 }' };
  for (const [tool, expectedValue] of Object.entries({ terraform: '1', tofu: '2' })) {
    const lock = `# This file is maintained automatically by "${tool} init".\n`;
    expect(getAttributeSources((await loadFiles({ ...files, '.terraform.lock.hcl': lock })).locals)).toEqual({
      a: expectedValue,
    });
  }
});

test('accepts invalid UTF-8 in a comment', async () => {
  const module = await loadFiles({ 'a.tf': Buffer.from('# café\nlocals { a = 1 } /* é */', 'latin1') });
  expect(getAttributeSources(module.locals)).toEqual({ a: '1' });
});

test('override files are merged last', async () => {
  const module = await loadFiles({
    'a_override.tf': `resource "t" "n" {
      b = 3
      dynamic "rule" {}
      lifecycle { y = 2 }
    }
    terraform {
      cloud {}
      required_providers { aws = "2" }
    }`,
    'main.tf': `resource "t" "n" {
      a = 1
      b = 2
      rule {}
      other {}
      lifecycle { x = 1 }
    }
    terraform {
      backend "s3" {}
      required_providers {
        aws = "1"
        tls = "1"
      }
    }`,
  });
  const body = module.resources.get('t.n')?.body;
  expect(getAttributeSources(body?.attributes)).toEqual({ a: '1', b: '3' });
  expect(body?.blocks.map(({ type }) => type)).toEqual(['other', 'dynamic', 'lifecycle']);
  expect(getAttributeSources(body?.blocks[2]?.body.attributes)).toEqual({ x: '1', y: '2' });
  const settings = module.settings.flatMap((block) => block.body.blocks);
  expect(settings.map((block) => [block.type, getAttributeSources(block.body.attributes)])).toEqual([
    ['required_providers', { tls: '"1"' }],
    ['cloud', {}],
    ['required_providers', { aws: '"2"' }],
  ]);
});

test('parses the blocks, expressions and line numbers of a .tf.json file', async () => {
  const module = await loadFiles({
    'main.tf.json': `{
      "//": "a comment",
      "variable": { "v": { "type": "list(string)", "default": "\${text}" } },
      "resource": { "t": { "n": {
        "depends_on": ["t.m"], "provider": "aws.b", "id": "\${var.v}", "ingress": [{ "port": 22 }],
        "provisioner": [{ "file": {} },
          { "remote-exec": { "when": "destroy", "connection": { "host": "h" } } }]
      } } }
    }`,
  });
  const variable = module.variables.get('v')?.body.attributes;
  expect(variable?.get('type')?.expression).toMatchObject({ kind: 'call', name: 'list' });
  expect(variable?.get('default')?.expression).toEqual({ kind: 'literal', value: '${text}' });
  const body = module.resources.get('t.n')?.body;
  expect([...(body?.attributes.values() ?? [])].map(({ expression }) => expression)).toMatchObject([
    { items: [{ kind: 'attribute', name: 'm' }] },
    { kind: 'attribute', name: 'b' },
    { kind: 'attribute', name: 'v' },
    { kind: 'tuple' },
  ]);
  expect(body?.blocks).toMatchObject([
    { labels: ['file'], location: { line: 6 } },
    { labels: ['remote-exec'], location: { line: 7 }, body: { blocks: [{ type: 'connection' }] } },
  ]);
});

describe('modules', () => {
  test('parses a module directory once when it is called twice', async () => {
    const root = await loadFiles({
      'main.tf': buildModuleCall('a', './m/') + buildModuleCall('b', './x/../m'),
      'm/main.tf': 'locals { a = 1 }',
    });
    expect(getChildModule(root, 'a')?.locals.get('a')?.location).toEqual({ file: 'm/main.tf', line: 1 });
    expect(getChildModule(root, 'b')?.locals).toBe(getChildModule(root, 'a')?.locals);
  });

  test('finds installed modules by key, and rejects stale ones', async () => {
    const record = { Source: 'registry.terraform.io/o/n/aws', Dir: 'data/modules/a' };
    const files = {
      'main.tf':
        buildModuleCall('a', 'o/n/aws') +
        buildModuleCall('stale', 'o/other/aws') +
        buildModuleCall('absent', 'o/n/aws'),
      'data/modules/modules.json': JSON.stringify({ Modules: ['a', 'stale'].map((Key) => ({ Key, ...record })) }),
      'data/modules/a/main.tf': buildModuleCall('inner', './inner'),
      'data/modules/a/inner/main.tf': '',
    };
    const root = await loadFiles(files, { TF_DATA_DIR: 'data' });
    expect(getChildModule(getChildModule(root, 'a'), 'inner')?.dir).toBe('data/modules/a/inner');
    expect(root.calls.get('stale')?.module).toMatchObject({ missing: expect.stringContaining('has changed') });
    expect(root.calls.get('absent')?.module).toMatchObject({ missing: expect.stringContaining('not installed') });
  });

  test.each([
    { source: 'o/n/aws', version: '~> 4.0', installedSource: 'registry.terraform.io/o/n/aws', isStale: false },
    { source: 'o/n/aws', version: '>= 5, < 6', installedSource: 'registry.terraform.io/o/n/aws', isStale: true },
    {
      source: 'git@example.com:o/n.git//sub?ref=a/b',
      version: '',
      installedSource: 'git::ssh://git@example.com/o/n.git//sub?ref=a%2Fb',
      isStale: false,
    },
    {
      source: 'git@example.com:o/n.git//sub?ref=a/c',
      version: '',
      installedSource: 'git::ssh://git@example.com/o/n.git//sub?ref=a%2Fb',
      isStale: true,
    },
    { source: 'github.com/o/other', version: '', installedSource: 'git::https://github.com/o/n.git', isStale: true },
  ])(
    'isStale is $isStale for $source $version when $installedSource 4.2.0 is installed',
    async ({ source, version, installedSource, isStale }) => {
      const root = await loadFiles({
        'main.tf': `module "a" {\n source = "${source}"\n version = "${version}"\n}`,
        '.terraform/modules/modules.json': JSON.stringify({
          Modules: [{ Key: 'a', Source: installedSource, Version: '4.2.0', Dir: 'm' }],
        }),
        'm/main.tf': '',
      });
      expect(getChildModule(root, 'a') === undefined).toBe(isStale);
    },
  );

  test('reads the files of a saved plan instead of the directory', async () => {
    const buildSavedModule = (dir: string, text: string) => ({ dir, files: new Map([['main.tf', Buffer.from(text)]]) });
    const sources = new Map([
      ['', buildSavedModule('.', buildModuleCall('a', 'o/n/aws'))],
      ['a', buildSavedModule('m', 'locals { a = 1 }')],
    ]);
    const root = await loadModules({ dir: createModuleDirectory({ 'main.tf': '{' }), sources });
    expect(getAttributeSources(getChildModule(root, 'a')?.locals)).toEqual({ a: '1' });
  });
});

test.each<[Files, string]>([
  [{ 'README.md': '' }, 'has no Terraform configuration'],
  [
    { 'a.tf': 'data "t" "n" {}', 'b.tf': '\ndata "t" "n" {}' },
    'b.tf:2: the data block "data.t.n" is already defined at a.tf:1',
  ],
  [{ 'a.tf': 'resource "t" {}' }, 'a.tf:1: a resource block takes two labels'],
  [{ 'override.tf': 'resource "t" "n" {}' }, 'override.tf:1: there is no resource block'],
  [
    { 'a.tf': buildModuleCall('a', './m'), 'm/a.tf': buildModuleCall('b', '../') },
    'm/a.tf:1: module "a.b" calls one of its ancestors',
  ],
  [{ 'a.tf': Buffer.from('\ufefflocals {}', 'utf16le') }, 'a.tf is UTF-16'],
  [{ 'a.tf': Buffer.from('# é\nlocals { a = "café" }', 'latin1') }, 'a.tf:2: a character is not UTF-8'],
  [{ 'a.tf': `locals { a = [${'1,'.repeat(500_000)}] }` }, 'more than 1000000 tokens'],
  [{ 'a.tf.json': `[${'1,'.repeat(500_001)}1]` }, 'more than 1000000 tokens'],
  [
    Object.fromEntries([...'abcd'].map((name) => [`${name}.tf.json`, `{"//":[${'1,'.repeat(400_000)}1]}`])),
    'in all files',
  ],
  [buildNestedModules(33, ['a']), 'modules are nested more than 32 deep'],
  [buildNestedModules(15, ['a', 'b']), 'more than 20000 module calls'],
  [{ 'a.tf': '# a\rlocals {}\r' }, 'bare CR'],
  [{ 'a.tf': '#'.repeat(9 * 2 ** 20) }, 'a.tf is larger than 8 MiB'],
  [{ 'a.tf.json': '\ufeff{}' }, 'byte order mark'],
  [{ 'a.tf.json': '{\n"locals": {},\n}' }, 'a.tf.json:3: this is not valid JSON'],
  [{ 'a.tf.json': '['.repeat(100_000) }, 'nested more than 100'],
])('rejects an invalid configuration (%#)', async (files, message) => {
  await expect(loadFiles(files)).rejects.toThrow(message);
});

describe('variables', () => {
  async function readVariables(files: Files, env: NodeJS.ProcessEnv, flags: VariableFlag[]) {
    const dir = createModuleDirectory(files);
    return readRootVariables({ dir, module: await loadModules({ dir }), env, flags });
  }

  test('later sources take precedence', async () => {
    const names = [...'abcdefg'];
    const listAssignments = (index: number) => names.slice(index).map((name) => [name, index]);
    const buildTfvars = (index: number) =>
      listAssignments(index)
        .map((pair) => `${pair.join(' = ')}\n`)
        .join('');
    const files = {
      'main.tf': names.map((name) => `variable "${name}" {}\n`).join(''),
      'terraform.tfvars': `${buildTfvars(1)}undeclared = 1\n`,
      'terraform.tfvars.json': JSON.stringify(Object.fromEntries(listAssignments(2))),
      'a.auto.tfvars.json': JSON.stringify(Object.fromEntries(listAssignments(3))),
      'b.auto.tfvars': buildTfvars(4),
      'given.tfvars': buildTfvars(5),
    };
    const values = await readVariables(files, { TF_VAR_a: '0', TF_VAR_b: '0' }, [
      { kind: 'var', text: 'f=lost' },
      { kind: 'var-file', text: 'given.tfvars' },
      { kind: 'var', text: 'g=6' },
    ]);
    expect(getAttributeSources(values)).toEqual({ a: '0', b: '1', c: '2', d: '3', e: '4', f: '5', g: '6' });
  });

  test('TF_CLI_ARGS overrides variable files, and flags override TF_CLI_ARGS', async () => {
    const files = {
      'main.tf': [...'abcd'].map((name) => `variable "${name}" {}\n`).join(''),
      'terraform.tfvars': 'a = 0',
      'my prod.tfvars': 'a = 1\nb = 1',
    };
    const env = {
      TF_CLI_ARGS_apply: '-input=false -var-file "my prod.tfvars" -var e=1',
      TF_CLI_ARGS: '-var=b=2 --var c=2',
    };
    const values = await readVariables(files, env, [{ kind: 'var', text: 'c=3' }]);
    expect(getAttributeSources(values)).toEqual({ a: '1', b: '2', c: '3' });
  });

  test('parses TF_VAR_ values as expressions only for non-primitive types', async () => {
    const files = { 'main.tf': 'variable "a" { type = string }\nvariable "b" {}\nvariable "c" { type = any }' };
    const values = await readVariables(files, { TF_VAR_a: '[1]', TF_VAR_b: '[1]', TF_VAR_c: '[1]' }, []);
    expect([...values.values()].map(({ expression }) => expression.kind)).toEqual(['literal', 'literal', 'tuple']);
  });

  test.each<[VariableFlag, string]>([
    [{ kind: 'var', text: 'secret' }, '--var must have the form NAME=VALUE.'],
    [{ kind: 'var', text: 'b=1' }, 'declares no such variable'],
    [{ kind: 'var-file', text: 'absent.tfvars' }, 'Cannot read absent.tfvars: it does not exist.'],
  ])('rejects the flag %j', async (flag, message) => {
    await expect(readVariables({ 'main.tf': 'variable "a" {}' }, {}, [flag])).rejects.toThrow(message);
  });
});
