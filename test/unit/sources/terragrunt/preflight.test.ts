import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { PreflightRequest } from '../../../../src/model/preflight.ts';
import { terragruntAdapter } from '../../../../src/sources/terragrunt/index.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import { buildInstance, buildProvisioner, CALLER, runPreflight, summarizeReport } from '../../../support/preflight.ts';
import { BASE_NETWORK, writeFileTree } from '../../../support/terragrunt.ts';

const [ALLOWED, BLOCKED] = [`["${CALLER}/32"]`, '["198.51.100.0/24"]'];
const [OK, FAIL] = [['ok'], ['fail', 'error security-group-blocks']];
const SECURITY_GROUP = `variable "cidrs" { type = list(string) }
resource "aws_security_group" "app" {
  vpc_id = aws_subnet.front.vpc_id
  ingress {
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = var.cidrs
  }
}
`;
const INSTANCE = buildInstance('web', buildProvisioner(), '[aws_security_group.app.id]');
const MODULE = SECURITY_GROUP + INSTANCE;
const SOURCE = 'terraform {\n  source = "../../modules//app"\n}\n';
const UNIT = 'live/app/terragrunt.hcl';

const buildInputs = (cidrs: string) => `inputs = {\n  cidrs = ${cidrs}\n}\n`;
const buildInclude = (body = '') => `include "root" {\n  path = find_in_parent_folders("root.hcl")\n  ${body}\n}\n`;
const buildGenerate = (path: string, contents: string, ifExists = 'overwrite') =>
  `generate "it" {\n  path = "${path}"\n  if_exists = "${ifExists}"\n  contents = <<EOF\n${contents}\nEOF\n}\n`;
const buildExtraArguments = (body: string, commands = 'get_terraform_commands_that_need_vars()') =>
  `terraform {\n  source = "../../modules//app"\n  extra_arguments "it" {\n    commands = ${commands}\n    ${body}\n  }\n}\n`;

function writeRepository(files: Record<string, string>) {
  return writeFileTree({ 'modules/app/base.tf': BASE_NETWORK, 'modules/app/main.tf': MODULE, ...files });
}

function checkUnit(files: Record<string, string>, request: Partial<PreflightRequest> = {}) {
  return runPreflight('', { path: join(writeRepository(files), 'live/app'), ...request });
}

describe('inputs', () => {
  test.for<{ name: string; files: Record<string, string>; env?: Record<string, string>; expected: string[] }>([
    { name: 'an input that allows the caller', files: { [UNIT]: SOURCE + buildInputs(ALLOWED) }, expected: OK },
    {
      name: 'a shallow merge replaces the included list',
      files: { 'live/root.hcl': buildInputs(ALLOWED), [UNIT]: buildInclude() + SOURCE + buildInputs(BLOCKED) },
      expected: FAIL,
    },
    {
      name: 'a deep merge concatenates the lists',
      files: {
        'live/root.hcl': buildInputs(ALLOWED),
        [UNIT]: buildInclude('merge_strategy = "deep"') + SOURCE + buildInputs(BLOCKED),
      },
      expected: OK,
    },
    {
      name: 'an exposed include supplies locals, with CRLF',
      files: {
        'live/root.hcl': `locals {\r\n  cidrs = ${BLOCKED}\r\n}\r\n`,
        [UNIT]: buildInclude('expose = true') + SOURCE + buildInputs('include.root.locals.cidrs'),
      },
      expected: FAIL,
    },
    {
      name: 'TF_VAR overrides an input',
      files: { [UNIT]: SOURCE + buildInputs(ALLOWED) },
      env: { TF_VAR_cidrs: BLOCKED },
      expected: FAIL,
    },
    {
      name: "the module's terraform.tfvars overrides an input",
      files: { [UNIT]: SOURCE + buildInputs(ALLOWED), 'modules/app/terraform.tfvars': `cidrs = ${BLOCKED}` },
      expected: FAIL,
    },
    {
      name: 'a variables file of extra_arguments overrides terraform.tfvars',
      files: {
        [UNIT]: buildExtraArguments('optional_var_files = ["absent.tfvars", "prod.tfvars"]'),
        'live/app/terraform.tfvars': `cidrs = ${ALLOWED}`,
        'live/app/prod.tfvars': `cidrs = ${BLOCKED}`,
      },
      expected: FAIL,
    },
    {
      name: 'extra_arguments of another command are ignored',
      files: { [UNIT]: buildExtraArguments('arguments = ["-var", "cidrs=[]"]', '["destroy"]') + buildInputs(ALLOWED) },
      expected: OK,
    },
    {
      name: 'a string is parsed for a list variable',
      files: { [UNIT]: SOURCE + buildInputs(`jsonencode(${BLOCKED})`) },
      expected: FAIL,
    },
    {
      name: 'terragrunt.hcl.json',
      files: { [`${UNIT}.json`]: `{"terraform":{"source":"../../modules/app"},"inputs":{"cidrs":${BLOCKED}}}` },
      expected: FAIL,
    },
  ])('$name', async ({ files, env, expected }) => {
    expect(summarizeReport(await checkUnit(files, { env: { ...buildIsolatedEnv(), ...env } }))).toEqual(expected);
  });

  test('locates a finding in the module, and traces its value to the included input', async () => {
    const { findings } = await checkUnit({ 'live/root.hcl': buildInputs(BLOCKED), [UNIT]: buildInclude() + SOURCE });
    expect(findings[0]?.location?.file).toBe('../../modules/app/main.tf');
    expect(JSON.stringify(findings[0])).toContain('../root.hcl:2');
  });

  test('does not run run_cmd, whose result is unknown', async () => {
    const directory = writeRepository({ [UNIT]: SOURCE + buildInputs('[run_cmd("touch", "marker")]') });
    const { verdict, summary } = await runPreflight('', { path: join(directory, 'live/app') });
    expect([verdict, existsSync(join(directory, 'live/app/marker'))]).toEqual(['unknown', false]);
    expect(summary).toContain('run_cmd()');
  });

  test('masks an input for a sensitive variable', async () => {
    const report = await checkUnit({
      'modules/app/main.tf': MODULE.replace('{ type = list(string) }', '{\ntype = list(string)\nsensitive = true\n}'),
      [UNIT]: SOURCE + buildInputs(BLOCKED),
    });
    expect(report.verdict).toBe('fail');
    expect(JSON.stringify(report)).not.toContain('198.51.100.0');
  });
});

