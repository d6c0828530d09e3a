import type { Evidence } from '../../model/evidence.ts';
import { isMissing } from '../../model/fact.ts';
import type { ConnectionFailure } from '../../model/probe.ts';
import { AWS_LAYERS, type Finding, type Report, type Symptom } from '../../model/report.ts';
import type { WaitCondition, WaitStatus } from '../../model/wait-condition.ts';

export function hasFinding({ findings }: Report, ...codes: string[]): boolean {
  return findings.some(({ code }) => codes.includes(code));
}

/**
 * Finds an error in the AWS configuration that is certain to block SSH. A pending instance has none, because its
 * configuration is incomplete.
 */
export function findProvenBlocker(report: Report): Finding | undefined {
  if (hasFinding(report, 'instance-pending')) return undefined;
  return report.findings.find(({ severity, layer }) => severity === 'error' && AWS_LAYERS.includes(layer));
}

const PENDING_STATUS: WaitStatus = { phase: 'pending', detail: 'the instance is starting' };

/**
 * Converts a failed connection to a status. `awsReport` is the latest report on the AWS configuration, which may
 * explain a timeout.
 */
export function getConnectFailureStatus(
  { stage, kind, detail }: ConnectionFailure,
  awsReport: Report | undefined,
): WaitStatus {
  if (kind === 'refused') return { phase: 'refused', detail: 'the host is up, and sshd is not listening yet' };
  if (awsReport && hasFinding(awsReport, 'instance-pending')) return PENDING_STATUS;
  if (stage === 'dns') return { phase: 'dns', detail: 'the name does not resolve yet' };
  const blockerMessage = awsReport && findProvenBlocker(awsReport)?.message;
  if (kind === 'timeout') return { phase: 'timeout', detail: blockerMessage ?? 'the host does not respond' };
  // Node's message ends with the local port, which would make every attempt look like a new status.
  return { phase: 'unreachable', detail: blockerMessage ?? detail.replace(/ - Local \(.*/, '') };
}

export function getGoalStatus({ kind, detail }: WaitCondition): WaitStatus {
  return { phase: kind, detail };
}

export function getReportStatus(report: Report): WaitStatus {
  const symptom = report.targets.findLast((target) => target.symptom)?.symptom;
  if (hasFinding(report, 'logins-disabled')) return { phase: 'booting', detail: report.summary };
  if (!symptom && hasFinding(report, 'instance-pending')) return PENDING_STATUS;
  return { phase: symptom === 'auth' ? 'denied' : (symptom ?? 'blocked'), detail: report.summary };
}

/** Suggests a longer timeout in the summary, unless the login succeeded or the AWS configuration blocks it. */
export function addTimeoutHint(report: Report): Report {
  const finalTargets = report.group === undefined ? report.targets.slice(-1) : report.targets;
  if (finalTargets.every(({ symptom }) => symptom === 'connected') || findProvenBlocker(report)) return report;
  return { ...report, summary: `${report.summary} Timed out: if the host is only slow, increase --timeout.` };
}

/** Findings for which the AWS evidence proves that the login will be denied. */
const PROVEN_DENIAL_CODES: string[] = ['wrong-user', 'wrong-key', 'user-not-created', 'user-lacks-key'];
/** Problems with the caller's keys, which waiting cannot fix. */
const LOCAL_KEY_ERROR_CODES: string[] = ['no-key', 'key-unusable', 'keys-turned-off'];
/** Other failures that waiting cannot fix: a locked key, a tunnel that cannot be opened, or a terminated instance. */
const PERMANENT_FAILURE_CODES: string[] = [
  'key-cannot-sign',
  'tunnel-denied',
  'tunnel-credentials-rejected',
  'tunnel-tool-missing',
  'instance-terminated',
];

export function isPermanentFailure(report: Report): boolean {
  const hasSymptom = (expected: Symptom): boolean => report.targets.some(({ symptom }) => symptom === expected);
  const hasNoUsableKey = report.findings.some(
    ({ code, severity }) => severity === 'error' && LOCAL_KEY_ERROR_CODES.includes(code),
  );
  // After a denial, a usable key may still be installed on the host. Before a login, an unsupported setting would fail
  // again.
  const hasLocalBlocker = hasSymptom('auth') ? hasNoUsableKey : hasFinding(report, 'ssh-setting-unheeded');
  return hasSymptom('host-key') || hasLocalBlocker || hasFinding(report, ...PERMANENT_FAILURE_CODES);
}

/** Checks for a denial that only a configuration change can fix. The wait then ends after `--grace`. */
export function isProvenDenied(report: Report, { targets }: Evidence): boolean {
  const isLookupDenied = targets.some(({ host }) => isMissing(host) && host.iamAction !== undefined);
  return isLookupDenied || hasFinding(report, ...PROVEN_DENIAL_CODES, 'tunnel-unavailable');
}
