import { defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { defineRule, type TargetContext } from '../../../engine/rule.ts';
import { describeEvent, filterPathEvents } from '../../../engine/since/events.ts';
import { formatMissingReason } from '../../../model/fact.ts';
import { type ChangeHistory, HISTORY_RETENTION_MS } from '../../../model/history.ts';
import { listDistinct } from '../../../util/collections.ts';
import { formatList, formatTime } from '../../../util/text.ts';
import { predictLive } from '../tunnels/index.ts';
import { findBlockerCauses, listBlockers } from './causes.ts';
import { addressChangeFindings, findAddressChange } from './changed-address.ts';

const DELIVERY_NOTICE = 'A change can take several minutes to appear in CloudTrail.';

const findings = defineFindings({
  'blocked-by-change': defineFinding<{ change: string; codes: string[]; isOnlyCause: boolean; eventId: string }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ change }) => `${change}.`,
    formatMessage: ({ change, codes, isOnlyCause, eventId }) =>
      `${change}. Reverting that ${isOnlyCause ? 'opens the path' : `resolves ${formatList(codes)}`} in a simulation. CloudTrail event: ${eventId}.`,
  }),
  'change-not-found': defineFinding<{ reason: string }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: () => 'The change that blocked the path was not found.',
    formatMessage: ({ reason }) => `The change that blocked the path was not found: ${reason}`,
  }),
  'change-recorded': defineFinding<{ change: string }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ change }) => `${change}.`,
    formatMessage: ({ change }) => `${change}.`,
  }),
  'no-change-recorded': defineFinding<{ since: string }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ since }) => `CloudTrail has no change on the path since ${since}.`,
    formatMessage: ({ since }) => `CloudTrail has no change on the path since ${since}. ${DELIVERY_NOTICE}`,
  }),
  'history-incomplete': defineFinding<{ since: string; reason: string }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: () => 'The list of changes is incomplete.',
    formatMessage: ({ since, reason }) => `The list of changes since ${since} is incomplete: ${reason}.`,
  }),
});

function describeCoverage({ completeSince, missingReason }: ChangeHistory): string {
  const reason = missingReason && formatMissingReason(missingReason);
  if (completeSince === undefined) return reason ?? 'CloudTrail did not respond in time';
  return `CloudTrail was read only back to ${formatTime(completeSince)}${reason ? `, because ${reason}` : ''}`;
}

function explainBlockers(context: TargetContext, history: ChangeHistory): RawFinding[] {
  // A response from the host disproves a predicted blocker, whereas a refusal only downgrades it to a warning.
  if (context.prediction.outcome !== 'blocks' || listBlockers(predictLive(context)).length === 0) return [];
  const causes = findBlockerCauses(context, history);
  if (causes.length === 0) {
    const reason =
      history.completeSince === 0
        ? `no recorded change of the last 90 days is known to cause it. ${DELIVERY_NOTICE}`
        : `${describeCoverage(history)}.${history.missingReason ? '' : ' --since 7d searches for longer.'}`;
    return [findings.create('change-not-found', { reason })];
  }
  return causes.map(({ event, write, blockers, isOnlyCause }) => {
    const change = describeEvent({ ...event, writes: [write] }, context.now);
    const codes = listDistinct(blockers.map(({ code }) => code));
    const args = { change, codes, isOnlyCause, eventId: event.id };
    return findings.create('blocked-by-change', args, { resource: write.resourceId });
  });
}

function listChanges({ network, target, now }: TargetContext, history: ChangeHistory): RawFinding[] {
  const { listSince, completeSince = Infinity } = history;
  if (listSince === undefined) return [];
  const since = formatTime(listSince);
  const events = history.events.filter(({ time }) => time >= listSince).reverse();
  const notes = filterPathEvents(network, target, events).map((event) =>
    findings.create(
      'change-recorded',
      { change: describeEvent(event, now) },
      { resource: event.writes[0]?.resourceId },
    ),
  );
  const retainedSince = now - HISTORY_RETENTION_MS;
  const isComplete = completeSince <= Math.max(listSince, retainedSince);
  if (isComplete && notes.length === 0)
    notes.push(findings.create('no-change-recorded', { since: formatTime(Math.max(listSince, retainedSince)) }));
  const reasons = [
    ...(isComplete ? [] : [describeCoverage(history)]),
    // The margin is the time between the start of the lookup and `now`, so that `--since 90d` is complete.
    ...(listSince < retainedSince - 3_600_000 ? ['CloudTrail keeps events for only 90 days'] : []),
  ];
  if (reasons.length > 0) notes.push(findings.create('history-incomplete', { since, reason: reasons.join('; ') }));
  return notes;
}

/** Says what changed. Its findings are notes, so the history never affects the verdict. */
export const historyRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings, addressChangeFindings],
  evaluate: (context) => {
    const { history } = context.target;
    const historyNotes = history ? [...explainBlockers(context, history), ...listChanges(context, history)] : [];
    return { findings: [...findAddressChange(context), ...historyNotes], steps: [] };
  },
});
