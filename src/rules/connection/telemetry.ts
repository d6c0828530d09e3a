import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { findDecisiveAttempt, getAttemptFailure } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleResult } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import { formatMissingReason, getKnownValue, isMissing } from '../../model/fact.ts';
import { type FlowLogSummary, type FlowOutcome, type FlowSource, hasExhaustedCredits } from '../../model/telemetry.ts';
import { formatQuantity, formatShortList, formatTime } from '../../util/text.ts';

const SATURATED_CPU_PERCENT = 95;
/** Just below the lowest baseline, 5%. A new T3 instance has no credits either, but is not throttled while idle. */
const MIN_THROTTLED_CPU_PERCENT = 4;
const EXHAUSTED_EBS_BALANCE_PERCENT = 1;

const OUTCOME_DESCRIPTIONS: Record<FlowOutcome, string> = {
  rejected: 'rejected by a security group, the inbound network ACL or Block Public Access',
  'return-rejected': 'accepted, but its return traffic was rejected, as an outbound network ACL does',
  unanswered: 'accepted, and no return traffic is logged, which suggests that the guest OS dropped it',
  accepted: 'accepted; the records do not show what happened to its return traffic',
  answered: 'accepted, and so was its return traffic',
};

interface FlowLogArgs {
  flowLog: FlowLogSummary;
  port: number;
}

function describeFlowSource({ address, connectionCount, lastSeenAt, outcome }: FlowSource): string {
  return `${address} (${formatQuantity(connectionCount, 'connection')}; the last, at ${formatTime(lastSeenAt)}, was ${OUTCOME_DESCRIPTIONS[outcome]})`;
}

function describeTimeMatch({ pastFailure, startTime }: FlowLogSummary): string {
  if (pastFailure?.loggedAt !== undefined) return `around the failure at ${formatTime(pastFailure.loggedAt)}`;
  return `since ${formatTime(startTime)}${pastFailure ? ' (the log has no timestamps)' : ''}`;
}

function listCoverageLimits({ trafficType, isTruncated, pastFailure }: FlowLogSummary): string[] {
  return [
    ...(pastFailure ? [] : ["Records arrive minutes late, so this run's own attempt is not among them."]),
    ...(trafficType === 'ALL' ? [] : [`The flow log records only ${trafficType} traffic.`]),
    ...(isTruncated ? ['The page limit was reached, so the latest records were not read.'] : []),
  ];
}

const findings = defineFindings({
  'flow-log-traffic': defineFinding<FlowLogArgs & { source: FlowSource }>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: ({ source, port }) => `The flow log has traffic from ${source.address} to port ${port}.`,
    formatMessage: ({ flowLog, source, port }) =>
      [
        `The flow log of ${flowLog.interfaceId} has traffic to port ${port} ${describeTimeMatch(flowLog)} from the source IP of this check, ${describeFlowSource(source)}.`,
        ...listCoverageLimits(flowLog),
      ].join(' '),
  }),
  'flow-log-retrying-source': defineFinding<FlowLogArgs & { sources: FlowSource[] }>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: ({ port }) => `The flow log has an unidentified client that kept retrying port ${port}.`,
    formatMessage: ({ flowLog, sources, port }) =>
      [
        `The flow log of ${flowLog.interfaceId} has repeated attempts on port ${port} ${describeTimeMatch(flowLog)} from ${formatShortList(sources.map(describeFlowSource))}.`,
        'A retrying SSH client has this pattern, but so do some scanners: confirm the public IP of the machine that connects before you allow any address.',
        ...listCoverageLimits(flowLog),
      ].join(' '),
  }),
  'flow-log-no-match': defineFinding<FlowLogArgs>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: () => 'No flow log record matches the client.',
    formatMessage: ({ flowLog, port }) =>
      [
        `The flow log of ${flowLog.interfaceId} has no traffic to port ${port} ${describeTimeMatch(flowLog)} from the source IP of this check or from a retrying client.`,
        'That does not prove that no packet arrived: records can be delayed, skipped or expired, and a brief attempt from another IP looks like a scanner.',
        ...listCoverageLimits(flowLog),
      ].join(' '),
  }),
  'telemetry-unavailable': defineFinding<{ label: string; reason: string }>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: ({ label }) => `sshwhy did not use ${label}.`,
    formatMessage: ({ label, reason }) => `sshwhy did not use ${label}, because ${reason}.`,
  }),
});

