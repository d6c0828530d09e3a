import type { IgnoreComment } from '../../model/ignore.ts';
import { suggestFindingCode } from '../../model/misspelled-code.ts';
import type { Finding } from '../../model/report.ts';
import { InputError } from '../../util/input-error.ts';
import { defineFinding, defineFindings } from '../finding.ts';
import { toReportFinding } from '../finding-entry.ts';

export const ignoreFindings = defineFindings({
  'ignore-code-unknown': defineFinding<{ code: string; suggestion: string }>({
    layer: 'terraform',
    severity: 'warning',
    formatSummary: () => 'A sshwhy:ignore comment has no valid finding code.',
    formatMessage: ({ code, suggestion }) =>
      `${code ? `There is no finding "${code}", so naming it in sshwhy:ignore` : 'Without a code, sshwhy:ignore'} has no effect. ${suggestion}`,
  }),
});

/** Throws an `InputError` if one of `codes` is not in `knownCodes`. */
export function validateFindingCodes(knownCodes: string[], codes: readonly string[]): void {
  const unknownCode = codes.find((code) => !knownCodes.includes(code));
  if (unknownCode === undefined) return;
  throw new InputError(
    'no-such-code',
    `There is no finding "${unknownCode}" to ignore. ${suggestFindingCode(knownCodes, unknownCode)}`,
  );
}

/** Returns a warning for each code in `comments` that is not in `knownCodes`, and for each comment without a code. */
export function checkIgnoreComments(knownCodes: string[], comments: readonly IgnoreComment[]): Finding[] {
  return comments.flatMap(({ codes, location, block = 'terraform' }) =>
    (codes.length > 0 ? codes : [''])
      .filter((code) => !knownCodes.includes(code))
      .map((code) =>
        ignoreFindings.create(
          'ignore-code-unknown',
          { code, suggestion: suggestFindingCode(knownCodes, code) },
          { resource: block, location },
        ),
      )
      .map((rawFinding) => toReportFinding(rawFinding, block, undefined)),
  );
}
