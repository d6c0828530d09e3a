import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { readUserDataFile } from '../../src/actions/user-data.ts';
import { parseUserData } from '../../src/parsers/cloud-init/index.ts';
import { diagnoseUserData } from '../../src/rules/user-data/standalone.ts';
import { createScratchDirectory } from '../support/cli.ts';
import { buildCloudConfig, buildMultipart } from '../support/user-data.ts';
import { CLOUD_INIT_ROOT, compareWithCloudInit, isValidCloudConfig } from './support/cloud-init.ts';
import { CLOUD_CONFIGS, MULTIPARTS } from './support/generated-user-data.ts';

const SCRIPT = '#!/bin/sh\necho one\n';
const CLOUD_CONFIG_BODIES = [
  'runcmd:\n  - echo one\n  - [ls, -l]\npackages: [git]',
  'a: [yes, y, No, 0644, 089, 1e3, 1.5, 1_000, 0x1f, 22:22, ~, "1", !!str 2]',
  'hostname: a\nhostname: b',
  'a: &base {b: 1, c: 2}\nd:\n  <<: *base\n  c: 3',
  'hostname: a\n#runcmd:\n  - echo one',
  'package_update: true\n# write_files:\n  - path: /a\n    content: b',
  'runcmd:\n  - echo a: b\nhostname: a',
  'runcmd:\n  - echo "a: b" > c: d',
  'runcmd:\n  - "echo" a',
  'runcmd:\n  - [ -f a ] && b',
  'runcmd:\n  - "one\ntwo"\nhostname: a',
  "runcmd:\n  - 'one\n  two'",
  'runcmd: [\none,\ntwo\n]\nhostname: a',
  'a:\n  b: {\n  c: [1,\n2]\n}',
  'runcmd: [one\nhostname: a',
  'runcmd:\n  - "one\nhostname: a',
  'hostname: "a"# note',
  'runcmd:\n\t- one',
  'hostname:\ta',
  'hostname: a\t',
  'hostname: "a\tb" # c\td\nruncmd:\n  - |\n    \tone\n    two',
  'runcmd:\n  - >\n    one\n    two\n  -\n  - three',
  'a: !Ref b',
  'a: *b',
  'a: "\\d"',
  '---\na: 1',
  'a: 1\n---\nb: 2',
  'a:\n    b: 1\n  c: 2',
  'a: |\nb: 1',
  'a: |\n\n      \n  b',
  'ssh_authorized_keys:\n  - ssh-rsa AAAAB3NzaC1yc2EAAAAD\nAQABAAABAQC7AQABAAABAQC7 me\nhostname: a',
];
const USER_DATA_TEXTS = [
  ...CLOUD_CONFIG_BODIES.map(buildCloudConfig),
  SCRIPT,
  `${SCRIPT}# café\n`,
  buildCloudConfig('hostname: a # café'),
  `#cloud-boothook\n${SCRIPT}`,
  ...['# cloud-config', '#Cloud-Config', '---\n#cloud-config', ''].map((header) => `${header}\nhostname: a\n`),
  '#cloud-config-archive\n- "#!/bin/sh\\necho one"\n- content: "hostname: a"\n',
  `${SCRIPT}echo MIME-Version: 1.0\n`,
  buildMultipart(
    ['text/x-shellscript', SCRIPT],
    ['text/cloud-config', 'hostname: a'],
    ['text/plain', buildCloudConfig('fqdn: b')],
  ),
  buildMultipart(
    ['text/x-shell', SCRIPT],
    ['text/x-shellscript', 'echo one'],
    ['text/x-shellscript', buildCloudConfig('a: 1')],
  ),
  buildMultipart(['text/x-shellscript', btoa(SCRIPT), 'Content-Transfer-Encoding: base64']),
  buildMultipart(['application/x-gzip', gzipSync(SCRIPT).toString('base64'), 'Content-Transfer-Encoding: base64']),
];
const ENCODINGS: ((text: string) => Buffer)[] = [
  (text) => Buffer.from(text),
  (text) => gzipSync(text),
  (text) => Buffer.from(text, 'latin1'),
  (text) => Buffer.from(text.replaceAll('\n', '\r\n')),
  (text) => Buffer.from(`\n${text}`),
  (text) => Buffer.from(text.replace(/^(?=.)/gm, '  ')),
  (text) => Buffer.from(`\t${text}`),
  (text) => Buffer.from(`\uFEFF${text}`),
  (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
];
const MERGE_TYPES = ['', 'replace', 'recurse_list', 'no_replace,recurse_list,recurse_str'].flatMap((dict) =>
  ['', 'append', 'prepend', 'no_replace'].map((list) => `list(${list})+dict(${dict})+str(append)`),
);
const FIRST_PART = 'runcmd: [a, b]\nhostname: a\napt: {a: [1]}';
const SECOND_PART = 'runcmd: [c]\nhostname: b\napt: {a: [2], b: 1}';

test("predicts the output of cloud-init's handlers for handwritten user data", () => {
  const mergeTexts = [...MERGE_TYPES, '', 'list(append)', 'nonsense'].flatMap((mergeType) => [
    buildMultipart(['text/cloud-config', FIRST_PART], ['text/cloud-config', SECOND_PART, `X-Merge-Type: ${mergeType}`]),
    buildMultipart(
      ['text/cloud-config', FIRST_PART],
      ['text/cloud-config', `${SECOND_PART}\nmerge_how: "${mergeType}"`],
    ),
  ]);
  const inputs = [
    ...USER_DATA_TEXTS.flatMap((text) => ENCODINGS.map((encode) => encode(text))),
    ...mergeTexts.map((text) => Buffer.from(text)),
  ];
  const { mismatches, effectiveCount } = compareWithCloudInit(inputs);
  expect(mismatches).toEqual([]);
  expect(effectiveCount).toBeGreaterThan(100);
});

test.each([
  ['cloud-configs', CLOUD_CONFIGS],
  ['MIME', MULTIPARTS],
])("predicts the output of cloud-init's handlers for generated %s", { timeout: 120_000 }, async (_, inputs) => {
  const numRuns = 1500 * Number(process.env.FUZZ_SCALE ?? 1);
  const { mismatches, effectiveCount, skippedCount } = compareWithCloudInit(
    await fc.sample(inputs, { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns }),
  );
  expect(mismatches).toEqual([]);
  expect(effectiveCount).toBeGreaterThan(numRuns / 5);
  expect(skippedCount).toBeLessThan(numRuns / 5);
});

test.each([
  'runcmd: [ls]\npackage_update: yes',
  'runcmd: ls',
  'runcmd:\n  - echo a: b',
  'packages: git',
  'package_update: please',
  'write_files:\n  - path: /a\n    contents: b',
])('reports an issue in %j if and only if cloud-init schema rejects it', (body) => {
  const file = join(createScratchDirectory(), 'user-data');
  writeFileSync(file, buildCloudConfig(body));
  expect(parseUserData({ bytes: readFileSync(file), file }).issues.length === 0).toBe(isValidCloudConfig(file));
});

test("reports no error for the examples in cloud-init's documentation", async () => {
  const directory = join(CLOUD_INIT_ROOT, 'usr/share/doc/cloud-init/examples');
  const errors = [];
  let checkedCount = 0;
  for (const name of readdirSync(directory).filter((fileName) => /\.txt(\.gz)?$/.test(fileName))) {
    const bytes = readFileSync(join(directory, name));
    // The other files are system configuration or prose.
    if (!/^#(!|cloud-|include|part-)/.test((name.endsWith('.gz') ? gunzipSync(bytes) : bytes).toString())) continue;
    const { findings } = diagnoseUserData(await readUserDataFile(join(directory, name)));
    errors.push(...findings.filter(({ severity }) => severity === 'error').map(({ message }) => message));
    checkedCount++;
  }
  expect(errors).toEqual([]);
  expect(checkedCount).toBeGreaterThan(20);
});
