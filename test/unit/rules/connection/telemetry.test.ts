import { expect, test } from 'vitest';
import type { Target } from '../../../../src/model/evidence.ts';
import type { FlowLogSummary, FlowSource, GuestMetrics } from '../../../../src/model/telemetry.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { readLog } from '../../../../src/sources/logs/index.ts';
import { buildFailedAttempt, buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { buildHealthyEvidence, CALLER, NOW } from '../../../support/evidence.ts';

const KNOWN_SOURCE: FlowSource = {
  address: CALLER,
  connectionCount: 1,
  outcome: 'unanswered',
  lastSeenAt: NOW - 600_000,
};
const OTHER_SOURCE: FlowSource = { ...KNOWN_SOURCE, address: '192.0.2.9', outcome: 'rejected' };
const EMPTY_FLOW_LOG: FlowLogSummary = {
  interfaceId: 'eni-1',
  startTime: NOW - 3_600_000,
  endTime: NOW,
  trafficType: 'ALL',
  isTruncated: false,
  retryingSources: [],
};

function diagnoseWith(facts: Partial<Target>, attempt = buildFailedAttempt('tcp', 'timeout')) {
  return diagnose(buildHealthyEvidence((_, target) => Object.assign(target, { probe: buildProbe(attempt) }, facts)));
}

test.each<{ flowLog: Target['flowLog']; expectedCode: string; expectedText: string }>([
  {
    flowLog: { ...EMPTY_FLOW_LOG, knownSource: KNOWN_SOURCE, retryingSources: [OTHER_SOURCE] },
    expectedCode: 'flow-log-traffic',
    expectedText: 'own attempt is not among them',
  },
  {
    flowLog: { ...EMPTY_FLOW_LOG, retryingSources: [OTHER_SOURCE] },
    expectedCode: 'flow-log-retrying-source',
    expectedText: 'so do some scanners',
  },
  { flowLog: EMPTY_FLOW_LOG, expectedCode: 'flow-log-no-match', expectedText: 'does not prove' },
  {
    flowLog: { ...EMPTY_FLOW_LOG, trafficType: 'REJECT' },
    expectedCode: 'flow-log-no-match',
    expectedText: 'only REJECT',
  },
  { flowLog: { missing: 'it was denied' }, expectedCode: 'telemetry-unavailable', expectedText: 'it was denied' },
])('adds the note $expectedCode, without a fix, only to a timeout', ({ flowLog, expectedCode, expectedText }) => {
  const { verdict, findings } = diagnoseWith({ flowLog });
  expect(verdict).toBe('fail');
  expect(findings.map(({ code }) => code)).toEqual(['connection-timeout', expectedCode]);
  expect(findings[1]).toMatchObject({ severity: 'note', message: expect.stringContaining(expectedText) });
  expect(findings[1]?.fix).toBeUndefined();
  expect(diagnoseWith({ flowLog }, buildSuccessfulAttempt()).findings).toEqual([]);
});

test('ranks the client side last only if recent packets reached the guest', () => {
  const getMessage = (lastSeenAt: number) =>
    diagnoseWith({ flowLog: { ...EMPTY_FLOW_LOG, knownSource: { ...KNOWN_SOURCE, lastSeenAt } } }).findings[0]?.message;
  expect(getMessage(NOW - 600_000)).toContain('(2) the guest OS is hung');
  expect(getMessage(NOW - 3_000_000)).toBe(diagnoseWith({}).findings[0]?.message);
});

test.each<{ guestMetrics: GuestMetrics; expectedCause?: string }>([
  { guestMetrics: { cpuPercent: 99.6 }, expectedCause: 'the instance is overloaded' },
  {
    guestMetrics: { cpuPercent: 10, creditBalance: 0.1, creditMode: 'standard' },
    expectedCause: 'the instance is throttled:',
  },
  { guestMetrics: { creditBalance: 0 }, expectedCause: 'the instance is throttled, unless' },
  { guestMetrics: { ebsIoBalancePercent: 0 }, expectedCause: 'disk I/O is throttled' },
  { guestMetrics: { cpuPercent: 40, creditBalance: 0, creditMode: 'unlimited' } },
  { guestMetrics: { cpuPercent: 40, creditBalance: 0, surplusCreditBalance: 3 } },
  { guestMetrics: { cpuPercent: 1, creditBalance: 0.4, creditMode: 'standard' } },
  { guestMetrics: {} },
])('ranks the causes of a hang with $guestMetrics', ({ guestMetrics, expectedCause }) => {
  const getMessage = (stage: 'tcp' | 'banner') =>
    diagnoseWith({ guestMetrics }, buildFailedAttempt(stage, 'timeout')).findings[0]?.message;
  expect(getMessage('tcp')).toContain(`(1) ${expectedCause ?? 'a firewall on the host'}`);
  expect(getMessage('banner')).toContain(expectedCause ?? 'The host is hung or overloaded');
});

test.each([
  { prefix: '2027-01-01T00:00:00.0000000Z ', expectedTime: NOW },
  { prefix: 'deploy\tApply\t2027-01-01T00:00:00.0000000Z ', expectedTime: NOW },
  { prefix: '[2027-01-01T01:00:00+01:00] ', expectedTime: NOW },
  { prefix: '2027-01-01T00:00:00 ', expectedTime: undefined },
  { prefix: '', expectedTime: undefined },
])('reads the time of a logged failure from the prefix $prefix', async ({ prefix, expectedTime }) => {
  const log = `2026-12-31T00:00:00Z start\n${prefix}ssh: connect to host 192.0.2.1 port 22: Connection timed out\n`;
  const { failures } = await readLog([Buffer.from(log)], 'log');
  expect(failures.map(({ loggedAt }) => loggedAt)).toEqual([expectedTime]);
});
