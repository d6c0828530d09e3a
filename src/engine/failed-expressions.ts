import type { Evidence } from '../model/evidence.ts';
import { formatSourceLocation } from '../model/value-origin.ts';
import type { FindingEntry } from './finding-entry.ts';

/**
 * Omits from `entries` the skipped-check notes of each argument whose expression fails, because they repeat that
 * failure. An undecided finding remains, so that ignoring the failure cannot make the verdict `ok`.
 */
export function omitFailedExpressionNotes(entries: FindingEntry[], { iac }: Evidence): FindingEntry[] {
  const failures = (iac?.expressionFailures ?? []).filter(({ missingFile }) => !missingFile);
  const failureLocations = new Set(failures.map(({ location }) => formatSourceLocation(location)));
  return entries.filter(
    ({ rawFinding: { severity, isSkippedCheck, location } }) =>
      !(severity === 'note' && isSkippedCheck && location && failureLocations.has(formatSourceLocation(location))),
  );
}
