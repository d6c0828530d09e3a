import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { DiagnosisScreen } from '../../../src/tui/diagnosis/screen.tsx';
import { InputError } from '../../../src/util/input-error.ts';
import { KEYS } from '../../support/render-tui.ts';
import { buildBlockedReport } from '../../support/sample-report.ts';
import { renderScreen } from './render-screen.tsx';

const CHANGE = { kind: 'add-acl-rule', resource: 'acl-0c3', summary: 'Allow the replies.', region: 'eu-west-1' };

afterEach(() => void vi.restoreAllMocks());

/** Renders the diagnosis of a blocked host, with stubs for the actions and a keyboard clock that the test advances. */
async function renderBlockedHost(status = 'planned') {
  let clockMs = performance.now();
  vi.spyOn(performance, 'now').mockImplementation(() => clockMs);
  const revert = vi.fn(async (): Promise<string[]> => []);
  const startRenewal = vi.fn(async () => {});
  let fixCount = 0;
  const apply = vi.fn(async ({ durationMs }: { durationMs?: number }) => ({
    id: `f${++fixCount}`,
    expiresAt: durationMs && Date.now() + durationMs,
    revert,
    startRenewal,
  }));
  const runSsh = vi.fn(async () => 7);
  const findSsh = vi.fn(async () => runSsh);
  const report = buildBlockedReport();
  const plan = { status, changes: status === 'planned' ? [CHANGE] : [], manualFixes: [] };
  const prepareFix = async () => ({ report: { ...report, plan }, apply });
  const runCheck = vi.fn(async (): Promise<any> => ({ report, evidence: { targets: [] }, prepareFix, findSsh }));
  const onOutcome = vi.fn();
  const tui = renderScreen(<DiagnosisScreen source={{ name: 'web-1', runCheck }} onOutcome={onOutcome} />);
  onTestFinished(async () => void (await tui.fixStore.close()));
  await tui.expectFrame('a apply fix');

  /** Sends each of `inputs` `intervalMs` after the previous one. */
  async function pressAfter(intervalMs: number, ...inputs: string[]) {
    for (const input of inputs) {
      clockMs += intervalMs;
      await tui.press(input);
    }
    return tui.readFrame();
  }
  const pressKeys = (...inputs: string[]) => pressAfter(2000, ...inputs);
  return { ...tui, pressAfter, pressKeys, apply, revert, startRenewal, runSsh, findSsh, runCheck, onOutcome };
}

test('a shows the plan, y applies it and checks again, and z undoes it', async () => {
  const { pressKeys, apply, revert, runCheck, readFrame } = await renderBlockedHost();
  expect(await pressKeys('a')).toMatch(/They stay until you undo them.*eu-west-1.*\+ Allow the replies.*y apply/s);
  expect(apply).not.toHaveBeenCalled();
  expect(await pressKeys('y')).toMatch(/stays until sshwhy undo f1.*z undo/s);
  expect(runCheck).toHaveBeenCalledTimes(2);
  await pressKeys('z');
  expect(revert).toHaveBeenCalledOnce();
  expect(runCheck).toHaveBeenCalledTimes(3);
  expect(await readFrame()).not.toContain('Fix applied');
  expect(await pressKeys('z')).toContain('No fix was applied here.');
});

test.each([
  { name: 'Esc', inputs: ['a', KEYS.escape, 'y'] },
  { name: 'n', inputs: ['a', 'n', 'y'] },
  { name: 'Enter', inputs: ['a', KEYS.enter] },
  { name: 'a bracketed paste', inputs: ['a', '\x1b[200~y\x1b[201~'] },
  { name: 'a paste without brackets', inputs: ['a', 'yes'] },
  { name: 'a paste that also opens the plan', inputs: ['a        y'] },
])('$name applies nothing', async ({ inputs }) => {
  const { pressKeys, apply } = await renderBlockedHost();
  await pressKeys(...inputs);
  expect(apply).not.toHaveBeenCalled();
});

test('a held key neither confirms a plan nor undoes a second fix', async () => {
  const { pressKeys, pressAfter, apply, revert } = await renderBlockedHost();
  await pressKeys('a', 'yy');
  await pressAfter(660, 'y');
  expect(await pressAfter(30, 'y', 'y')).toContain('Ignored a pasted or held key.');
  expect(apply).not.toHaveBeenCalled();
  await pressKeys('y', 'a', 'y', 'z');
  await pressAfter(660, 'z', 'z');
  expect([apply.mock.calls.length, revert.mock.calls.length]).toEqual([2, 1]);
});

test('a plan without changes cannot be confirmed', async () => {
  const { pressKeys, apply } = await renderBlockedHost('not-possible');
  expect(await pressKeys('a', 'y')).toContain('Nothing is changed');
  expect(apply).not.toHaveBeenCalled();
});

