import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { strToU8, zipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { loadModules } from '../../../../src/sources/terraform/load/modules.ts';
import { readPlan } from '../../../../src/sources/terraform/plan/index.ts';
import { parsePlan } from '../../../../src/sources/terraform/plan/json.ts';
import { buildRecordSet } from '../../../../src/sources/terraform/plan/records.ts';
import { parseState, readState } from '../../../../src/sources/terraform/plan/state.ts';
import { createDirectoryWithFiles } from '../../../support/terraform.ts';

const readFixture = (name: string) => readFileSync(`fixtures/plan/${name}`, 'utf8');
const [CREATE_PLAN, CUT_OFF_PLAN, STATE] = [
  readFixture('create.plan.json'),
  readFixture('cut-off.plan.json'),
  readFixture('applied.tfstate'),
];
const readPlanFromStdin = (input: string | Uint8Array) =>
  readPlan('-', { dir: '.', env: {}, stdin: Readable.from([Buffer.from(input)]) });

/** Creates a directory with the executable shell script `name`, and an environment whose PATH is that directory. */
function createFakeCommand(name: string, script: string, files: Record<string, string> = {}) {
  const dir = createDirectoryWithFiles({ [name]: `#!/bin/sh\n${script}\n`, ...files });
  chmodSync(join(dir, name), 0o755);
  return { dir, env: { PATH: dir } };
}

describe('plan JSON', () => {
  test('provides variables, secrets, and which provisioners run', async () => {
    const [create, change] = [await readPlanFromStdin(CREATE_PLAN), await readPlanFromStdin(CUT_OFF_PLAN)];
    expect(change.variables.get('office')).toBe('198.51.100.0/24');
    expect([...create.secrets]).toEqual(expect.arrayContaining(['made-up-token-0123', expect.stringMatching(/^#!/)]));
    expect(create.runsProvisioners('aws_instance.web', 'create')).toBe(true);
    expect(change.runsProvisioners('aws_instance.web', 'create')).toBe(false);
  });

  test("converts resource IDs to references, and omits a security group's copy of its standalone rules", async () => {
    const { planned } = await readPlanFromStdin(CUT_OFF_PLAN);
    expect(planned.getValues('aws_instance.web')!.get('subnet_id')).toMatchObject({
      reference: { address: 'aws_subnet.public', attribute: 'id' },
    });
    expect(planned.getValues('aws_security_group.web')!.get('ingress')).toBeUndefined();
  });

  test.each([
    ['a BOM', Buffer.from(`\ufeff${CREATE_PLAN}\r\n`)],
    ['UTF-16LE', Buffer.from(`\ufeff${CREATE_PLAN}`, 'utf16le')],
    ['UTF-16BE', Buffer.from(`\ufeff${CREATE_PLAN}`, 'utf16le').swap16()],
  ])('is parsed the same with %s', async (_, bytes) => {
    expect((await readPlanFromStdin(bytes)).resources).toEqual((await readPlanFromStdin(CREATE_PLAN)).resources);
  });

  test.each([
    ['', /is empty/],
    ['{"@level":"info","type":"version"}\n{"@level":"info"}\n', /is the "-json" log/],
    [STATE, /is a state file/],
    ['{"format_version":"1.0","values":{}}', /describes a state/],
    [CREATE_PLAN.slice(0, 500), /is not valid JSON; it may be truncated/],
    ['{"meta":{},"encrypted_data":"AAAA","encryption_version":"v0"}', /encrypted by OpenTofu/],
    ['{"format_version":"1.2","resource_changes":[{"address":1}]}', /resource_changes.0.address should be string/],
    [`{"format_version":"1.2","planned_values":${'['.repeat(300)}${']'.repeat(300)}}`, /nests more than/],
  ])('rejects other input and identifies it (%#)', async (text, message) => {
    await expect(readPlanFromStdin(text)).rejects.toMatchObject({
      code: 'bad-plan',
      message: expect.stringMatching(message),
    });
  });

  test('lists the keys of blocks and of module calls', () => {
    const module = 'module.app["a.b"].module.net';
    const record = { module, mode: 'managed', type: 'aws_subnet', name: 'a', attributes: {} } as const;
    const { planned } = buildRecordSet(
      [10, 2].map((key) => ({ ...record, key, address: `${module}.aws_subnet.a[${key}]` })),
    );
    expect(planned.listInstanceKeys(`${module}.aws_subnet.a`)).toEqual([2, 10]);
    expect(planned.listInstanceKeys('module.app')).toEqual(['a.b']);
    expect(planned.listInstanceKeys(module)).toBeUndefined();
  });
});

describe('a saved plan', () => {
  const zip = zipSync({
    'tfconfig/modules.json': strToU8('[{"Key":"","Dir":"."}]'),
    'tfconfig/m-/main.tf': strToU8(readFixture('main.tf')),
  });
  const readSavedPlan = async (options: { dir: string; env: object; timeoutMs?: number }, bytes = zip) => {
    const { writeFile } = await import('node:fs/promises');
    await writeFile(join(options.dir, 'tfplan'), bytes);
    return readPlan(join(options.dir, 'tfplan'), options as never);
  };

  test('reads the sources from the zip file, and the values from terraform or tofu', async () => {
    const plan = await readSavedPlan(createFakeCommand('tofu', '/bin/cat output', { output: CREATE_PLAN }));
    expect([...plan.sources!.get('')!.files.keys()]).toEqual(['main.tf']);
    expect(plan.getAction('aws_vpc.main')).toBe('create');
  });

  test("is not limited by preflight's lookup timeout", async () => {
    const { dir, env } = createFakeCommand('terraform', '/bin/sleep 0.1; /bin/cat output', { output: CREATE_PLAN });
    await readSavedPlan({ dir, env });
    const { runPreflight } = await import('../../../support/preflight.ts');
    const { targets } = await runPreflight('', { path: join(dir, 'tfplan'), config: dir, env, timeoutMs: 1 });
    expect(targets.length).toBeGreaterThan(0);
  });

  test('reports why the values cannot be read', async () => {
    const dir = createDirectoryWithFiles({});
    await expect(readSavedPlan({ dir, env: { PATH: dir } })).rejects.toThrow(/neither is on PATH/);
    await expect(readSavedPlan({ dir, env: {} }, zip.subarray(0, 99))).rejects.toThrow(/corrupt zip/);
    const failingCommand = createFakeCommand('terraform', 'echo "Error: Failed to load plugin schemas" >&2; exit 1');
    await expect(readSavedPlan(failingCommand)).rejects.toThrow(/Failed to load plugin schemas/);
    await expect(
      readSavedPlan({ ...createFakeCommand('terraform', 'exec /bin/sleep 60'), timeoutMs: 50 }),
    ).rejects.toThrow(/timed out after 50 ms/);
  });
});

describe('state', () => {
  const readDirectoryState = async (options: { dir: string; env: Record<string, string> }) =>
    readState(await loadModules(options), options);

  test('is read from the selected workspace', async () => {
    const dir = createDirectoryWithFiles({
      'main.tf': '',
      '.terraform/environment': 'stage',
      'terraform.tfstate': '',
      'terraform.tfstate.d/stage/terraform.tfstate': STATE,
    });
    expect((await readDirectoryState({ dir, env: {} })).resources.has('aws_instance.web')).toBe(true);
    expect((await readDirectoryState({ dir, env: { TF_WORKSPACE: 'default' } })).resources.size).toBe(0);
    await expect(readDirectoryState({ dir, env: { TF_WORKSPACE: 'prod' } })).rejects.toThrow(
      /nothing has been applied/,
    );
  });

  test('is pulled from a remote backend, even if a local state file exists', async () => {
    const files = { 'main.tf': 'terraform {\n backend "s3" {}\n}\n', 'terraform.tfstate': '', pulled: STATE };
    const state = await readDirectoryState(
      createFakeCommand('terraform', '[ "$*" = "state pull" ] && /bin/cat pulled', files),
    );
    expect(state.resources.has('aws_instance.web')).toBe(true);
  });

  test('provides its secrets, and is rejected if its version is older than 4', () => {
    expect([...parseState(STATE, 'it').secrets]).toEqual(['#!/bin/sh\necho made-up-token-0123\n']);
    expect(() => parseState('{"version":3}', 'it')).toThrow(/version 4/);
  });
});

test('a replacement that forgets the old object runs no destroy-time provisioner', () => {
  const buildResourceChange = (name: string, actions: string[]) => ({
    address: name,
    mode: 'managed',
    type: 't',
    name,
    change: { actions },
  });
  const resource_changes = [
    buildResourceChange('kept', ['create', 'forget']),
    buildResourceChange('gone', ['delete', 'create']),
  ];
  const plan = parsePlan(JSON.stringify({ format_version: '1.2', resource_changes }), 'plan');
  expect(['kept', 'gone'].map((address) => plan.runsProvisioners(address, 'destroy'))).toEqual([false, true]);
  expect(plan.runsProvisioners('kept', 'create')).toBe(true);
});

test('rejects a plan that is nested too deeply', () => {
  const text = `{"format_version":"1.2","planned_values":${'['.repeat(300)}${']'.repeat(300)}}`;
  expect(() => parsePlan(text, 'plan')).toThrow('nests more than 200 levels');
});
