import parseDuration from 'parse-duration';
import type { Evidence, Target } from '../../model/evidence.ts';
import { getPeriodStart, type HistoryPeriod } from '../../model/history.ts';
import { InputError } from '../../util/input-error.ts';

const DURATION = /^(\d{1,6}(\.\d{1,6})? ?(s|m|h|d|w|min|(second|minute|hour|day|week)s?) ?){1,5}$/i;
const DATE_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(Z|[+-]\d\d:\d\d| UTC)?)?$/;

/** Parses a duration, or a date with an optional time that defaults to UTC. Returns `undefined` for other `text`. */
export function parseHistoryPeriod(text: string, now: number): HistoryPeriod | undefined {
  const value = text.trim();
  if (DURATION.test(value)) {
    const durationMs = parseDuration(value);
    if (!durationMs) throw new InputError('bad-usage', `--since must be longer than zero; received ${value}.`);
    return { durationMs };
  }
  const [, date, time = '00:00', zone = 'Z'] = DATE_TIME.exec(value) ?? [];
  if (!date) return undefined;
  const startsAt = Date.parse(`${date}T${time}${zone.replace(' UTC', 'Z')}`);
  // Date.parse accepts February 30 as a day in March.
  if (Number.isNaN(startsAt) || !new Date(date).toISOString().startsWith(date))
    throw new InputError('bad-usage', `--since must be a valid date; received ${value}.`);
  if (startsAt > now) throw new InputError('bad-usage', `--since must be in the past (UTC); received ${value}.`);
  return { startsAt: Math.max(0, startsAt) };
}

/** Applies `mapTarget` to each target of `evidence` and of its group's members. */
export function mapEvidenceTargets(
  evidence: Evidence,
  mapTarget: (target: Target, owner: Evidence) => Target,
): Evidence {
  const { targets, group } = evidence;
  const members = group?.members.map((member) =>
    member.evidence ? { ...member, evidence: mapEvidenceTargets(member.evidence, mapTarget) } : member,
  );
  return {
    ...evidence,
    targets: targets.map((target) => mapTarget(target, evidence)),
    ...(group && members && { group: { ...group, members } }),
  };
}

/** Makes saved `evidence` list the changes of `period`, which ends when it was collected. */
export function applyHistoryPeriod(evidence: Evidence, period: HistoryPeriod): Evidence {
  const listSince = getPeriodStart(period, evidence.collectedAt);
  const emptyHistory = { events: [], missingReason: { missing: 'the evidence has no CloudTrail events' } };
  return mapEvidenceTargets(evidence, (target) => ({
    ...target,
    history: { ...(target.history ?? emptyHistory), listSince },
  }));
}
