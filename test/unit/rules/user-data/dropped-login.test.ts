import { expect, test } from 'vitest';
import { resolveImageName } from '../../../../src/model/images.ts';
import { parseUserData } from '../../../../src/parsers/cloud-init/index.ts';
import { createLoginBlockerFinding } from '../../../../src/rules/auth/user-data-blockers.ts';
import { checkUserDataFormat } from '../../../../src/rules/user-data/format.ts';
import { deduplicateLoginFindings } from '../../../../src/rules/user-data/logins.ts';

const userData = parseUserData({ bytes: Buffer.from('#cloud-config\nusers:\n\t- name: deploy\n'), file: 'init' });
const formatError = checkUserDataFormat(userData, resolveImageName('ubuntu'))[0]!;

function createLoginFinding(isPartDropped?: true) {
  const blocker = {
    reason: 'the YAML is invalid',
    manualFix: 'Edit it.',
    location: formatError.location,
    isPartDropped,
  };
  return createLoginBlockerFinding({ kind: 'blocker', code: 'user-not-created', ...blocker }, 'deploy', undefined);
}

test('merges a dropped login into the format error at the same line', () => {
  const login = createLoginFinding(true);
  expect(deduplicateLoginFindings([login, formatError])).toMatchObject([
    { code: 'user-data-invalid-yaml', summary: login.summary, message: expect.stringContaining(login.message) },
  ]);
});

test('derives the fix of a dropped login from a format warning at the same line', () => {
  const [login, warning] = deduplicateLoginFindings([
    createLoginFinding(true),
    { ...formatError, severity: 'warning' },
  ]);
  expect(warning?.code).toBe('user-data-invalid-yaml');
  expect(login?.fix?.summary).toMatch(/^Replace the tabs with spaces\. An instance /);
});

test('keeps a login finding that has another cause', () => {
  const findings = [createLoginFinding(), formatError];
  expect(deduplicateLoginFindings(findings)).toEqual(findings);
});
