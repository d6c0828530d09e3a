import { addPathChanges } from '../../engine/since/index.ts';
import type { Evidence } from '../../model/evidence.ts';
import type { Finding, Report } from '../../model/report.ts';
import { diagnose, RULES } from '../../rules/index.ts';
import type { Snapshot } from '../../sources/snapshot/index.ts';
import { buildBaselineEvidence, wrapSnapshotErrors } from '../../sources/snapshot/index.ts';
import { formatTime } from '../../util/text.ts';

/** Adds to `report` what changed on the path between `baseline` and `evidence`. */
export function compareWithBaseline(report: Report, evidence: Evidence, baseline: Snapshot): Report {
  const since = formatTime(baseline.evidence.collectedAt);
  const compareEvidence = (baseReport: Report, current: Evidence): Report =>
    wrapSnapshotErrors(baseline.path, () =>
      addPathChanges(RULES, baseReport, current, buildBaselineEvidence(baseline, current), since),
    );
  if (!evidence.group) return compareEvidence(report, evidence);
  // A change that several members share is stated once.
  const notes = new Map<string, Finding>();
  for (const { label, evidence: member } of evidence.group.members) {
    if (!member) continue;
    const memberReport = diagnose(member);
    for (const note of compareEvidence(memberReport, member).findings.slice(memberReport.findings.length)) {
      const sharedNote = notes.getOrInsert(`${note.code} ${note.message}`, { ...note, target: label });
      if (sharedNote.target !== label) sharedNote.otherTargets = [...new Set(sharedNote.otherTargets).add(label)];
    }
  }
  return { ...report, findings: [...report.findings, ...notes.values()] };
}
