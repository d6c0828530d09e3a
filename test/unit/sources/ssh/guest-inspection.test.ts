import { expect, test } from 'vitest';
import { parseGuestInspection } from '../../../../src/sources/ssh/exec/guest.ts';
import { getScriptDirectory } from '../../../../src/sources/ssh/exec/script-path.ts';

test.each(['/tmp/a b', '/tmp/a;b', '$HOME/a', '~/a', '-rf', '/tmp/', '/tmp/..', '/tmp/*', 'a=b', ''])(
  'rejects the unsafe script path "%s"',
  (path) => expect(getScriptDirectory(path)).toBeUndefined(),
);

test('parses truncated inspection output mixed with shell profile output', () => {
  const stdout = 'Hello sshwhy:folder script -,noexec /my tmp\nsshwhy:plain PATH\nsshwhy:login PATH JAVA_H';
  expect(parseGuestInspection(stdout)).toEqual({
    directories: [{ role: 'script', path: '/my tmp', issues: ['noexec'] }],
  });
});
