import { chmodSync, lstatSync, readFileSync, renameSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { EditedFile } from '../../../../src/actions/preflight/fix/edited-file.ts';
import { renderFixLines } from '../../../../src/reporters/blocks.ts';
import { formatLine } from '../../../../src/reporters/line.ts';
import {
  ASSIGNMENT_CASES,
  HEALTHY_INSTANCE,
  removeArguments,
  runFix,
  WRONG_USER_INSTANCE,
} from '../../../support/fix-cases.ts';
import { createPreflightDirectory } from '../../../support/preflight.ts';
import { createDirectoryWithFiles } from '../../../support/terraform.ts';

const NETWORK = readFileSync('fixtures/preflight/base/network.tf', 'utf8');
const VARIABLE_USER_INSTANCE = `variable "user" {}\n${HEALTHY_INSTANCE.replace('"ubuntu"', 'var.user')}`;
const UNFIXABLE_INSTANCE = WRONG_USER_INSTANCE.replace('private_key_openssh', 'public_key_openssh');
const MODULE_CALL = 'module "app" {\n  source = "../app"\n}\n';

function readText(directory: string, name = 'main.tf') {
  return readFileSync(join(directory, name), 'utf8');
}

test.for(ASSIGNMENT_CASES)('fixes $name, and a second run changes nothing', async ({ original, expected }) => {
  const directory = createPreflightDirectory(original);
  const { report, skipReasons } = await runFix(directory);
  expect(skipReasons).toEqual([]);
  expect(readText(directory)).toBe(expected);
  expect(report.verdict).toBe('ok');
  expect((await runFix(directory)).edits).toEqual([]);
});

test('edits the variables file that supplies the user', async () => {
  const directory = createPreflightDirectory(VARIABLE_USER_INSTANCE, { 'terraform.tfvars': 'user = "admin"\n' });
  await runFix(directory);
  expect([readText(directory), readText(directory, 'terraform.tfvars')]).toEqual([
    VARIABLE_USER_INSTANCE,
    'user = "ubuntu"\n',
  ]);
});

test("fixes Packer's ssh_username through a variable", async () => {
  const template = `variable "user" {\n  default = "admin"\n}\nsource "amazon-ebs" "base" {
  region = "eu-west-1"\n  instance_type = "t3.micro"\n  ami_name = "base"\n  ssh_username = var.user
  source_ami_filter {
    filters = { name = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-*" }
    owners = ["099720109477"]\n    most_recent = true\n  }\n}\nbuild {\n  sources = ["source.amazon-ebs.base"]\n}\n`;
  const directory = createDirectoryWithFiles({ 'base.pkr.hcl': template });
  const { fixedFindings } = await runFix(join(directory, 'base.pkr.hcl'));
  const fixLines = renderFixLines(fixedFindings[0]!, 80).map((line) => formatLine(line, false).trim());
  expect(fixLines).toContain('+  default = "ubuntu"');
  expect(readText(directory, 'base.pkr.hcl')).toBe(template.replace('"admin"', '"ubuntu"'));
});

test('applies one edit for the instances that share a security group', async () => {
  const directory = createPreflightDirectory(HEALTHY_INSTANCE + WRONG_USER_INSTANCE.replace('"web"', '"api"'));
  const { report, edits } = await runFix(directory, { source: '198.51.100.9' });
  expect(report.verdict).toBe('ok');
  expect(edits).toHaveLength(2);
});

test.for([
  { name: 'one instance', otherUse: '', expected: 'true' },
  { name: 'something else too', otherUse: 'locals {\n  is_public = var.is_public\n}\n', expected: 'false' },
])('leaves a variable for associate_public_ip_address $expected if it serves $name', async ({ otherUse, expected }) => {
  const instance = HEALTHY_INSTANCE.replace('\n\n', '\n  associate_public_ip_address = var.is_public\n');
  const directory = createPreflightDirectory(`variable "is_public" {}\n${instance}${otherUse}`, {
    'terraform.tfvars': 'is_public = false\n',
  });
  await runFix(directory);
  expect(readText(directory, 'terraform.tfvars')).toBe(`is_public = ${expected}\n`);
});

describe('preserves', () => {
  test('CRLF, a BOM, a missing final newline, the mode and a symbolic link', async () => {
    const convert = (text: string) => `\ufeff${text.trimEnd().replaceAll('\n', '\r\n')}`;
    const directory = createPreflightDirectory(convert(removeArguments(HEALTHY_INSTANCE, 'user')));
    renameSync(join(directory, 'main.tf'), join(directory, 'main.txt'));
    symlinkSync('main.txt', join(directory, 'main.tf'));
    chmodSync(join(directory, 'main.txt'), 0o640);
    await runFix(directory);
    expect(readText(directory, 'main.txt')).toBe(convert(HEALTHY_INSTANCE));
    expect(lstatSync(join(directory, 'main.tf')).isSymbolicLink()).toBe(true);
    expect(statSync(join(directory, 'main.txt')).mode & 0o777).toBe(0o640);
  });

  test('a trailing comment, which no output shows', async () => {
    const addComment = (text: string) => text.replace(/"(admin|ubuntu)"/, '$& // hunter2 $$& "a"');
    const directory = createPreflightDirectory(addComment(WRONG_USER_INSTANCE));
    const result = await runFix(directory);
    expect(readText(directory)).toBe(addComment(HEALTHY_INSTANCE));
    expect(result.edits[0]?.replacement).toBe('    user        = "ubuntu" # …\n');
    const unfixedResult = await runFix(createPreflightDirectory(addComment(UNFIXABLE_INSTANCE)));
    expect(JSON.stringify([result, unfixedResult])).not.toContain('hunter2');
    expect(unfixedResult.report.findings.flatMap(({ fix }) => fix?.edits ?? [])).toEqual([]);
  });

  test('a missing final newline after appended lines', () => {
    const file = new EditedFile('a {\n}');
    file.applyEdits([{ file: '', startLine: 3, endLine: 2, original: '', replacement: '\n\nb {\n}\n' }]);
    file.applyEdits([{ file: '', startLine: 5, endLine: 4, original: '', replacement: '  c = 1\n' }]);
    expect(file.listNetEdits('x')).toEqual([
      { file: 'x', startLine: 2, endLine: 2, original: '}', replacement: '}\n\nb {\n  c = 1\n}' },
    ]);
  });

  test('a file that changes during the check', async () => {
    const files = { 'main.tf': WRONG_USER_INSTANCE, 'network.tf': NETWORK };
    const [first, second] = [createDirectoryWithFiles(files), createDirectoryWithFiles(files)];
    const onProgress = ({ index }: { index: number }) => {
      if (index === 1) writeFileSync(join(first, 'main.tf'), `${WRONG_USER_INSTANCE}# new\n`);
    };
    await expect(runFix('', { paths: [first, second], onProgress })).rejects.toThrow('changed during the check');
    expect([readText(first), readText(second)]).toEqual([`${WRONG_USER_INSTANCE}# new\n`, WRONG_USER_INSTANCE]);
  });
});

describe('writes nothing', () => {
  test.for([
    { name: 'another error has no edit', original: UNFIXABLE_INSTANCE, reason: 'Cannot fix connection-key-unreadable' },
    { name: 'the edited configuration fails', original: UNFIXABLE_INSTANCE, reason: 'The edits were not written' },
    {
      name: '--var supplies the value',
      original: VARIABLE_USER_INSTANCE,
      reason: 'no text edit',
      request: { variables: [{ kind: 'var' as const, text: 'user=admin' }] },
    },
    {
      name: 'the value is sensitive',
      original: VARIABLE_USER_INSTANCE.replace('{}', '{\n  sensitive = true\n  default = "hunter2"\n}'),
      reason: 'no text edit',
    },
    {
      name: 'the file is excluded',
      original: WRONG_USER_INSTANCE,
      reason: 'matches --exclude',
      request: { exclude: ['main.tf'] },
    },
    { name: 'the file is read-only', original: WRONG_USER_INSTANCE, reason: 'is read-only', mode: 0o444 },
    {
      name: 'the edit reveals an unknown',
      original: removeArguments(HEALTHY_INSTANCE, 'host').replace(
        'aws_security_group.ssh.id',
        '"sg-0123456789abcdef0"',
      ),
      reason: 'cannot be verified',
    },
  ])('if $name', async ({ original, reason, request, mode = 0o644 }) => {
    const directory = createPreflightDirectory(original);
    chmodSync(join(directory, 'main.tf'), mode);
    const result = await runFix(directory, request);
    expect(result.skipReasons.join()).toContain(reason);
    expect([readText(directory), result.report.verdict]).toEqual([original, 'fail']);
    expect(JSON.stringify(result)).not.toContain('hunter2');
  });

  test('for an ignored finding', async () => {
    const directory = createPreflightDirectory(WRONG_USER_INSTANCE);
    expect((await runFix(directory, { ignore: ['connection-user-wrong'] })).skipReasons).toEqual([]);
    expect(readText(directory)).toBe(WRONG_USER_INSTANCE);
  });

  test('through a link to a file outside the given paths', async () => {
    const outside = createDirectoryWithFiles({ 'main.tf': WRONG_USER_INSTANCE });
    const directory = createPreflightDirectory('');
    symlinkSync(join(outside, 'main.tf'), join(directory, 'linked.tf'));
    expect((await runFix(directory)).skipReasons.join()).toContain('is outside the given paths');
    expect(readText(outside)).toBe(WRONG_USER_INSTANCE);
  });

  test('to a downloaded module', async () => {
    const directory = createDirectoryWithFiles({
      'main.tf': MODULE_CALL.replace('../app', 'example/app/aws'),
      '.terraform/modules/modules.json': JSON.stringify({
        Modules: [
          {
            Key: 'app',
            Source: 'registry.terraform.io/example/app/aws',
            Version: '1.0.0',
            Dir: '.terraform/modules/app',
          },
        ],
      }),
      '.terraform/modules/app/main.tf': NETWORK + WRONG_USER_INSTANCE,
    });
    const { edits, report } = await runFix(directory);
    expect([edits, report.verdict]).toEqual([[], 'fail']);
  });

  test('for a plan', async () => {
    await expect(runFix('-')).rejects.toThrow('--fix cannot edit the plan on stdin');
    await expect(runFix(join(createDirectoryWithFiles({ tfplan: '' }), 'tfplan'))).rejects.toThrow('--fix cannot edit');
  });
});

test('writes a fix despite an unrelated unknown that was there before', async () => {
  const moduleCall = MODULE_CALL.replace('../app', 'example/app/aws');
  const directory = createPreflightDirectory(WRONG_USER_INSTANCE + moduleCall);
  expect((await runFix(directory)).report.verdict).toBe('unknown');
  expect(readText(directory)).toBe(HEALTHY_INSTANCE + moduleCall);
});

describe('several roots', () => {
  test('edits a shared module once, and skips a root that cannot pass', async () => {
    const directory = createDirectoryWithFiles({
      'app/main.tf': NETWORK + removeArguments(HEALTHY_INSTANCE, 'user'),
      'broken/main.tf': NETWORK + UNFIXABLE_INSTANCE,
      'dev/main.tf': MODULE_CALL,
      'prod/main.tf': MODULE_CALL,
    });
    const { report } = await runFix(directory);
    expect(report.configurations?.map(({ verdict }) => verdict)).toEqual(['fail', 'ok', 'ok']);
    expect(readText(directory, 'app/main.tf')).toBe(NETWORK + HEALTHY_INSTANCE);
    expect(readText(directory, 'broken/main.tf')).toBe(NETWORK + UNFIXABLE_INSTANCE);
  });

  test('does not fix one root by breaking another', async () => {
    const network = NETWORK.replace('"099720109477"', 'var.owner').replace(/"ubuntu\/images.*"/, 'var.image');
    const module = `variable "owner" {}\nvariable "image" {}\n${network}${WRONG_USER_INSTANCE}`;
    const buildCall = (owner: string, image: string) =>
      MODULE_CALL.replace('}', `owner = "${owner}"\nimage = "${image}"\n}`);
    const directory = createDirectoryWithFiles({
      'app/main.tf': module,
      'debian/main.tf': buildCall('136693071363', 'debian-12-amd64-*'),
      'ubuntu/main.tf': buildCall('099720109477', 'ubuntu/images/*'),
    });
    const { report, skipReasons } = await runFix(directory);
    expect(report.configurations?.map(({ verdict }) => verdict)).toEqual(['ok', 'fail']);
    expect(skipReasons).not.toEqual([]);
    expect(readText(directory, 'app/main.tf')).toBe(module);
  });
});
