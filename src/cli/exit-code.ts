import type { Report } from '../model/report.ts';
import type { FailLevel } from './flags.ts';

export const EXIT_CODE = { ok: 0, fail: 1, unusable: 2, unknown: 3, interrupted: 130 } as const;

export function getExitCode({ verdict, findings }: Report, failOn: FailLevel): number {
  if (verdict === 'unknown' && failOn === 'error') {
    // An unusable configuration has the same exit code among others as it has alone.
    const isUnusable = findings.some(({ code, undecided }) => undecided && code === 'configuration-not-checked');
    return isUnusable ? EXIT_CODE.unusable : EXIT_CODE.ok;
  }
  if (verdict === 'ok' && failOn === 'warning' && findings.some(({ severity }) => severity === 'warning')) {
    return EXIT_CODE.fail;
  }
  return EXIT_CODE[verdict];
}
