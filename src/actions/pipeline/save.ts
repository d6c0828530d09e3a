import type { Evidence } from '../../model/evidence.ts';
import { listEnvironmentSecrets, maskEvidence } from '../../model/secrets/evidence.ts';
import { diagnose } from '../../rules/index.ts';
import { createSaveError, encodeEvidence, writeAtomically } from '../../sources/snapshot/index.ts';
import { hasSameFindings } from './evaluate.ts';
import { maskValues, type Secrets } from './mask.ts';

/** Checks whether `masked` has the same findings as `evidence`. A masked address can make it impossible to evaluate. */
function hasUnchangedFindings(masked: Evidence, evidence: Evidence): boolean {
  try {
    return hasSameFindings(diagnose(masked), diagnose(evidence));
  } catch {
    return false;
  }
}

/** Writes `evidence` to `file` with `secrets` and those of `process.env` masked, and returns it as written. */
export async function saveEvidence(file: string, evidence: Evidence, secrets: Secrets = {}): Promise<Evidence> {
  const { typed = [], sensitive = [] } = secrets;
  const masked = maskValues(maskEvidence(evidence, [...typed, ...listEnvironmentSecrets(process.env)]), { sensitive });
  const text = encodeEvidence(masked);
  if (masked !== evidence && !hasUnchangedFindings(masked, evidence)) {
    const hint = sensitive.length > 0 ? '; pass the instance ID to save only the data from AWS' : '';
    throw createSaveError(file, `the findings depend on a secret value${hint}`);
  }
  await writeAtomically(file, text);
  return masked;
}
