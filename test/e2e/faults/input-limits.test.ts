import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { runSshwhy } from '../../support/cli.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

const env = { NODE_OPTIONS: '--max-old-space-size=400' };
const buildLines = (count: number, buildLine: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => buildLine(index)).join('\n');
const buildConfiguration = (locals: string, metaArguments = '') => `locals {
${locals}
}
resource "null_resource" "x" {
  ${metaArguments}
  provisioner "remote-exec" {
    inline = ["true"]
    connection {
      host = local.last
    }
  }
}
`;
const buildDoublingConfiguration = (buildExpression: (previous: string) => string) =>
  buildConfiguration(
    `v0 = "ab"\n${buildLines(60, (index) => `v${index + 1} = ${buildExpression(`local.v${index}`)}`)}\nlast = jsonencode(local.v60)`,
  );
const YAML_ALIAS_BOMB = `a0: &a0 [x, x]\n${buildLines(40, (index) => `a${index + 1}: &a${index + 1} [*a${index}, *a${index}]`)}\n`;

test.for([
  { name: 'count', configuration: buildConfiguration('last = "a"', 'count = 1000000000'), expectedMessage: /100,?000/ },
  {
    name: 'nested loops',
    configuration: buildConfiguration(
      'r = range(1000)\nlast = [for a in local.r : [for b in local.r : [for c in local.r : c]]]',
    ),
    expectedMessage: /more than|larger than/,
  },
  {
    name: 'a doubled string',
    configuration: buildDoublingConfiguration((previous) => `"\${${previous}}\${${previous}}"`),
    expectedMessage: /more than|larger than/,
  },
  {
    name: 'a doubled list',
    configuration: buildDoublingConfiguration((previous) => `[${previous}, ${previous}]`),
    expectedMessage: /more than|larger than/,
  },
  {
    name: 'YAML aliases',
    configuration: buildConfiguration(`last = jsonencode(yamldecode(${JSON.stringify(YAML_ALIAS_BOMB)}))`),
    expectedMessage: /more than|larger than|yamldecode/,
  },
  {
    name: 'brackets',
    configuration: buildConfiguration(`last = ${'['.repeat(20_000)}${']'.repeat(20_000)}`),
    expectedMessage: /100 levels/,
  },
  {
    name: 'a module that calls itself',
    configuration: 'module "again" {\n source = "./"\n}\n',
    expectedMessage: /creates a cycle/,
  },
])('preflight limits $name', async ({ configuration, expectedMessage }) => {
  const { status, stdout } = await runSshwhy(
    ['preflight', '--offline', '--json', createDirectoryWithFiles({ 'main.tf': configuration })],
    { env },
  );
  expect(stdout).toMatch(expectedMessage);
  expect([2, 3]).toContain(status);
});

test('rejects a saved plan whose uncompressed size exceeds the limit', async () => {
  const zip = Buffer.from(zipSync({ 'tfconfig/m-/main.tf': new Uint8Array(1000) }, { level: 0 }));
  // Overwrites the uncompressed size in the ZIP central directory.
  zip.writeUInt32LE(2 ** 30, zip.indexOf('PK\x01\x02') + 24);
  const path = join(createDirectoryWithFiles({}), 'plan');
  writeFileSync(path, zip);
  const { status, stderr } = await runSshwhy(['preflight', '--offline', path], { env });
  expect([status, stderr]).toEqual([2, expect.stringContaining('exceed 64 MB')]);
});

test.for([
  {
    name: 'gzip',
    stdin: Buffer.concat(Array(1000).fill(gzipSync(Buffer.alloc(2 ** 20, '#')))).subarray(0, 15_000),
    expectedMessage: /more than 1 MB/,
  },
  { name: 'YAML aliases', stdin: `#cloud-config\n${YAML_ALIAS_BOMB}`, expectedMessage: /YAML/ },
  { name: 'YAML nesting', stdin: `#cloud-config\na: ${'['.repeat(5000)}${']'.repeat(5000)}`, expectedMessage: /YAML/ },
])('user data is unknown when it exceeds the limit on $name', async ({ stdin, expectedMessage }) => {
  const { status, stdout } = await runSshwhy(['user-data', '-', '--json'], { env, stdin });
  expect([status, stdout]).toEqual([3, expect.stringMatching(expectedMessage)]);
});