describe('the working directory', () => {
  test("a unit's file replaces the module's", async () => {
    const files = { [UNIT]: SOURCE + buildInputs(ALLOWED), 'live/app/main.tf': MODULE.replace('var.cidrs', BLOCKED) };
    expect((await checkUnit(files)).findings[0]?.location?.file).toBe('main.tf');
  });

  test.for([
    { scriptPath: 'modules/app/setup.sh', expected: OK },
    { scriptPath: 'live/app/setup.sh', expected: OK },
    { scriptPath: 'live/setup.sh', expected: ['fail', 'error script-source-missing'] },
  ])('a script at $scriptPath', async ({ scriptPath, expected }) => {
    const report = await checkUnit({
      [UNIT]: SOURCE + buildInputs(ALLOWED),
      'modules/app/main.tf': MODULE.replace('inline = ["true"]', 'script = "setup.sh"'),
      [scriptPath]: '#!/bin/sh\ntrue\n',
    });
    expect(summarizeReport(report)).toEqual(expected);
  });

  test("Ansible reads the module's ansible.cfg", async () => {
    const command = `ansible all -i \${self.public_ip}, -m ping`;
    const report = await checkUnit({
      [UNIT]: SOURCE + buildInputs(ALLOWED),
      'modules/app/main.tf':
        SECURITY_GROUP +
        buildInstance('web', `provisioner "local-exec" { command = "${command}" }`, '[aws_security_group.app.id]'),
      'modules/app/ansible.cfg': '[defaults]\nremote_port = 2222\n',
    });
    expect(summarizeReport(report)).toContain('error security-group-blocks');
  });

  test('fileset lists the files of the unit and of the module', async () => {
    const report = await checkUnit({
      [UNIT]: SOURCE + buildInputs(BLOCKED),
      'modules/app/main.tf': MODULE.replace(
        'var.cidrs',
        `length(fileset(path.module, "*.txt")) == 2 ? ${ALLOWED} : []`,
      ),
      'modules/app/a.txt': '',
      'modules/app/b.txt': '',
      'live/app/b.txt': '',
    });
    expect(summarizeReport(report)).toEqual(OK);
  });

  test('a generated block is located in its heredoc', async () => {
    const { findings } = await checkUnit({
      'modules/app/main.tf': INSTANCE,
      'live/root.hcl': buildGenerate('group.tf', SECURITY_GROUP),
      [UNIT]: buildInclude() + SOURCE + buildInputs(BLOCKED),
    });
    expect(findings[0]?.location).toMatchObject({ file: '../root.hcl', line: 8 });
  });

  test.for([
    { name: 'is skipped', block: buildGenerate('main.tf', 'invalid', 'skip'), verdict: 'ok' },
    {
      name: 'is partly unknown',
      block: buildGenerate('a.tf', `locals { id = "\${get_aws_account_id()}" }`),
      verdict: 'ok',
    },
    { name: 'is unknown', block: buildGenerate('a.tf', `\${run_cmd("cat", "a")}`), verdict: 'unknown' },
  ])('a generated file that $name gives $verdict', async ({ block, verdict }) => {
    expect((await checkUnit({ [UNIT]: SOURCE + buildInputs(ALLOWED) + block })).verdict).toBe(verdict);
  });

  test.for([
    { ref: 'v1', expected: /security group/i },
    { ref: 'v2', expected: /run terragrunt init/ },
  ])('a remote source at $ref, with v1 in the cache', async ({ ref, expected }) => {
    const encode = (text: string) => hash('sha1', text, 'base64url');
    const cache = `live/app/.terragrunt-cache/unit/${encode('git::ssh://git@example.com/org/modules.git')}`;
    const { summary } = await checkUnit({
      [UNIT]: `terraform {\n  source = "git@example.com:org/modules.git//app?ref=${ref}"\n}\n${buildInputs(BLOCKED)}`,
      [`${cache}/.terragrunt-source-version`]: encode('ref=v1'),
      [`${cache}/app/main.tf`]: BASE_NETWORK + MODULE,
    });
    expect(summary).toMatch(expected);
  });
});

