import { expect, test } from 'vitest';
import { readSourceFiles } from '../support/source-files.ts';

const SDK_IMPORT =
  /^(?:import|export) (?!type )([^';]*?) from '@aws-sdk\/client-[^']+'|import\('@aws-sdk\/client-[^']+'\)/gm;
/** A client sends nothing without a command, and a name that ends in `$` is a schema. */
const READ_ONLY_NAME = /^((Describe|Filter|Get|List|Search|Lookup)\w+Command|\w+Client|\w+\$|type .*)$/;

const sourceFiles = readSourceFiles('src/');

function canImportWrite(text: string): boolean {
  return [...text.matchAll(SDK_IMPORT)].some(([, clause]) => {
    if (!clause?.startsWith('{')) return true;
    const names = clause
      .slice(1, -1)
      .split(',')
      .map((name) => name.trim().replace(/ as \w+$/, ''));
    return names.some((name) => name !== '' && !READ_ONLY_NAME.test(name));
  });
}

function listFilesMatching(pattern: RegExp): string[] {
  return sourceFiles
    .filter(({ text }) => pattern.test(text))
    .map(({ path }) => path)
    .sort();
}

test.each([
  "import { DescribeVpcsCommand, DeleteVpcCommand as Remove } from '@aws-sdk/client-ec2';",
  "import * as ec2 from '@aws-sdk/client-ec2';",
  "import { EC2 } from '@aws-sdk/client-ec2';",
  "const ec2 = await import('@aws-sdk/client-ec2');",
])('detects %s', (text) => {
  expect(canImportWrite(text)).toBe(true);
});

test('only the writer, Run Command and the key push import a mutating SDK command', () => {
  expect(
    sourceFiles
      .filter(({ text }) => canImportWrite(text))
      .map(({ path }) => path)
      .sort(),
  ).toEqual([
    'src/sources/aws/run-command.ts',
    'src/sources/aws/write/commands.ts',
    'src/sources/ssh/tunnels/ephemeral-key.ts',
  ]);
});

test('only the actions of fix and undo reach the writer, and they load it on first use', () => {
  expect(listFilesMatching(/'[./\w]*\/write\/[\w-]+\.ts'/)).toEqual(['src/sources/aws/index.ts']);
  expect(listFilesMatching(/^(import|export) (?!type )[^;]* from '[./\w]*\/write\/(?!errors)/m)).toEqual([]);
  expect(listFilesMatching(/\bimportWriter\b/)).toEqual(['src/actions/fix/writer-pool.ts', 'src/sources/aws/index.ts']);
  expect(listFilesMatching(/\/writer-pool\.ts'/).filter((path) => !path.startsWith('src/actions/fix/'))).toEqual([]);
});

test('only the host inspection reaches SendCommand, and it loads it on first use', () => {
  expect(listFilesMatching(/\bSendCommandCommand\b/)).toEqual(['src/sources/aws/run-command.ts']);
  expect(listFilesMatching(/\/run-command\.ts'/)).toEqual(['src/sources/aws/index.ts']);
  expect(listFilesMatching(/from '[./\w]*\/run-command\.ts'/)).toEqual([]);
  expect(listFilesMatching(/\bimportRunCommand\b/)).toEqual([
    'src/actions/diagnose/inspect-host.ts',
    'src/sources/aws/index.ts',
  ]);
});
