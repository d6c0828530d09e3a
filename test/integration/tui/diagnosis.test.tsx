import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import stringWidth from 'string-width';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { renderText } from '../../../src/reporters/text.ts';
import { DiagnosisScreen } from '../../../src/tui/diagnosis/screen.tsx';
import { InputError } from '../../../src/util/input-error.ts';
import { escapeUnprintable } from '../../../src/util/text.ts';
import { createScratchDirectory } from '../../support/cli.ts';
import { KEYS } from '../../support/render-tui.ts';
import { buildBlockedReport, buildControlSequenceReport, FIX_COMMAND } from '../../support/sample-report.ts';
import { renderScreen } from './render-screen.tsx';

afterEach(() => void vi.useRealTimers());

/** Renders the diagnosis screen. Each check that it starts is appended to `checks`, for the test to settle. */
async function renderDiagnosis(onBack?: () => void) {
  const checks: any[] = [];
  const runCheck = (overrides: object, hooks: object) => {
    const { promise, resolve, reject } = Promise.withResolvers<any>();
    const save = async (path: string) => writeFileSync(path, 'evidence');
    const completeCheck = async (report: object, targets: object[] = []) => {
      resolve({ report, evidence: { targets }, save });
      await tui.readFrame();
      await vi.dynamicImportSettled();
      return tui.readFrame();
    };
    checks.push({ overrides, ...hooks, completeCheck, reject });
    return promise;
  };
  const tui = renderScreen(<DiagnosisScreen source={{ name: 'web-1', runCheck }} onBack={onBack} />);
  await tui.readFrame();
  return { ...tui, checks };
}

async function renderCompletedDiagnosis(report = buildBlockedReport()) {
  const tui = await renderDiagnosis();
  await tui.checks[0].completeCheck(report);
  return tui;
}

describe('a running check', () => {
  test('shows steps and attempts, but no verdict or fix until it completes', async () => {
    const { checks, readFrame, press, terminal } = await renderDiagnosis();
    const partialReport = buildBlockedReport();
    partialReport.targets[0]!.path[5]!.status = 'pending';
    partialReport.targets[0]!.attempts.push({ startMs: 1200, stages: [], outcome: 'running' });
    checks[0].onReport(partialReport);
    expect(await readFrame()).toMatch(/attempt 2 {2}last result: tcp timeout.*… TCP/s);
    expect(await press('c')).not.toMatch(/FAIL|Fix/);
    expect(terminal.copiedTexts).toEqual([]);
    expect(await checks[0].completeCheck(buildBlockedReport())).toMatch(
      /FAIL.*> ✗ Network ACL.*> \* +deny.*Fix \(checked by simulation.*--rule-action allow/s,
    );
  });

  test('queues secret prompts, hides their input and does not treat it as shortcuts', async () => {
    const { checks, press } = await renderDiagnosis();
    const responses = Promise.all(['MFA code:', 'Passphrase:'].map((text) => checks[0].ask({ text, isSecret: true })));
    expect(await press(...'q98765')).not.toContain('9876');
    expect(await press(KEYS.backspace, KEYS.enter)).toContain('Passphrase:');
    await press(`second${KEYS.enter}`);
    expect(await responses).toEqual(['q9876', 'second']);
  });

  test('prompts once for each host key', async () => {
    const { checks, press, readFrame } = await renderDiagnosis();
    const question = { text: 'Is its key SHA256:a?', isSecret: false };
    void checks[0].ask(question);
    await press(...'yes', KEYS.enter, 'r');
    expect(await checks[1].ask(question)).toBe('yes');
    checks[1].ask({ ...question, text: 'Is its key SHA256:b?' }).catch(() => {});
    expect(await readFrame()).toContain('SHA256:b');
  });

  test('is aborted by Ctrl-C while a prompt is open', async () => {
    const { checks, press, waitUntilExit } = await renderDiagnosis();
    const response = checks[0].ask({ text: 'MFA code:', isSecret: true }).catch((error: Error) => error.name);
    await press(KEYS.ctrlC);
    expect(await response).toBe('AbortError');
    await waitUntilExit();
  });

  test('is aborted by r, and its late result is ignored', async () => {
    const { checks, press } = await renderDiagnosis();
    await press('r');
    expect(checks.map(({ signal }) => signal.aborted)).toEqual([true, false]);
    expect(await checks[0].completeCheck(buildBlockedReport())).not.toContain('FAIL');
  });
});

describe('a failed check', () => {
  test('exits the TUI if there is no report and no parent screen', async () => {
    const { checks, waitUntilExit } = await renderDiagnosis();
    checks[0].reject(new InputError('no-target', 'No such instance.'));
    await expect(waitUntilExit()).rejects.toThrow(InputError);
  });

  test('shows the error and lets Esc return to the parent screen', async () => {
    const onBack = vi.fn();
    const { checks, readFrame, press } = await renderDiagnosis(onBack);
    checks[0].reject(new InputError('no-target', 'No such instance.'));
    expect(await readFrame()).toMatch(/No such instance.*esc back/s);
    await press(KEYS.escape);
    expect(onBack).toHaveBeenCalledOnce();
  });

  test('keeps the previous report and its overrides', async () => {
    const { checks, readFrame, press } = await renderCompletedDiagnosis();
    await press('u', 'admin', KEYS.enter);
    await checks[1].completeCheck(buildBlockedReport());
    await press('o', 'nowhere', KEYS.enter);
    checks[2].reject(new InputError('bad-usage', 'No such source.'));
    expect(await readFrame()).toMatch(/FAIL.*previous report: No such source.*Fix/s);
    await press('r');
    expect(checks.slice(2).map(({ overrides }) => overrides)).toEqual([
      { user: 'admin', source: 'nowhere' },
      { user: 'admin' },
    ]);
  });
});

describe('watch mode', () => {
  const useFakeClock = () => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });

  test('waits between checks, and stops when a check passes', async () => {
    useFakeClock();
    const { checks, press, readFrame, terminal } = await renderCompletedDiagnosis();
    expect(await press('w')).toContain('next check in 5 s');
    vi.advanceTimersByTime(4000);
    expect(checks).toHaveLength(1);
    vi.advanceTimersByTime(20_000);
    await readFrame();
    expect(await checks[1].completeCheck({ ...buildBlockedReport(), verdict: 'ok', findings: [] })).not.toContain(
      'Watching',
    );
    vi.advanceTimersByTime(60_000);
    expect(checks).toHaveLength(2);
    expect(terminal.bellCount).toBe(1);
  });

  test('makes at most four denied logins in ten minutes', async () => {
    useFakeClock();
    const { checks, press } = await renderDiagnosis();
    const login = { user: 'u', methods: [], offeredKeys: ['k'] };
    const attempts = [{ startMs: 0, stages: [], login, outcome: { stage: 'login', kind: 'denied', detail: '' } }];
    const target = { host: { value: 'h' }, port: { value: 22 }, probe: { attempts, finished: true } };
    await press('w');
    for (let second = 0; second < 595; second += 5) {
      await checks.at(-1).completeCheck(buildBlockedReport(), [target]);
      vi.advanceTimersByTime(5000);
    }
    expect(checks).toHaveLength(4);
    vi.advanceTimersByTime(10_000);
    expect(checks).toHaveLength(5);
  });
});