describe('a dependency', () => {
  const OUTPUTS = {
    subnet_id: 'aws_subnet.front.id',
    group_id: 'aws_security_group.app.id',
    key_name: 'aws_key_pair.deploy.key_name',
    key: 'tls_private_key.deploy.private_key_openssh',
    ami: 'data.aws_ami.ubuntu.id',
  };
  const names = Object.keys(OUTPUTS);
  const buildFiles = (cidrs: string, dependencyArguments = '', networkHcl = '') => ({
    'live/network/terragrunt.hcl': buildInputs(cidrs),
    'live/network/main.tf': [
      BASE_NETWORK + SECURITY_GROUP + networkHcl,
      ...Object.entries(OUTPUTS).map(([name, value]) => `output "${name}" { value = ${value} }`),
    ].join('\n'),
    'modules/app/base.tf': names.map((name) => `variable "${name}" {}`).join('\n'),
    'modules/app/main.tf': Object.entries(OUTPUTS).reduce(
      (hcl, [name, value]) => hcl.replace(value, `var.${name}`),
      INSTANCE,
    ),
    [UNIT]: `${SOURCE}dependency "network" {
  config_path  = "../network"
  mock_outputs = { ${names.map((name) => `${name} = "mock"`).join(', ')} }
  ${dependencyArguments}
}
inputs = { ${names.map((name) => `${name} = dependency.network.outputs.${name}`).join(', ')} }
`,
  });

  test('joins the network model', async () => {
    expect(summarizeReport(await checkUnit(buildFiles(ALLOWED)))).toEqual(OK);
    const report = await checkUnit(buildFiles(BLOCKED));
    expect(summarizeReport(report)).toEqual(FAIL);
    expect(JSON.stringify(report.findings[0])).toContain('../network/terragrunt.hcl:2');
  });

  test('does not contribute its own targets', async () => {
    const report = await checkUnit(buildFiles(ALLOWED, '', buildInstance('other', buildProvisioner(), '[]')));
    expect([report.verdict, report.targets.length]).toEqual(['ok', 1]);
  });

  test('does not contribute its provider versions or its user data', async () => {
    const requireVersion = (version: string) =>
      `terraform {\n  required_providers {\n    aws = { source = "hashicorp/aws", version = "${version}" }\n  }\n}\n`;
    const report = await checkUnit({
      ...buildFiles(
        ALLOWED,
        '',
        requireVersion('~> 4.0') + buildInstance('other', 'user_data = "apt-get install nginx"'),
      ),
      'live/app/versions.tf': requireVersion('~> 6.0'),
    });
    expect(summarizeReport(report)).toEqual(OK);
  });

  test('never uses mock outputs', async () => {
    const { verdict, summary } = await checkUnit(buildFiles(ALLOWED, 'skip_outputs = true'));
    expect([verdict, summary]).toEqual(['unknown', expect.stringContaining('only mock outputs')]);
  });

  test.for(['invalid {', 'dependency "app" { config_path = "../app" }\ninputs = dependency.app.outputs'])(
    'that is invalid or cyclic has unknown outputs: %s',
    async (text) => {
      expect((await checkUnit({ ...buildFiles(ALLOWED), 'live/network/terragrunt.hcl': text })).verdict).toBe(
        'unknown',
      );
    },
  );
});

test.for([
  { text: buildInclude().replace('root.hcl', 'absent-file.hcl'), message: /terragrunt.hcl:1: .*no such file/ },
  { text: buildInclude('merge_strategy = "all"'), message: /merge_strategy must be one of/ },
  { text: 'inputs = read_terragrunt_config("terragrunt.hcl").inputs\n', message: /more than 100 Terragrunt files/ },
  { text: 'inputs = {}\n', message: /has no .tf files/ },
])('rejects a unit with $message', async ({ text, message }) => {
  await expect(checkUnit({ 'live/root.hcl': '', [UNIT]: text })).rejects.toThrow(message);
});

test('a search lists units, but neither their modules nor a parent terragrunt.hcl', async () => {
  const directory = writeRepository({
    'live/terragrunt.hcl': 'inputs = {}\n',
    [UNIT]: `include {\n  path = find_in_parent_folders()\n}\n${SOURCE}`,
  });
  const [parent, path] = [join(directory, 'live'), join(directory, 'live/app')];
  expect([parent, path].flatMap((dir) => terragruntAdapter.listConfigurations(dir, ['terragrunt.hcl']))).toEqual([
    path,
  ]);
  expect(await terragruntAdapter.listModuleDirectories?.({ path, variables: [], env: {} })).toEqual([
    join(directory, 'modules/app'),
    parent,
  ]);
});
