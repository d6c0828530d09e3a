import type { Evidence } from '../model/evidence.ts';
import type { Assumption } from '../model/report.ts';
import { formatQuantity } from '../util/text.ts';
import { defineAssumption, defineFindings, type RawFinding } from './finding.ts';
import type { FindingEntry } from './finding-entry.ts';

export const evidenceAssumptions = defineFindings({
  'capture-assumed-complete': defineAssumption<undefined>({
    layer: 'aws',
    formatMessage: () => 'The captured files are assumed to be complete: unfiltered, and taken at the same time.',
  }),
});

/** Lists the assumptions that apply to all of `evidence`, not to one target. */
export function listEvidenceAssumptions({ isCaptureDirectory }: Evidence): Assumption[] {
  if (!isCaptureDirectory) return [];
  const { code, message } = evidenceAssumptions.create('capture-assumed-complete', undefined);
  return [{ code, message }];
}

/** Checks whether `rawFinding` belongs in `Report.assumptions`. */
export function isAssumed({ severity, isAssumption, isSkippedCheck }: RawFinding): boolean {
  return severity === 'note' && (isAssumption === true || isSkippedCheck === true);
}

/** Merges the `assumptions` that have the same code and message into the first one, which lists all their targets. */
export function deduplicateAssumptions(assumptions: Assumption[]): Assumption[] {
  const groups = Map.groupBy(assumptions, ({ code, message }) => `${code}\n${message}`);
  return [...groups.values()].flatMap((group) => {
    const targetIds = new Set(group.flatMap(({ target, otherTargets = [] }) => [target ?? [], otherTargets].flat()));
    const [target, ...otherTargets] = targetIds;
    return group.slice(0, 1).map(({ code, message, location }) => ({
      code,
      message,
      ...(target !== undefined && { target }),
      ...(otherTargets.length > 0 && { otherTargets }),
      ...(location && { location }),
    }));
  });
}

/**
 * Separates the assumptions in `entries` from the findings, and adds them to `initialAssumptions`. A skipped check is
 * both an assumption and a note.
 */
export function extractAssumptions<Entry extends FindingEntry>(
  entries: Entry[],
  initialAssumptions: Assumption[] = [],
): { entries: Entry[]; assumptions: Assumption[] } {
  const assumptions = entries
    .filter(({ rawFinding }) => isAssumed(rawFinding))
    .map(({ finding, rawFinding }) => ({ ...finding, message: rawFinding.message }));
  return {
    entries: entries.filter(({ rawFinding }) => !(rawFinding.isAssumption && rawFinding.severity === 'note')),
    assumptions: deduplicateAssumptions([...initialAssumptions, ...assumptions]),
  };
}

/** Appends the number of `assumptions`, if there are any, to `summary`. */
export function appendAssumptionCount(summary: string, assumptions: Assumption[]): string {
  if (assumptions.length === 0) return summary;
  return `${summary} ${formatQuantity(assumptions.length, 'assumption is', 'assumptions are')} unverified.`;
}
