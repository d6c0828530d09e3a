import { expect, test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';
import { WRONG_USER_INSTANCE } from '../support/fix-cases.ts';
import { CALLER, createPreflightDirectory } from '../support/preflight.ts';

const ARGUMENTS = ['preflight', '--fix', '--offline', '--source', CALLER];

test('--fix prints the diff on stderr under --json, and a second run says that it edited nothing', async () => {
  const cwd = createPreflightDirectory(WRONG_USER_INSTANCE);
  const firstRun = await runSshwhy([...ARGUMENTS, '--json'], { cwd });
  expect(firstRun.stderr).toContain(
    '+++ main.tf\n@@ -11 +11 @@\n-    user        = "admin"\n+    user        = "ubuntu"\n',
  );
  expect([firstRun.status, firstRun.json.verdict]).toEqual([0, 'ok']);
  expect((await runSshwhy(ARGUMENTS, { cwd })).stdout).toContain('No file was edited: there is nothing to fix.');
});
