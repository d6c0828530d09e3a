import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadHclParser } from '../../src/parsers/hcl/syntax/parse.ts';
import { convertValueToJson } from '../../src/parsers/hcl/values/operations.ts';
import { Unknown } from '../../src/parsers/hcl/values/value.ts';
import { TerragruntFile } from '../../src/sources/terragrunt/config.ts';
import { resolveUnitSource } from '../../src/sources/terragrunt/source.ts';
import { writeFileTree } from '../support/terragrunt.ts';
import { createRandom, type SeededRandom } from './kernel/random.ts';
import { runLabCommand } from './support/lab.ts';

const TERRAGRUNT = join(process.env.SSHWHY_LAB_PROVISIONERS ?? '', 'bin/terragrunt');
const VARIANT_COUNT = 30;
const ENV = { UNIT_STAGE: 'prod' };
const STRINGS = [
  'local.name',
  'get_terragrunt_dir()',
  'get_original_terragrunt_dir()',
  'get_env("UNIT_STAGE")',
  'get_env("UNIT_ABSENT", "default")',
  'file("data.txt")',
  'get_repo_root()',
  'get_path_from_repo_root()',
  'get_path_to_repo_root()',
  'find_in_parent_folders("env.hcl")',
  'find_in_parent_folders("absent-file.hcl", "fallback")',
  'read_terragrunt_config(find_in_parent_folders("env.hcl")).locals.directory',
  'read_terragrunt_config(find_in_parent_folders("env.hcl")).inputs.path',
  'read_terragrunt_config("absent.hcl", { locals = { name = "default" } }).locals.name',
  'jsondecode(read_tfvars_file(find_in_parent_folders("common.tfvars"))).owner',
];
const INCLUDE_FUNCTIONS = ['path_relative_to_include', 'path_relative_from_include', 'get_parent_terragrunt_dir'];
const INCLUDES = [
  { label: 'root', file: 'live/root.hcl', path: 'find_in_parent_folders("root.hcl")' },
  { label: 'common', file: 'common/app.hcl', path: '"../../../common/app.hcl"' },
];

/** Generates the locals, inputs and source of the file `name`, whose string values are among `strings`. */
function generateFileBody(random: SeededRandom, name: string, strings: string[]) {
  const generateList = () => `[${random.generateList(0, 3, () => random.pick(strings)).join(', ')}]`;
  const generateMap = (depth: number): string => {
    const entries = [
      `text = ${random.pick([...strings, 'null'])}`,
      `other = ${random.pick([...strings, '0', 'false', '""'])}`,
      `list = ${generateList()}`,
      ...(depth > 0 ? [`map = ${generateMap(depth - 1)}`] : []),
    ];
    return `{ ${entries.filter(() => random.pickBoolean(0.75)).join(', ')} }`;
  };
  const source = random.pickBoolean(0.6) ? `terraform {\n  source = "\${get_repo_root()}/modules//${name}"\n}\n` : '';
  return `locals {\n  name = "${name}"\n}\n${source}inputs = ${generateMap(2)}\n`;
}

function generateRepository(random: SeededRandom) {
  const includes = random.shuffle(INCLUDES).slice(0, random.pickInteger(1, 2));
  const unitStrings = includes.flatMap(({ label }) => [
    `include.${label}.locals.name`,
    ...INCLUDE_FUNCTIONS.map((name) => `${name}("${label}")`),
  ]);
  const includeBlocks = includes.map(({ label, path }) => {
    const strategy = random.pick(['shallow', 'deep', 'deep', 'no_merge']);
    return `include "${label}" {\n  path = ${path}\n  expose = true\n  merge_strategy = "${strategy}"\n}\n`;
  });
  const includedStrings = [...STRINGS, ...INCLUDE_FUNCTIONS.map((name) => `${name}()`)];
  return {
    ...Object.fromEntries(includes.map(({ label, file }) => [file, generateFileBody(random, label, includedStrings)])),
    ...Object.fromEntries(['common', 'live', 'live/prod/app'].map((directory) => [`${directory}/data.txt`, directory])),
    'live/common.tfvars': 'owner = "platform"\n',
    'live/prod/env.hcl':
      'locals {\n  directory = get_terragrunt_dir()\n}\ninputs = { path = path_relative_to_include() }\n',
    'live/prod/app/terragrunt.hcl':
      includeBlocks.join('') + generateFileBody(random, 'unit', [...STRINGS, ...unitStrings]),
  };
}

test.for(Array.from({ length: VARIANT_COUNT }, (_, seed) => seed))(
  "the inputs and source equal Terragrunt's for seed %i",
  async (seed) => {
    const directory = writeFileTree(generateRepository(createRandom(`terragrunt/${seed}`)));
    await runLabCommand('git', ['init', '--quiet', directory]);
    const unitDir = join(directory, 'live/prod/app');
    const expected = JSON.parse(await runLabCommand(TERRAGRUNT, ['render', '--json'], { cwd: unitDir, env: ENV }));

    await loadHclParser();
    const getOutputs = () => new Unknown('there is no dependency');
    const context = { unitDir, baseDir: unitDir, env: ENV, bodies: new Map(), runs: [], getOutputs };
    const unit = new TerragruntFile(context, join(unitDir, 'terragrunt.hcl'));
    expect({ inputs: convertValueToJson(unit.getInputs()), source: unit.getTerraformBlock().get('source') }).toEqual({
      inputs: expected.inputs ?? {},
      source: expected.terraform?.source ?? null,
    });
  },
);

test('finds the download of a Git source in the cache, only for its own ref', async () => {
  const directory = writeFileTree({ 'modules/app/main.tf': '' });
  const runGit = (...args: string[]) => runLabCommand('git', args, { cwd: join(directory, 'modules') });
  await runGit('init', '--quiet', '--initial-branch', 'v1');
  await runGit('add', '.');
  await runGit('-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '--message', 'Add a module');
  const source = `git::file://${directory}/modules//app?ref=v1&depth=1`;
  const unitDir = join(
    writeFileTree({ 'unit/terragrunt.hcl': `terraform {\n  source = "${source}"\n}\n` }, directory),
    'unit',
  );
  await runLabCommand(TERRAGRUNT, ['run', '--tf-path', 'terraform', '--', 'init'], {
    cwd: unitDir,
    env: { CHECKPOINT_DISABLE: '1' },
  });
  expect(resolveUnitSource(unitDir, source, {})).toMatchObject({
    moduleDir: expect.stringMatching(/-cache\/.*\/app$/),
  });
  expect(resolveUnitSource(unitDir, source.replace('v1', 'v2'), {})).toHaveProperty('missing');
});
