import { defineFinding, defineFindings } from '../../engine/finding.ts';
import { toReportFinding } from '../../engine/finding-entry.ts';
import { defineRule } from '../../engine/rule.ts';
import type { Finding, Report, TargetReport } from '../../model/report.ts';
import { computeVerdict, pickWorseVerdict } from '../../model/verdict.ts';
import { getLogTargetId } from './connection.ts';

const LOGIN_NOT_TESTED_SUMMARY = 'Cannot test the login without the private key: pass it with -i.';
const UNKNOWN_KEY_REASON =
  "The log does not contain the run's private key. Run again with -i and the key that the run used.";
/** The findings that result from offering keys that are unrelated to the host. */
const UNRELATED_KEY_CODES = [
  'wrong-key',
  'key-mismatch',
  'key-not-installed',
  'login-denied',
  'keys-cut-off',
  'too-many-keys',
  'no-key-pair',
];

const findings = defineFindings({
  'log-works-now': defineFinding<{ host: string }>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: ({ host }) => `SSH to ${host} works now.`,
    formatMessage: ({ host }) =>
      `SSH to ${host} works now from this machine. The logged failure still applies: the run may have connected too early, from another source IP or with another key.`,
  }),
  'log-not-looked-at': defineFinding<{ label: string; reason: string }>({
    layer: 'local',
    severity: 'note',
    formatSummary: ({ label }) => `sshwhy did not check ${label}.`,
    formatMessage: ({ label, reason }) => `sshwhy did not check ${label}. ${reason}`,
  }),
});

/**
 * Replaces the findings in `report` that a missing private key causes with a note, because the logged run may have had
 * the right key. `hasKey` is true if a key was specified for the host.
 */
export function downgradeMissingKeyFindings(report: Report, hasKey: boolean = false): Report {
  const isCausedByMissingKey = ({ code, severity }: Finding): boolean =>
    code === 'no-key' ||
    (!hasKey && UNRELATED_KEY_CODES.includes(code) && (severity === 'error' || code === 'key-mismatch'));
  const affectedTargetIds = [...new Set(report.findings.filter(isCausedByMissingKey).map(({ target }) => target))];
  if (affectedTargetIds.length === 0) return report;
  const note = findings.create('log-not-looked-at', { label: 'the login', reason: UNKNOWN_KEY_REASON });
  const remainingFindings = report.findings.filter((finding) => !isCausedByMissingKey(finding));
  const markLoginUntested = (target: TargetReport): TargetReport => ({
    ...target,
    verdict: pickWorseVerdict(
      computeVerdict(remainingFindings.filter((finding) => finding.target === target.id)),
      'unknown',
    ),
    path: target.path.map((step) =>
      step.layer === 'auth' ? { ...step, status: 'unknown', summary: "the run's key is not known" } : step,
    ),
  });
  return {
    ...report,
    verdict: pickWorseVerdict(computeVerdict(remainingFindings), 'unknown'),
    summary: remainingFindings.find(({ severity }) => severity === 'error')?.message ?? LOGIN_NOT_TESTED_SUMMARY,
    targets: report.targets.map((target) =>
      affectedTargetIds.includes(target.id) ? markLoginUntested(target) : target,
    ),
    findings: [...remainingFindings, ...affectedTargetIds.map((target) => toReportFinding(note, target, undefined))],
  };
}

function hasConnected({ verdict, targets }: Report): boolean {
  return verdict === 'ok' && targets.at(-1)?.symptom === 'connected';
}

/** Reports the hosts that accept SSH now, and those that were not checked. */
export const logFollowUpRule = defineRule({
  scope: 'log',
  findings: [findings],
  evaluate: ({ file }, { liveChecks, skippedChecks }) => [
    ...liveChecks
      .filter(({ report }) => hasConnected(report))
      .flatMap(({ failures, host }) =>
        failures.map((failure) => ({ ...findings.create('log-works-now', { host }), target: getLogTargetId(failure) })),
      ),
    ...skippedChecks.map(({ failure, ...args }) => ({
      ...findings.create('log-not-looked-at', args),
      target: failure ? getLogTargetId(failure) : file,
    })),
  ],
});
