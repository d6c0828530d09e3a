import type { Assignment, AssignmentEditor } from '../model/assignment.ts';
import { type Finding, type Fix, LAYERS } from '../model/report.ts';
import type { RawFinding } from './finding.ts';
import { sanitizeFix } from './fix/sanitize.ts';

const SEVERITY_ORDER: RawFinding['severity'][] = ['error', 'undecided', 'warning', 'note'];

/** A finding in both its raw form and its report form. */
export interface FindingEntry {
  rawFinding: RawFinding;
  finding: Finding;
  /** The number of jump hosts before the finding's target. */
  depth?: number;
}

export function getSeverityRank({ severity, undecided }: Finding): number {
  return SEVERITY_ORDER.indexOf(undecided ? 'undecided' : severity);
}

/**
 * Orders findings by severity, then by position on the path. `depthDifference` is the jump host depth of `left` minus
 * that of `right`.
 */
export function compareByRootCause(left: Finding, right: Finding, depthDifference: number = 0): number {
  return (
    getSeverityRank(left) - getSeverityRank(right) ||
    depthDifference ||
    LAYERS.indexOf(left.layer) - LAYERS.indexOf(right.layer)
  );
}

export function toReportFinding(rawFinding: RawFinding, target: string, fix: Fix | undefined): Finding {
  const { code, severity, layer, resource, message, location } = rawFinding;
  return {
    code,
    severity: severity === 'undecided' ? 'warning' : severity,
    layer,
    target,
    ...(resource && { resource }),
    message,
    ...(severity === 'undecided' && { undecided: true }),
    ...(rawFinding.byDesign && { byDesign: true }),
    ...(location && { location }),
    ...(fix && { fix: sanitizeFix(fix) }),
    ...(rawFinding.connectCommand && { connectCommand: rawFinding.connectCommand }),
    ...(rawFinding.inspectCommand && { inspectCommand: rawFinding.inspectCommand }),
  };
}

/** Returns the fix of a finding, by default unverified, if it is a manual fix and so cannot be simulated. */
export function toManualFix({ fix }: RawFinding): Fix | undefined {
  if (!fix || 'changes' in fix) return undefined;
  const { assignment: _assignment, ...manualFix } = fix;
  return { verified: false, ...manualFix };
}

function getAssignment({ fix }: RawFinding): Assignment | undefined {
  if (!fix || !('changes' in fix)) return fix?.assignment;
  const [change, ...otherChanges] = fix.changes;
  if (change?.kind !== 'assign-public-address' || otherChanges.length > 0) return undefined;
  return { resource: change.instanceId, name: 'associate_public_ip_address', value: { kind: 'constant', value: true } };
}

/** Returns the finding of `entry`, with the edit that `createEdit` returns for the assignment of its fix. */
export function addAssignmentEdit({ rawFinding, finding }: FindingEntry, createEdit?: AssignmentEditor): Finding {
  const assignment = finding.fix?.edits ? undefined : getAssignment(rawFinding);
  const edit = assignment && createEdit?.(assignment);
  return edit && finding.fix ? { ...finding, fix: { ...finding.fix, edits: [edit] } } : finding;
}
