import { expect, test } from 'vitest';
import type { BootIssue } from '../../../../src/model/console.ts';
import { createMissingFact } from '../../../../src/model/fact.ts';
import type { Instance } from '../../../../src/model/instance.ts';
import type { ConnectionAttempt } from '../../../../src/model/probe.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { buildFailedAttempt, buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';

// The instance has been up for an hour.
const BOOT_ISSUES = {
  emergency: { kind: 'emergency-mode', line: 'x', isFromFstab: true, mounts: ['/data'] },
  panic: { kind: 'kernel-panic', line: 'x' },
  sshd: { kind: 'sshd-failed', line: 'x' },
  recentOomKill: { kind: 'out-of-memory', line: 'x', process: 'node', killCount: 1, uptimeMs: 3_500_000 },
  oldOomKill: { kind: 'out-of-memory', line: 'x', process: 'node', killCount: 1, uptimeMs: 60_000 },
} satisfies Record<string, BootIssue>;
const ATTEMPTS = {
  timeout: buildFailedAttempt('tcp', 'timeout'),
  refused: buildFailedAttempt('tcp', 'refused'),
  bannerTimeout: buildFailedAttempt('banner', 'timeout'),
  notSsh: buildFailedAttempt('banner', 'protocol'),
  success: buildSuccessfulAttempt(),
  none: null,
} satisfies Record<string, ConnectionAttempt | null>;

/** Lists the findings as "severity code", or as "severity layer" for those that are not about the guest. */
function listFindings(
  issue: keyof typeof BOOT_ISSUES,
  attempt: keyof typeof ATTEMPTS,
  { instance = {}, isPortBlocked = false }: { instance?: Partial<Instance>; isPortBlocked?: boolean } = {},
) {
  const evidence = buildHealthyEvidence((network, target) => {
    const console = {
      hostKeys: [],
      hasCompleteHostKeys: false,
      authorizedKeys: [],
      issues: [BOOT_ISSUES[issue]],
      cloudInit: null,
    };
    Object.assign(network.instances.items['i-1']!, { console }, instance);
    if (isPortBlocked) network.securityGroups.items['sg-1']!.ingress = [];
    target.probe = ATTEMPTS[attempt] && buildProbe(ATTEMPTS[attempt]);
  });
  return diagnose(evidence).findings.map(
    ({ severity, code, layer }) => `${severity} ${code.startsWith('guest-') ? code : layer}`,
  );
}

test.each([
  { issue: 'emergency', attempt: 'timeout', expected: ['error guest-emergency-mode'] },
  { issue: 'emergency', attempt: 'refused', expected: ['error guest-emergency-mode'] },
  { issue: 'emergency', attempt: 'success', expected: [] },
  { issue: 'emergency', attempt: 'none', expected: ['note guest-emergency-mode'] },
  { issue: 'panic', attempt: 'timeout', expected: ['error guest-kernel-panic'] },
  { issue: 'panic', attempt: 'refused', expected: ['error tcp', 'note guest-kernel-panic'] },
  { issue: 'sshd', attempt: 'refused', expected: ['error guest-sshd-failed'] },
  { issue: 'sshd', attempt: 'timeout', expected: ['error tcp', 'note guest-sshd-failed'] },
  { issue: 'recentOomKill', attempt: 'timeout', expected: ['error guest-out-of-memory'] },
  { issue: 'recentOomKill', attempt: 'success', expected: ['note guest-out-of-memory'] },
  { issue: 'oldOomKill', attempt: 'timeout', expected: ['error tcp', 'note guest-out-of-memory'] },
] as const)('reports $expected for boot issue $issue and attempt $attempt', ({ issue, attempt, expected }) =>
  expect(listFindings(issue, attempt)).toEqual(expected),
);

test('attributes a banner timeout to the guest, but not a protocol error', () => {
  expect(listFindings('sshd', 'bannerTimeout')[0]).toBe('error guest-sshd-failed');
  expect(listFindings('recentOomKill', 'bannerTimeout')[0]).toBe('error guest-out-of-memory');
  expect(listFindings('sshd', 'notSsh')).toEqual(['error handshake', 'note guest-sshd-failed']);
});

test('reports a kernel panic, but not an OOM kill, as a second blocker after a security group', () => {
  expect(listFindings('panic', 'timeout', { isPortBlocked: true })).toEqual([
    'error guest-kernel-panic',
    'error security-group',
  ]);
  expect(listFindings('recentOomKill', 'timeout', { isPortBlocked: true })).toEqual([
    'error security-group',
    'note guest-out-of-memory',
  ]);
});

test('reports an old OOM kill as an error while the status check fails', () => {
  const status = { system: 'ok', instance: 'impaired' };
  expect(listFindings('oldOomKill', 'timeout', { instance: { status } })).toEqual([
    'error guest-out-of-memory',
    'warning instance',
  ]);
});

test('reports no guest issue when the console output cannot be read', () => {
  expect(listFindings('panic', 'timeout', { instance: { console: createMissingFact('denied') } })).toEqual([
    'error tcp',
  ]);
});

test('ignores the console output of a stopped instance', () => {
  expect(listFindings('panic', 'timeout', { instance: { state: 'stopped' } })).toEqual(['error instance']);
});