test('a temporary fix shows its remaining time, and is reverted on expiry', async () => {
  const { pressKeys, apply, revert, expectFrame } = await renderBlockedHost();
  expect(await pressKeys('a', 'd', 'soon', KEYS.enter)).toContain('Expected a duration');
  expect(await pressKeys(KEYS.ctrlU, '1h', KEYS.enter)).toContain('reverted in 60 min, or when you quit');
  expect(await pressKeys('y')).toContain('Temporary fix  reverted in 60 min');
  expect(apply.mock.calls[0]![0].durationMs).toBe(3_600_000);
  expect(revert).not.toHaveBeenCalled();
  vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000);
  await expectFrame(/^(?!.*Temporary fix)/s);
  expect(revert).toHaveBeenCalledOnce();
});

test('a temporary fix outlasts its expiry while ssh runs, and is reverted afterwards', async () => {
  const { pressKeys, revert, startRenewal, runSsh, fixStore, waitUntilExit, onOutcome } = await renderBlockedHost();
  const sshExit = Promise.withResolvers<number>();
  runSsh.mockReturnValue(sshExit.promise);
  await pressKeys('a', 'd', '1h', KEYS.enter, 'y', 's');
  await expect.poll(() => runSsh).toHaveBeenCalled();
  vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 7_200_000);
  await sleep(700);
  expect(revert).not.toHaveBeenCalled();
  expect(startRenewal).toHaveBeenCalledOnce();
  sshExit.resolve(7);
  await waitUntilExit();
  await fixStore.close();
  expect(revert).toHaveBeenCalledOnce();
  expect(onOutcome).toHaveBeenLastCalledWith(expect.objectContaining({ sshStatus: 7 }));
});

test('s searches for a login if that of the check cannot be passed to ssh', async () => {
  const { pressKeys, runCheck, findSsh, runSsh } = await renderBlockedHost();
  const report = buildBlockedReport();
  report.targets.at(-1)!.symptom = 'connected';
  const prepareSsh = vi.fn().mockRejectedValue(new InputError('bad-usage', 'The key is ephemeral.'));
  runCheck.mockResolvedValue({ report, evidence: { targets: [] }, prepareSsh, findSsh });
  await pressKeys('r', 's');
  await expect.poll(() => runSsh).toHaveBeenCalledOnce();
  expect(prepareSsh).toHaveBeenCalledOnce();
});

test('s waits for a running apply', async () => {
  const { pressKeys, apply, revert, runSsh, findSsh } = await renderBlockedHost();
  const write = Promise.withResolvers<any>();
  apply.mockReturnValue(write.promise);
  expect(await pressKeys('a', 'y', 's')).toContain('Applying the fix…');
  expect(findSsh).not.toHaveBeenCalled();
  write.resolve({ id: 'f1', revert, startRenewal: async () => {} });
  await expect.poll(() => runSsh).toHaveBeenCalledOnce();
});

test('quitting during an apply reverts a temporary fix once it is applied', async () => {
  const { pressKeys, apply, revert, fixStore } = await renderBlockedHost();
  const write = Promise.withResolvers<any>();
  apply.mockReturnValue(write.promise);
  await pressKeys('a', 'y', 'q');
  const closing = fixStore.close();
  write.resolve({ id: 'f1', expiresAt: Date.now() + 60_000, revert });
  expect((await closing).errors).toEqual([]);
  expect(revert).toHaveBeenCalledOnce();
});

test('quitting keeps a permanent fix, and names its undo command', async () => {
  const { pressKeys, revert, fixStore } = await renderBlockedHost();
  await pressKeys('a', 'y', 'q');
  expect((await fixStore.close()).messages).toEqual(['The fix for web-1 stays. To revert it: sshwhy undo f1']);
  expect(revert).not.toHaveBeenCalled();
});

test('shows why an apply, a login or a revert failed, and stays open', async () => {
  const { pressKeys, apply, revert, findSsh, fixStore } = await renderBlockedHost();
  apply.mockRejectedValueOnce(new InputError('denied', 'The write was denied.'));
  expect(await pressKeys('a', 'y')).toContain('✗ The write was denied.');
  findSsh.mockRejectedValueOnce(new InputError('no-path', 'No path works.'));
  expect(await pressKeys('s')).toContain('✗ No path works.');
  revert.mockRejectedValue(new Error('Throttled.'));
  expect(await pressKeys('a', 'y', 'z')).toMatch(/Not reverted: web-1: Throttled.*z undo/s);
  expect((await fixStore.close()).errors).toEqual([expect.stringContaining('NOT reverted: run `sshwhy undo f1`')]);
});
