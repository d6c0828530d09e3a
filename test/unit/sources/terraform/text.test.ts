// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform's templates
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../../src/model/located-text.ts';
import { openConfiguration } from '../../../../src/sources/terraform/open.ts';
import {
  findTemplateIssues,
  findValueOrigin,
  getArgumentText,
  readArgumentFile,
} from '../../../../src/sources/terraform/text/index.ts';
import { resolveUserDataDelivery, type UserDataPayload } from '../../../../src/sources/terraform/user-data/delivery.ts';
import { createScratchDirectory } from '../../../support/cli.ts';

async function evaluateResource(body: string, files: Record<string, string> = {}, type = 'aws_instance') {
  const dir = createScratchDirectory();
  const allFiles = {
    'main.tf': `resource "${type}" "a" {\n${body}\n}\n`,
    'key.tf': 'resource "tls_private_key" "k" {}',
    ...files,
  };
  for (const [name, text] of Object.entries(allFiles)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
  const opened = await openConfiguration({ path: dir, variables: [], env: {} }, AbortSignal.timeout(20_000));
  const resource = opened.evaluate([]).findResource(`${type}.a`);
  if (!resource) throw new Error(`The configuration has no resource ${type}.a.`);
  return resource;
}

function listLocatedLines(located: LocatedText | undefined) {
  return located?.text
    .replace(/\n$/, '')
    .split('\n')
    .map((text, index) => `${located.locateLine(index + 1).file}:${located.locateLine(index + 1).line} ${text}`);
}

const SCRIPT_FILES = { 's.sh': 'one\ntwo\n' };
const SCRIPT_LINES = ['s.sh:1 one', 's.sh:2 two'];
const UNKNOWN_PUBLIC_KEY = 'tls_private_key.k.public_key_openssh';

describe('getArgumentText', () => {
  test.each<{ name: string; expression: string; files: Record<string, string>; expectedLines: string[] }>([
    {
      name: 'a heredoc',
      expression: '<<-E\n  a\n    b\n  E',
      files: {},
      expectedLines: ['main.tf:3 a', 'main.tf:4   b'],
    },
    { name: 'a quoted string', expression: '"a\\nb"', files: {}, expectedLines: ['main.tf:2 a', 'main.tf:2 b'] },
    { name: 'a file', expression: 'file("${path.module}/s.sh")', files: SCRIPT_FILES, expectedLines: SCRIPT_LINES },
    {
      name: 'a file inside a string',
      expression: '"top\\n${file("s.sh")}"',
      files: SCRIPT_FILES,
      expectedLines: ['main.tf:2 top', ...SCRIPT_LINES],
    },
    {
      name: 'trimspace',
      expression: 'trimspace(file("s.sh"))',
      files: { 's.sh': '\n\n a\nb\n' },
      expectedLines: ['s.sh:3 a', 's.sh:4 b'],
    },
    {
      name: 'replace',
      expression: 'replace(file("s.sh"), "\\r\\n", "\\n")',
      files: { 's.sh': 'one\r\ntwo\r\n' },
      expectedLines: SCRIPT_LINES,
    },
    {
      name: 'join',
      expression: 'join("\\n", [\n"a",\nfile("s.sh")])',
      files: SCRIPT_FILES,
      expectedLines: ['main.tf:3 a', ...SCRIPT_LINES],
    },
    {
      name: 'format',
      expression: 'format("a\\n%s", file("s.sh"))',
      files: SCRIPT_FILES,
      expectedLines: ['main.tf:2 a', ...SCRIPT_LINES],
    },
    {
      name: 'a function that is not traced',
      expression: 'upper(file("s.sh"))',
      files: SCRIPT_FILES,
      expectedLines: ['main.tf:2 ONE', 'main.tf:2 TWO'],
    },
    {
      name: 'a failed try',
      expression: 'try(file("none"), file("s.sh"))',
      files: SCRIPT_FILES,
      expectedLines: SCRIPT_LINES,
    },
    {
      name: 'a for directive and a multiline interpolation',
      expression: 'templatefile("t", { names = ["x", "y"], long = "1\\n2" })',
      files: { t: 'a ${long}\n%{ for n in names ~}\n- ${n}\n%{ endfor ~}\nz\n' },
      expectedLines: ['t:1 a 1', 't:1 2', 't:3 - x', 't:3 - y', 't:5 z'],
    },
    {
      name: 'an unknown branch',
      expression: `templatefile("t", { k = ${UNKNOWN_PUBLIC_KEY} })`,
      files: { t: 'a\n%{ if k == "b" ~}\nb\n%{ endif ~}\nz\n' },
      expectedLines: ['t:1 a', `t:1 ${UNKNOWN_PLACEHOLDER}`, 't:5 z'],
    },
    {
      name: 'template_file',
      expression: 'data.template_file.t.rendered',
      files: { 'd.tf': 'data "template_file" "t" {\ntemplate = file("t")\nvars = { n = 1 }\n}', t: 'a\nb ${n}\n' },
      expectedLines: ['t:1 a', 't:2 b 1'],
    },
    {
      name: 'templatestring',
      expression: 'templatestring(local.t, { n = 1 })',
      files: { 'l.tf': 'locals {\nt = <<E\na\nb $${n}\nE\n}' },
      expectedLines: ['l.tf:3 a', 'l.tf:4 b 1'],
    },
    {
      name: 'locals, variables and outputs',
      expression: 'module.m.out',
      files: {
        ...SCRIPT_FILES,
        'l.tf': 'locals { all = { s = file("s.sh") } }\nmodule "m" {\nsource = "./m"\ntext = local.all["s"]\n}',
        'm/m.tf': 'variable "text" {}\noutput "out" { value = true ? var.text : "" }',
      },
      expectedLines: SCRIPT_LINES,
    },
  ])('traces lines through $name', async ({ expression, files, expectedLines }) => {
    expect(listLocatedLines(getArgumentText(await evaluateResource(`x = ${expression}`, files), 'x'))).toEqual(
      expectedLines,
    );
  });

  test('locates a list item, and records its interpolations', async () => {
    const text = getArgumentText(await evaluateResource('x = [\n"a",\n"echo ${1 + 1} ${self.id}"]'), 'x', 1);
    expect(listLocatedLines(text)).toEqual([`main.tf:4 echo 2 ${UNKNOWN_PLACEHOLDER}`]);
    expect(text?.interpolations).toEqual([
      { start: 5, end: 6, expression: '1 + 1' },
      {
        start: 7,
        end: 7 + UNKNOWN_PLACEHOLDER.length,
        expression: 'self.id',
        symbol: { address: 'aws_instance.a', attribute: 'id' },
      },
    ]);
  });

  test('keeps the known text of yamlencode, and the reference of its placeholder', async () => {
    const text = getArgumentText(
      await evaluateResource(`x = yamlencode({ z = 1, keys = [trimspace(${UNKNOWN_PUBLIC_KEY})] })`),
      'x',
    );
    expect(text?.text).toBe(`"keys":\n- "${UNKNOWN_PLACEHOLDER}"\n"z": 1\n`);
    expect(text?.interpolations).toMatchObject([{ start: 11, symbol: { address: 'tls_private_key.k' } }]);
  });

  test.each(['null', '["a"]', UNKNOWN_PUBLIC_KEY, 'local.loop'])('returns undefined for %s', async (expression) => {
    const resource = await evaluateResource(`x = ${expression}`, { 'l.tf': 'locals { loop = local.loop }' });
    expect(getArgumentText(resource, 'x')).toBeUndefined();
  });
});

test('finds the origin of a value, and reads the file that an argument names', async () => {
  const resource = await evaluateResource(
    'x = templatefile("s.sh", {})\nhere = "s.sh"\ngone = "no"\nfar = "/no/such"',
    SCRIPT_FILES,
  );
  expect(findValueOrigin(resource, 'x')).toMatchObject({ kind: 'templatefile', path: 's.sh' });
  expect(listLocatedLines(readArgumentFile(resource, 'here') as LocatedText)).toEqual(SCRIPT_LINES);
  expect([readArgumentFile(resource, 'gone'), readArgumentFile(resource, 'far')]).toEqual(['absent', 'unknown']);
});

test.each([
  {
    expression: 'templatefile("t", {})',
    template: 'a\n${HOME}\n',
    expectedIssues: ['template-variable-missing HOME t:2'],
  },
  {
    expression: 'templatefile("t", {})',
    template: 'a\n%{ if false }${x}%{ endif }\n',
    expectedIssues: ['template-variable-missing x t:2'],
  },
  {
    expression: 'templatefile("t", {})',
    template: 'a\n${PORT:-80}\n',
    expectedIssues: ['template-shell-expansion PORT t:2'],
  },
  { expression: '<<E\na\n${HOME}\nE', template: '', expectedIssues: ['template-variable-missing HOME main.tf:4'] },
  {
    expression: 'templatefile("t", {})',
    template: '$${HOME} $HOME %{ for x in [1] }${x}%{ endfor }',
    expectedIssues: [],
  },
  { expression: 'try(templatefile("t", {}), "")', template: '${HOME} ', expectedIssues: [] },
  { expression: `templatefile("t", ${UNKNOWN_PUBLIC_KEY})`, template: '${HOME} ', expectedIssues: [] },
])('finds the template issues of $expression with $template', async ({ expression, template, expectedIssues }) => {
  const issues = findTemplateIssues(await evaluateResource(`x = ${expression}`, { t: template }), 'x');
  const labels = issues.map(({ code, name, location }) => `${code} ${name} ${location.file}:${location.line}`);
  expect([...new Set(labels)]).toEqual(expectedIssues);
});

describe('user data', () => {
  async function resolveDelivery(expression: string, files: Record<string, string> = SCRIPT_FILES, type?: string) {
    const { payload, isNotBase64 } = resolveUserDataDelivery(
      await evaluateResource(`user_data = ${expression}`, files, type),
      'user_data',
    );
    const { content, isCompressed } = payload as UserDataPayload;
    return { content, isCompressed, isNotBase64, lines: 'text' in content ? listLocatedLines(content) : undefined };
  }

  test('is decoded once, and keeps its line locations', async () => {
    expect(await resolveDelivery('base64encode(file("s.sh"))')).toMatchObject({
      lines: SCRIPT_LINES,
      isCompressed: false,
    });
    expect(await resolveDelivery('base64gzip(file("s.sh"))')).toMatchObject({
      lines: SCRIPT_LINES,
      isCompressed: true,
    });
    expect((await resolveDelivery('filebase64("s.sh")')).content).toEqual({
      file: 's.sh',
      bytes: Buffer.from('one\ntwo\n'),
    });
    expect((await resolveDelivery('"b25l"')).lines).toEqual(['main.tf:2 one']);
    expect((await resolveDelivery('base64encode(base64encode("one"))')).lines).toEqual(['main.tf:2 b25l']);
    const compressed = gzipSync('one');
    expect((await resolveDelivery(`"${compressed.toString('base64')}"`)).content).toMatchObject({ bytes: compressed });
  });

  test('must be base64 only in a launch template', async () => {
    expect((await resolveDelivery('file("s.sh")', SCRIPT_FILES, 'aws_launch_template')).isNotBase64).toBe(true);
    expect(
      (await resolveDelivery('file("s.sh")', SCRIPT_FILES, 'aws_launch_configuration')).isNotBase64,
    ).toBeUndefined();
  });

  test('keeps the line locations of each part of a cloudinit_config', async () => {
    const config = 'data "cloudinit_config" "c" {\npart {\ncontent = file("s.sh")\nmerge_type = "list(append)"\n}\n}';
    const { lines, isCompressed } = await resolveDelivery('data.cloudinit_config.c.rendered', {
      ...SCRIPT_FILES,
      'c.tf': config,
    });
    expect(isCompressed).toBe(true);
    expect(lines).toEqual(expect.arrayContaining([...SCRIPT_LINES, 'c.tf:4 X-Merge-Type: list(append)\r']));
  });
});
