import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { resolveImageName } from '../../../../src/model/images.ts';
import { UNKNOWN_PLACEHOLDER } from '../../../../src/model/located-text.ts';
import { maskScriptExcerpt } from '../../../../src/model/secrets/excerpt.ts';
import { analyzeUserData, parseUserData } from '../../../../src/parsers/cloud-init/index.ts';
import { checkUserDataFormat } from '../../../../src/rules/user-data/format.ts';
import { diagnoseUserData } from '../../../../src/rules/user-data/standalone.ts';
import { buildCloudConfig, buildMultipart, listUserDataFindings } from '../../../support/user-data.ts';

const SCRIPT = '#!/bin/sh\necho one\n';
const parseInput = (input: string | Buffer) => parseUserData({ bytes: Buffer.from(input), file: 'init' });
const listFormatFindings = (input: string | Buffer) =>
  checkUserDataFormat(parseInput(input), resolveImageName('ubuntu')).map(
    ({ severity, code, location }) => `${severity} ${code} at line ${location?.line}`,
  );

test.each<[string | Buffer, string]>([
  ['# cloud-config\nhostname: a', 'error user-data-no-header at line 1'],
  ['apt-get update\n', 'error user-data-no-header at line 1'],
  ['setup.sh', 'error user-data-no-header at line 1'],
  ['da39a3ee5e6b4b0d3255bfef95601890afd80709', 'warning user-data-no-header at line 1'],
  ['hostname: a\nrole: b\ncluster: c', 'warning user-data-no-header at line 1'],
  [`\n  ${SCRIPT}`, 'error user-data-indented-header at line 2'],
  [`## template: jinja\n\n${SCRIPT}`, 'error user-data-indented-header at line 3'],
  ['#!/bash/bin\nls', 'error user-data-bad-interpreter at line 1'],
  [`\uFEFF${SCRIPT}`, 'error user-data-encoding at line 1'],
  [Buffer.from(`\uFEFF${SCRIPT}`, 'utf16le'), 'error user-data-encoding at line 1'],
  [btoa(SCRIPT), 'warning user-data-double-base64 at line 1'],
  [btoa(btoa(SCRIPT)), 'error user-data-double-base64 at line 1'],
  [SCRIPT.padEnd(16_385, '#'), 'error user-data-too-large at line 1'],
  [
    buildMultipart(['text/cloud-config', 'runcmd: [a]'], ['text/cloud-config', 'runcmd: [b]']),
    'error user-data-replaced at line 7',
  ],
  [buildMultipart(['text/x-shell', SCRIPT]), 'error user-data-bad-part at line 7'],
  [buildCloudConfig('runcmd: [a]\nruncmd: [b]'), 'error user-data-replaced at line 2'],
  [buildCloudConfig('hostname: a\n#runcmd:\n  - ls'), 'error user-data-invalid-yaml at line 3'],
  [buildCloudConfig(`hostname: ${UNKNOWN_PLACEHOLDER}\n#runcmd:\n  - ls`), 'error user-data-invalid-yaml at line 3'],
  [buildCloudConfig('runcmd:\n\t- ls'), 'error user-data-invalid-yaml at line 3'],
  [buildCloudConfig('run_cmd: [ls]'), 'error user-data-unknown-key at line 2'],
  [buildCloudConfig('packages_update: true'), 'warning user-data-unknown-key at line 2'],
  [buildCloudConfig('runcmd: ls'), 'error user-data-wrong-type at line 2'],
  [buildCloudConfig('write_files:\n  - path: /a\n    permissions: 644'), 'warning user-data-wrong-type at line 4'],
  [buildCloudConfig('runcmd:\n  - ls\n  - echo a: b'), 'error user-data-command-not-text at line 4'],
])('reports format issue %#', (input, expected) => expect(listFormatFindings(input)).toEqual([expected]));

test.each<string | Buffer>([
  '',
  SCRIPT.replaceAll('\n', '\r\n'),
  gzipSync(SCRIPT.padEnd(100_000, '#')),
  '\n  #Cloud-Config\n  hostname: a\n',
  buildCloudConfig('runcmd: [\nls\n]\nmy_own_key: 1'),
  '<powershell>\necho a\n</powershell>',
  '{"ignition": {"version": "3.3.0"}}',
  '[settings.kubernetes]\ncluster-name = "a"',
  buildMultipart(['application/node.eks.aws', 'apiVersion: node.eks.aws/v1alpha1']),
  `## template: jinja\n${buildCloudConfig('hostname: {{ v1.instance_id }}')}`,
  buildCloudConfig(`runcmd: ${UNKNOWN_PLACEHOLDER}\npackage_update: ${UNKNOWN_PLACEHOLDER}`),
])('accepts valid user data %#', (input) => expect(parseInput(input)).toMatchObject({ issues: [], unread: undefined }));

