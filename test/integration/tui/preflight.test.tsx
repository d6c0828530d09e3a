import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { runPreflight } from '../../../src/actions/preflight/index.ts';
import { PreflightScreen } from '../../../src/tui/preflight/screen.tsx';
import { buildIsolatedEnv } from '../../support/cli.ts';
import { buildPasswordInstance, PASSWORD } from '../../support/password-instance.ts';
import { createPreflightDirectory } from '../../support/preflight.ts';
import { KEYS } from '../../support/render-tui.ts';
import { renderScreen } from './render-screen.tsx';

test('shows the source of each finding, and checks again after a syntax error and after a fix', async () => {
  const path = createPreflightDirectory(buildPasswordInstance('self.private_ip'));
  const flags = { variables: [], offline: true, requireSsh: false, localExecution: false, timeoutMs: 600_000 };
  // The fixture has a literal AMI ID, whose login user is unknown offline.
  const ignore = ['user-not-compared'];
  const runCheck = () => runPreflight({ ...flags, ignore, path, source: '203.0.113.7', env: buildIsolatedEnv() });
  const onOutcome = vi.fn();
  const { press, expectFrame } = renderScreen(
    <PreflightScreen path="infra" initialResult={await runCheck()} runCheck={runCheck} onOutcome={onOutcome} />,
  );
  await expectFrame(/FAIL.*> +8 │ +host/s);
  const frame = await press(KEYS.down);
  expect(frame).toMatch(/> +7 │ +user .*8 │ +host += self\.private_ip/s);
  expect(frame).toMatch(/password = …/);
  expect(frame).not.toContain(PASSWORD);
  expect(await press(KEYS.tab)).toMatch(/> FAIL +aws_instance\.web/);

  writeFileSync(join(path, 'main.tf'), 'resource "');
  await press('r');
  await expectFrame(/ERROR.*main\.tf/);

  writeFileSync(join(path, 'main.tf'), buildPasswordInstance('self.public_ip'));
  await press('r');
  await expectFrame(/check 3\n OK/);
  expect(onOutcome).toHaveBeenLastCalledWith(expect.objectContaining({ verdict: 'ok' }));
});
