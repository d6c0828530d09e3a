import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { LiveRequest } from '../../../src/actions/diagnose/request.ts';
import { runSsh } from '../../../src/actions/diagnose/run-ssh.ts';
import { startDemo } from '../../../src/cli/demo/index.ts';
import type { ScenarioName } from '../../../src/cli/demo/scenario-names.ts';
import { createLiveSource } from '../../../src/tui/diagnosis/index.tsx';
import { DiagnosisScreen } from '../../../src/tui/diagnosis/screen.tsx';
import { GROUP_NAME, getInstanceId, startInstanceGroup } from '../../support/instance-group.ts';
import { renderScreen } from './render-screen.tsx';

vi.mock(import('../../../src/actions/diagnose/run-ssh.ts'), () => ({ runSsh: vi.fn(async () => 0) }));

const POLL_OPTIONS = { timeout: 30_000 };
const TEST_OPTIONS = { timeout: 120_000 };
/** Longer than the interval below which two keys count as pasted text. */
const KEY_INTERVAL_MS = 50;

async function renderFailedDiagnosis(request: LiveRequest) {
  vi.mocked(runSsh).mockClear();
  const tui = renderScreen(<DiagnosisScreen source={createLiveSource(request)} />);
  const waitForFrame = (pattern: RegExp) => expect.poll(tui.readFrame, POLL_OPTIONS).toMatch(pattern);
  await waitForFrame(/FAIL/);
  const pressKey = async (key: string) => {
    await sleep(KEY_INTERVAL_MS);
    await tui.press(key);
    if (key === 'a') await waitForFrame(/Apply these changes/);
  };
  return { ...tui, waitForFrame, pressKey };
}

async function renderDemo(scenario: ScenarioName) {
  const demo = await startDemo(scenario);
  onTestFinished(demo.close);
  demo.trustHostKeys();
  return { demo, ...(await renderFailedDiagnosis(demo.request)) };
}

test.for([
  { scenario: 'group', keys: 'ays' },
  { scenario: 'acl', keys: 'ays' },
  { scenario: 'route', keys: 'ays' },
  { scenario: 'wrong-user', keys: 'ls' },
  { scenario: 'bastion', keys: 's' },
] as const)('$keys leads from the finding of $scenario to ssh', TEST_OPTIONS, async ({ scenario, keys }) => {
  const { pressKey, readFrame } = await renderDemo(scenario);
  for (const key of keys) await pressKey(key);
  // Until ssh starts, the frame is polled, so that a failure shows it.
  await expect
    .poll(() => (vi.mocked(runSsh).mock.calls.length > 0 ? 'started' : readFrame()), POLL_OPTIONS)
    .toBe('started');
  expect(vi.mocked(runSsh).mock.calls[0]![0].join(' ')).toContain('ubuntu');
});

test('z restores the security group', TEST_OPTIONS, async () => {
  const { demo, pressKey, waitForFrame } = await renderDemo('group');
  const originalGroups = structuredClone(demo.account.SecurityGroups);
  for (const key of 'ay') await pressKey(key);
  await waitForFrame(/Fix applied.* OK /s);
  expect(demo.account.SecurityGroups).not.toEqual(originalGroups);
  await pressKey('z');
  await waitForFrame(/FAIL/);
  expect(demo.account.SecurityGroups).toEqual(originalGroups);
});

test("a applies the fix of one of a group's instances", TEST_OPTIONS, async () => {
  const { request, account } = await startInstanceGroup(2, { ingress: [] });
  const memberRequest = { ...request, target: GROUP_NAME, member: getInstanceId(1), probe: false };
  const { pressKey, waitForFrame } = await renderFailedDiagnosis(memberRequest);
  for (const key of 'ay') await pressKey(key);
  await waitForFrame(new RegExp(`Fix applied.*${getInstanceId(1)}.* OK `, 's'));
  expect(JSON.stringify(account.SecurityGroups)).toContain('sshwhy: added by');
});
