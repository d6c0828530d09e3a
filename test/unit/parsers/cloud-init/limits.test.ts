import { expect, test } from 'vitest';
import { MAX_SCRIPT_LENGTH } from '../../../../src/parsers/shell/index.ts';
import { buildCloudConfig, listUserDataFindings } from '../../../support/user-data.ts';

const UNREAD_WARNING = ['warning user-data-unread'];
const buildAliasedConfig = (text: string, aliasCount: number) =>
  buildCloudConfig(`a: &a ${text}\nb:\n${'- *a\n'.repeat(aliasCount)}`);

test.each([
  {
    name: 'a long text under many aliases',
    userData: buildAliasedConfig('a'.repeat(10_000), 1000),
    expectedFindings: UNREAD_WARNING,
  },
  { name: 'a key for each of fifty users', userData: buildAliasedConfig('a'.repeat(700), 50), expectedFindings: [] },
  {
    name: 'too many parts',
    userData: `#cloud-config-archive\n${'- "a: 1"\n'.repeat(501)}`,
    expectedFindings: UNREAD_WARNING,
  },
  {
    name: 'deeply nested lists',
    userData: buildCloudConfig(`a:\n${'- '.repeat(200)}b`),
    expectedFindings: UNREAD_WARNING,
  },
  {
    name: 'unclosed brackets',
    userData: buildCloudConfig(`a: ${'['.repeat(10_000)}`),
    expectedFindings: UNREAD_WARNING,
  },
])('reports $expectedFindings for $name', ({ userData, expectedFindings }) => {
  expect(listUserDataFindings(userData)).toEqual(expectedFindings);
});

test.each([
  {
    name: 'too long',
    body: `# ${'a'.repeat(MAX_SCRIPT_LENGTH)}`,
    expectedFindings: ['error user-data-too-large', ...UNREAD_WARNING],
  },
  { name: 'thousands of nested substitutions', body: '$('.repeat(5000), expectedFindings: UNREAD_WARNING },
  { name: 'one long pipeline', body: `${'tee a|'.repeat(15_000)}id`, expectedFindings: ['error user-data-too-large'] },
  { name: 'invalid', body: 'if true; then', expectedFindings: ['error user-data-shell-syntax'] },
  { name: 'nested too deeply', body: `${'{ '.repeat(300)}a${'; }'.repeat(300)}`, expectedFindings: UNREAD_WARNING },
])('reports $expectedFindings for a script that is $name', ({ body, expectedFindings }) => {
  expect(listUserDataFindings(`#!/bin/sh\n${body}\n`)).toEqual(expectedFindings);
});
