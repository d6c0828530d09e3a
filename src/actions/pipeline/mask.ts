// The stages that need no evidence: mask, ignore and truncate. This module loads no rule.
import type { MaskedReport } from '../../model/masked-report.ts';
import type { Report } from '../../model/report.ts';
import { removeMaskedEdits } from '../../model/secrets/edits.ts';
import { mapStrings } from '../../model/secrets/map-strings.ts';
import { maskSecrets } from '../../model/secrets/report.ts';
import type { Environment } from '../../util/environment.ts';
import { InputError } from '../../util/input-error.ts';
import { truncateMiddle } from '../../util/text.ts';

/** The secrets that a run knows by value. Text that only has the shape of a secret is masked without them. */
export interface Secrets {
  /** The run's environment, whose passwords and tokens a host or a proxy may echo. */
  env?: Environment;
  /** Passwords and passphrases that were entered at a prompt. */
  typed?: string[];
  /** A configuration's sensitive values, which can appear in any field. */
  sensitive?: string[];
}

export interface IgnoreOptions {
  /** Codes of findings to report as notes. */
  ignore?: string[];
}

/** Masking a shorter password, such as "ubuntu", would reveal it through the words that the mask replaces. */
const MIN_MASKED_PASSWORD_LENGTH = 8;
/** A fix's code is never truncated, because it must run as printed. */
const CODE_KEYS: ReadonlySet<string> = new Set(['commands', 'terraform', 'edits']);

export function isMaskablePassword(password: string): boolean {
  return password.length >= MIN_MASKED_PASSWORD_LENGTH;
}

/** Masks `secrets.sensitive` and `SSHWHY_PASSWORD` in every string of `data`. Returns `data` itself if it has none. */
export function maskValues<T>(data: T, { env, sensitive = [] }: Secrets): T {
  return maskSecrets(data, [...sensitive, ...[env?.SSHWHY_PASSWORD ?? ''].filter(isMaskablePassword)]);
}

/** Awaits `promise`, and masks `secrets` in an `InputError`, which can quote a sensitive host or user name. */
export async function maskErrors<T>(promise: Promise<T>, secrets: Secrets): Promise<T> {
  try {
    return await promise;
  } catch (error) {
    throw error instanceof InputError ? new InputError(error.code, maskValues(error.message, secrets)) : error;
  }
}

/** Masks `secrets` in `report` before `applyIgnores` and truncation, because both can cut a secret in two. */
export function maskReport(
  report: Report,
  secrets: Secrets,
  applyIgnores: (report: Report) => Report = (masked) => masked,
): MaskedReport {
  return mapStrings(
    applyIgnores(removeMaskedEdits(maskValues(report, secrets), report)),
    truncateMiddle,
    CODE_KEYS,
  ) as MaskedReport;
}

/**
 * Runs the pipeline's last stages on `report`. A command that has no `Evidence` with remote output enters here;
 * the others call `runPipeline`.
 */
export async function finishReport(report: Report, secrets: Secrets, { ignore }: IgnoreOptions): Promise<MaskedReport> {
  if (!ignore) return maskReport(report, secrets);
  const { applyIgnoreCodes } = await import('./ignore.ts');
  return maskReport(report, secrets, (masked) => applyIgnoreCodes(masked, ignore));
}