test.each<string | Buffer>([
  '#include\nhttps://example.com/a',
  `${UNKNOWN_PLACEHOLDER}\nls`,
  buildCloudConfig(`hostname: a\n${UNKNOWN_PLACEHOLDER}\nfqdn: b`),
  `## template: jinja\n${buildCloudConfig('{% if a %}\nhostname: a\n{% endif %}')}`,
  gzipSync(Buffer.alloc(4_000_000)),
  buildCloudConfig('a: &a [*a]'),
  buildMultipart(['text/cloud-config', 'runcmd: [a]', 'Launch-Index: 0'], ['text/cloud-config', 'runcmd: [b]']),
])('marks user data %# as unread, without issues', (input) =>
  expect(parseInput(input)).toMatchObject({ issues: [], unread: expect.any(String) }),
);

test('keeps line numbers in merged parts, and the intended data of a dropped part', () => {
  const mergeHeader = 'Merge-Type: list(append)+dict(recurse_list)';
  const merged = parseInput(
    buildMultipart(['text/cloud-config', 'runcmd: [a]'], ['text/cloud-config', 'runcmd:\n- |\n  b\n  c', mergeHeader]),
  );
  expect(merged.config.data).toEqual({ runcmd: ['a', 'b\nc\n'] });
  expect(merged.config.getText(['runcmd', 1])?.locateLine(2).line).toBe(15);
  expect(
    parseInput(buildCloudConfig('hostname: a\n#users:\n  - name: bob')).droppedParts[0]?.intended?.data.users,
  ).toEqual([{ name: 'bob' }]);
});

test.each([
  'export DB_PASSWORD="hunter2 x"',
  'echo bob:hunter2 | chpasswd',
  'git clone https://bob:hunter2@example.com/a',
  'curl -u bob:hunter2 example.com',
  'curl https://example.com/?sig=hunter2',
  'mysql -uroot -phunter2',
  'join --token hunter2',
])('masks %s', (text) => expect(maskScriptExcerpt(text)).not.toContain('hunter2'));

const encodeLatin1 = (text: string) => Buffer.from(text, 'latin1');

test.each([
  { name: 'an indented #!', content: '  #!/bin/bash\n  true\n', expectedCode: 'user-data-indented-header' },
  {
    name: 'a script part without #!',
    content: buildMultipart(['text/x-shellscript', 'true']),
    expectedCode: 'user-data-no-header',
  },
  { name: 'a boothook without #!', content: '#cloud-boothook\ntrue\n', expectedCode: 'user-data-no-header' },
  { name: 'a script saved as ANSI', content: encodeLatin1('#!/bin/sh\n# café\n'), expectedCode: 'user-data-encoding' },
  {
    name: 'é in a MIME part',
    content: buildMultipart(['text/cloud-config', 'hostname: a # café']),
    expectedCode: 'user-data-encoding',
  },
])('reports an error, but a warning on Amazon Linux 2, for $name', ({ content, expectedCode }) => {
  expect(listUserDataFindings(content, 'al2023')).toEqual([`error ${expectedCode}`]);
  expect(listUserDataFindings(content, 'al2')).toEqual([`warning ${expectedCode}`]);
});

test.each([
  ['#cloud-boothook\n#!/bin/bash\nnames=(a b)\n', []],
  [buildMultipart(['text/x-shellscript', '#!/bin/sh\n# it’s fine']), []],
  [buildCloudConfig('runcmd:\n  - [tar, -xf, -]'), []],
  [buildCloudConfig('runcmd:\n  - [curl, http://10.0.0.1/a?b=c]'), ['error user-data-invalid-yaml']],
  ['#!/bin/bash\rtrue\r', ['error user-data-encoding']],
  [buildCloudConfig('hostname: {{ name }}'), ['error user-data-invalid-yaml']],
  [buildCloudConfig('runcmd:\n  - echo \u001b[0m'), ['error user-data-invalid-yaml']],
  [buildCloudConfig('hostname: !!int "1"'), ['warning user-data-unread']],
])('checks the format of %j', (text, expected) => {
  expect(listUserDataFindings(text)).toEqual(expected);
});

test.each([
  {
    name: 'an empty command',
    content: buildCloudConfig('runcmd: [id, null]'),
    expectedCode: 'user-data-command-not-text',
  },
  {
    name: 'a cloud-config declared as a script',
    content: buildMultipart(['text/x-shellscript', buildCloudConfig('packages: [a]')]),
    expectedCode: 'user-data-bad-part',
  },
  {
    name: 'a script for each boot',
    content: buildMultipart(['text/x-shellscript-per-boot', '#!/bin/sh\nid']),
    expectedCode: 'user-data-bad-part',
  },
])('warns only on Amazon Linux 2 about $name', ({ content, expectedCode }) => {
  expect(listUserDataFindings(content, 'al2')).toEqual([`warning ${expectedCode}`]);
  expect(listUserDataFindings(content, 'al2023')).toEqual([]);
});

test('lists the default user when the AMI is unknown', () => {
  const { targets } = diagnoseUserData(analyzeUserData({ bytes: Buffer.from('#!/bin/sh\nid\n'), file: 'a' }));
  expect(targets[0]?.path?.find(({ title }) => title === 'Users')?.summary).toBe(
    "the AMI's default user (the key pair)",
  );
});
