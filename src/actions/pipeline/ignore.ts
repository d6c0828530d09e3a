// Loaded only for `--ignore`, because the list of finding codes requires every rule.
import { validateFindingCodes } from '../../engine/ignore/codes.ts';
import { applyIgnores } from '../../engine/ignore/index.ts';
import type { Report } from '../../model/report.ts';
import { FINDING_CODES } from '../../rules/index.ts';

/** Throws an `InputError` if one of `codes` is not a finding code. */
export function checkIgnoreCodes(codes: string[]): void {
  validateFindingCodes(FINDING_CODES, codes);
}

/** Turns the findings of `report` that have one of `codes` into notes, and recomputes the verdicts. */
export function applyIgnoreCodes(report: Report, codes: string[]): Report {
  return applyIgnores(FINDING_CODES, report, { codes });
}
