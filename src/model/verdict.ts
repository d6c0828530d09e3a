import type { Finding, Verdict } from './report.ts';

export function computeVerdict(findings: Finding[]): Verdict {
  if (findings.some(({ severity }) => severity === 'error')) return 'fail';
  return findings.some(({ undecided }) => undecided) ? 'unknown' : 'ok';
}

export function pickWorseVerdict(left: Verdict, right: Verdict): Verdict {
  return left === 'fail' || right === 'ok' ? left : right;
}

/** Checks whether a finding is ignored and would otherwise determine the verdict. */
export function isIgnoredBlocker({ ignored }: Finding): boolean {
  return ignored?.was === 'error' || ignored?.was === 'undecided';
}

/** An instance's status in a scan: its verdict, or `ignored` if it passes only because a blocker is ignored. */
export type FleetStatus = Verdict | 'ignored';

export function getFleetStatus(verdict: Verdict, findings: Finding[] = []): FleetStatus {
  return verdict === 'ok' && findings.some(isIgnoredBlocker) ? 'ignored' : verdict;
}

/** Formats `statuses` as in "1 fail, 0 unknown, 2 ok". `ignored` is listed only when it occurs. */
export function formatVerdictCounts(statuses: FleetStatus[]): string {
  const listedStatuses = ['fail', 'unknown', 'ok', ...(statuses.includes('ignored') ? ['ignored'] : [])];
  return listedStatuses.map((name) => `${statuses.filter((status) => status === name).length} ${name}`).join(', ');
}

export function listTargetIds({ target, otherTargets = [] }: Finding): string[] {
  return [target, ...otherTargets];
}

/** Groups `findings` by target ID. A finding with several targets is listed under each. */
export function groupFindingsByTarget(findings: Finding[]): Map<string, Finding[]> {
  const byTarget = new Map<string, Finding[]>();
  for (const finding of findings) {
    for (const id of listTargetIds(finding)) {
      byTarget.getOrInsert(id, []).push(finding);
    }
  }
  return byTarget;
}