/** Lists the exhausted resources that the metrics of `target` show, as clauses, most significant first. */
export function listOverloadCauses({ guestMetrics }: Target): string[] {
  const metrics = getKnownValue(guestMetrics) ?? {};
  const { cpuPercent, creditMode, surplusCreditBalance = 0 } = metrics;
  const causes: string[] = [];
  const isUnlimited = creditMode ? creditMode === 'unlimited' : surplusCreditBalance > 0;
  if (hasExhaustedCredits(metrics) && !isUnlimited && (cpuPercent ?? Infinity) >= MIN_THROTTLED_CPU_PERCENT) {
    const condition = creditMode ? '' : ', unless it is in unlimited mode';
    causes.push(`the instance is throttled${condition}: CloudWatch shows no CPU credits left`);
  }
  if (cpuPercent !== undefined && cpuPercent >= SATURATED_CPU_PERCENT)
    causes.push(`the instance is overloaded: CloudWatch shows ${Math.round(cpuPercent)}% CPU utilization`);
  const { ebsIoBalancePercent = Infinity, ebsByteBalancePercent = Infinity } = metrics;
  if (Math.min(ebsIoBalancePercent, ebsByteBalancePercent) <= EXHAUSTED_EBS_BALANCE_PERCENT)
    causes.push('disk I/O is throttled: CloudWatch shows no EBS burst balance left');
  return causes;
}

/** Checks whether the latest logged connection from this source reached the guest OS and got no response. */
export function isDroppedByGuest({ flowLog }: Target): boolean {
  const { knownSource, pastFailure, endTime = 0 } = getKnownValue(flowLog) ?? {};
  // An older record may predate the current state of the guest or of the client's network.
  const maxAgeMs = 20 * 60_000;
  return !pastFailure && knownSource?.outcome === 'unanswered' && endTime - knownSource.lastSeenAt <= maxAgeMs;
}

function explainFlowLog(flowLog: FlowLogSummary, port: number): RawFinding[] {
  const { knownSource: source, retryingSources, pastFailure, interfaceId: resource } = flowLog;
  // Once this source is known to arrive, other addresses matter only for a run that may have been on another machine.
  const isSourceUncertain = !source || (pastFailure && source.outcome === 'answered');
  const sources = isSourceUncertain ? retryingSources : [];
  const rawFindings = [
    ...(source ? [findings.create('flow-log-traffic', { flowLog, port, source }, { resource })] : []),
    ...(sources.length > 0
      ? [findings.create('flow-log-retrying-source', { flowLog, port, sources }, { resource })]
      : []),
  ];
  return rawFindings.length > 0 ? rawFindings : [findings.create('flow-log-no-match', { flowLog, port }, { resource })];
}

/** Reports what the flow log shows, and the lookups that gave no result. Its findings never change the verdict. */
export const telemetryRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate({ target: { flowLog, guestMetrics, probe, port, hasFailedInLog } }): RuleResult {
    // The lookups start before the probe ends, so a slow connection that succeeded can have their results.
    const hasTimedOut = getAttemptFailure(findDecisiveAttempt(probe))?.kind === 'timeout';
    const createUnavailableNote = (label: string, fact: unknown): RawFinding[] =>
      isMissing(fact) ? [findings.create('telemetry-unavailable', { label, reason: formatMissingReason(fact) })] : [];
    const rawFindings = hasTimedOut ? createUnavailableNote('CloudWatch metrics', guestMetrics) : [];
    if (flowLog && (hasTimedOut || hasFailedInLog))
      rawFindings.push(
        ...(isMissing(flowLog) ? createUnavailableNote('flow logs', flowLog) : explainFlowLog(flowLog, port.value)),
      );
    return { findings: rawFindings, steps: [] };
  },
});