describe('a completed check', () => {
  test('marks only the blocked direction', async () => {
    const { readFrame } = await renderCompletedDiagnosis();
    expect(await readFrame()).toMatch(/ out .*✓ ACL.*\n back .*✗ ACL/);
  });

  test('does not mark a direction as allowed if its finding is suppressed', async () => {
    const report = buildBlockedReport();
    report.targets[0]!.path[3]!.tables![0]!.findingCode = 'nacl-partial-inbound';
    const { readFrame } = await renderCompletedDiagnosis(report);
    expect(await readFrame()).toMatch(/ out .*· ACL/);
  });

  test("shows a jump host's steps with their own findings", async () => {
    const report = buildBlockedReport();
    const path = [{ layer: 'nacl', title: 'Network ACL', status: 'pass', summary: 'open' } as const];
    report.targets.unshift({ ...report.targets[0]!, id: 'i-jump', name: 'bastion', verdict: 'ok', path });
    const { readFrame, press } = await renderCompletedDiagnosis(report);
    expect(await readFrame()).toMatch(/you ─→ ✓ bastion ─→ ✗ web-1\n out {2}bastion .*> web-1 +✗ Network ACL/s);
    expect(await press(KEYS.home)).toMatch(/> bastion +✓ Network ACL/);
    expect(await readFrame()).not.toContain('nacl-blocks-return');
  });

  test('shows the detail of the selected step', async () => {
    const { press } = await renderCompletedDiagnosis();
    expect(await press(KEYS.down, KEYS.down)).toMatch(/> ✗ TCP.*Attempts.*tcp timeout/s);
    expect(await press(KEYS.up, ...'kkkkkkkk')).toMatch(/> ✓ Instance/);
  });

  test('copies the unwrapped fix in the displayed format', async () => {
    const { press, terminal } = await renderCompletedDiagnosis();
    expect(await press('c')).toContain('Sent to the clipboard');
    expect(await press('f')).toContain('resource "aws_network_acl_rule"');
    await press('c');
    expect(terminal.copiedTexts).toEqual([FIX_COMMAND, buildBlockedReport().findings[0]!.fix!.terraform]);
  });

  test('refuses to overwrite a file that is not evidence', async () => {
    const { press, expectFrame } = await renderCompletedDiagnosis();
    const path = join(createScratchDirectory(), 'key.pem');
    writeFileSync(path, 'private key');
    await press('S', KEYS.ctrlU, path, KEYS.enter);
    await expectFrame('Cannot save evidence');
    expect(readFileSync(path, 'utf8')).toBe('private key');
  });

  test('overwrites evidence only after confirmation', async () => {
    const { press, expectFrame } = await renderCompletedDiagnosis();
    const path = join(createScratchDirectory(), 'e.json');
    const previousEvidence = '{"format":"sshwhy-evidence"}';
    writeFileSync(path, previousEvidence);
    await press('S', KEYS.ctrlU, path, KEYS.enter);
    await expectFrame(/Overwrite\s+it\?/);
    await press(KEYS.enter);
    expect(readFileSync(path, 'utf8')).toBe(previousEvidence);
    await press(KEYS.enter);
    await expectFrame(/Overwrite\s+it\?/);
    expect(await press('y', KEYS.enter)).toContain('Saved');
    expect(readFileSync(path, 'utf8')).toBe('evidence');
  });

  test('keeps the deciding rule and the fix visible above a long table, and scrolls to its end', async () => {
    const report = buildBlockedReport();
    const rows = Array.from({ length: 40 }, (_, index) => ({ cells: [`rule-${index}`] }));
    report.targets[0]!.path[3]!.tables![1]!.rows.unshift(...rows);
    const { press, readFrame } = await renderCompletedDiagnosis(report);
    expect(await readFrame()).toMatch(/> \* +deny.*Fix \(checked by simulation.*↓ \d+ more/s);
    expect(await press(...' '.repeat(20))).toMatch(/↑ \d+ more.*rule-39.*> \* +deny/s);
  });

  test('adds a row for a finding whose layer has no step', async () => {
    const report = buildBlockedReport();
    report.findings[0]!.layer = 'local';
    const { readFrame } = await renderCompletedDiagnosis(report);
    expect(await readFrame()).toMatch(/> ✗ Local.*error nacl-blocks-return/s);
  });

  test('shows the help, and toggles the settings with their origins', async () => {
    const { press } = await renderCompletedDiagnosis();
    expect(await press('?')).toContain('OSC 52');
    expect(await press('v')).toMatch(/region +eu-west-1 +AWS_REGION/);
    expect(await press('v')).toContain('─ Path');
  });

  test('does not treat pasted text as shortcuts', async () => {
    const { press, checks } = await renderCompletedDiagnosis();
    expect(await press('\x1b[200~rq\x1b[201~', 'v')).toContain('─ Settings');
    expect(checks).toHaveLength(1);
  });

  test.for([
    { columns: 80, rows: 24 },
    { columns: 200, rows: 60 },
    { columns: 40, rows: 12 },
    { columns: 20, rows: 5 },
  ])('fills $columns×$rows exactly, even with wide and control characters', async (size) => {
    const report = buildControlSequenceReport();
    report.summary += '東京'.repeat(100);
    report.targets[0]!.name += '東京'.repeat(100);
    report.targets[0]!.path[0]!.summary += '東京'.repeat(100);
    const { resize, press } = await renderCompletedDiagnosis(report);
    resize(size);
    for (const frame of [await press(), await press(KEYS.enter), await press('v'), await press('t')]) {
      const lines = frame.split('\n');
      expect(lines).toHaveLength(size.rows);
      expect(Math.max(...lines.map((line) => stringWidth(line)))).toBeLessThanOrEqual(size.columns);
      expect(lines.map(escapeUnprintable)).toEqual(lines);
      expect(lines.at(-1)).toContain('q quit');
    }
  });

  test('keeps a prompt and its input field visible in a small window', async () => {
    const { resize, press } = await renderCompletedDiagnosis();
    resize({ columns: 60, rows: 7 });
    expect(await press('u', 'x')).toMatch(/SSH user:.*> x█/s);
  });
});

test('the plain report uses words instead of status marks', () => {
  const text = renderText(buildBlockedReport(), { color: false, plain: true });
  expect(text).toMatch(/passes: Instance.*fails: Network ACL.*not checked: Login.*deciding: \* +deny/s);
  expect(text).toMatch(/^[\n -~]*$/);
  expect(text).toContain(FIX_COMMAND);
});

describe('the user that a fix names', () => {
  test('is tried by l', async () => {
    const report = buildBlockedReport();
    report.findings[0]!.fix!.user = 'ubuntu';
    const { checks, press, readFrame } = await renderCompletedDiagnosis(report);
    expect(await readFrame()).toContain('l try ubuntu');
    await press('l');
    expect(checks[1].overrides).toEqual({ user: 'ubuntu' });
  });

  test.each([
    { name: 'only in its text', finding: { fix: { summary: 'Log in as ubuntu.', commands: [], verified: false } } },
    { name: 'for a jump host', finding: { target: 'bastion', fix: { summary: '', commands: [], user: 'ubuntu' } } },
  ])('is not tried if it is $name', async ({ finding }) => {
    const report = buildBlockedReport();
    Object.assign(report.findings[0]!, finding);
    const { checks, press } = await renderCompletedDiagnosis(report);
    expect(await press('l')).toContain('No finding names another user.');
    expect(checks).toHaveLength(1);
  });
});
