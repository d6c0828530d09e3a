import type { MaskedReport } from '../../model/masked-report.ts';
import { InputError } from '../../util/input-error.ts';
import type { Prompter } from '../../util/prompt.ts';
import { withRunCaches } from '../../util/run-cache.ts';
import type { DiagnosisHooks, ResolvedDiagnosis } from '../diagnose/index.ts';
import { checkLive } from '../diagnose/live-check.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import type { EvidenceFiles } from '../pipeline/evidence-files.ts';
import { type DiagnosisPlan, getHostEvidence, planDiagnosis } from './plan.ts';
import type { ReleaseOutcome } from './release.ts';
import type { RevertResult } from './revert.ts';
import { findSharedAdditions, type SharedAddition } from './shared-additions.ts';
import { type ApplyOptions, applyAdditions, type FixHandle } from './transaction.ts';
import { diagnoseAfterChange } from './verify.ts';
import type { WriterOptions } from './writer-pool.ts';

export interface FixPlan extends DiagnosisPlan {
  request: LiveRequest;
  files: EvidenceFiles;
  /** The credentials of the diagnosis, which a Terraform address takes from its provider. */
  access: Pick<WriterOptions, 'env' | 'roles'>;
  /** Why other runs' leases could not be read. The plan can be shown, but not applied. */
  leaseError?: InputError;
}

export interface FixOptions extends Pick<ApplyOptions, 'signal' | 'onWarning'> {
  /** Sets the expiry of a temporary fix. The caller reverts it. */
  durationMs?: number;
  /** Without `durationMs`: makes the fix temporary, and renews its expiry until it is reverted. */
  isRenewed?: boolean;
  ask?: Prompter;
}

export interface AppliedFix extends Pick<FixHandle, 'id' | 'expiresAt' | 'startRenewal'> {
  /** Resolves with a message for each change. Rejects if any of them could not be reverted. */
  revert(): Promise<string[]>;
}

const OUTCOME_LABELS: Record<ReleaseOutcome, string> = {
  removed: 'Reverted',
  absent: 'Already removed',
  shared: 'Kept for another run',
  changed: 'Kept, because someone changed it',
};

function getAwsAccess({ resolvedRequest: { env, declared } }: ResolvedDiagnosis): FixPlan['access'] {
  return { env, roles: declared?.roles };
}

/** Diagnoses `request` and plans its fix. It changes nothing. */
export async function planFix(
  request: LiveRequest,
  hooks: DiagnosisHooks = {},
  files: EvidenceFiles = {},
): Promise<FixPlan> {
  const diagnosis = await checkLive(request, hooks, files);
  const access = getAwsAccess(diagnosis);
  let leaseError: InputError | undefined;
  const sharedAdditions = await findSharedAdditions(getHostEvidence(diagnosis.evidence), {
    ...access,
    ask: hooks.ask,
  }).catch((error: unknown): SharedAddition[] => {
    if (!(error instanceof InputError)) throw error;
    leaseError = error;
    return [];
  });
  const plan = await planDiagnosis(diagnosis, request, { signal: hooks.signal, sharedAdditions });
  return { ...plan, request, files, access, leaseError };
}

/** Plans the fix of the saved evidence at `path`. Opens no socket. */
export async function planSnapshotFix(path: string, request: LiveRequest, files: EvidenceFiles): Promise<MaskedReport> {
  const snapshot = await (await import('../snapshot.ts')).openSnapshot(path);
  return (await planDiagnosis(await snapshot.diagnose(request, files), request)).report;
}

function describeRevertResults(results: RevertResult[]): string[] {
  return results.map(({ outcome, summary, error }) => {
    if (outcome === 'failed') throw new InputError('revert-failed', `Cannot revert "${summary}" ${error}`);
    return `${OUTCOME_LABELS[outcome]}: ${summary}`;
  });
}

/** Reverts `handle`. A second attempt loads the credentials again, since the cached ones may have been replaced. */
async function revertHandle(handle: FixHandle): Promise<string[]> {
  const attemptRevert = async (): Promise<string[]> => describeRevertResults(await handle.revert());
  return attemptRevert().catch(() => withRunCaches(attemptRevert));
}

/** Applies all of `plan` or none of it. Resolves with `undefined` if it has no changes. */
export async function applyFix(plan: FixPlan, options: FixOptions = {}): Promise<AppliedFix | undefined> {
  const { additions, access, evidence, report, leaseError } = plan;
  const { durationMs, isRenewed, ...hooks } = options;
  if (leaseError) throw leaseError;
  if (additions.length === 0) return undefined;
  const handle = await applyAdditions({
    ...access,
    ...hooks,
    additions,
    // From the report, in which a sensitive host name is masked.
    target: report.targets.at(-1)?.id ?? '',
    user: evidence.targets[0]?.localUser ?? '',
    lifetime: durationMs === undefined ? (isRenewed ? 'renewed' : 'permanent') : { durationMs },
  });
  return {
    id: handle.id,
    expiresAt: handle.expiresAt,
    startRenewal: handle.startRenewal,
    revert: () => revertHandle(handle),
  };
}

/** Returns the report after `fix`, with its plan and ID. Without a fix, the first diagnosis still applies. */
export async function verifyFix(
  { request, report, files }: FixPlan,
  fix: AppliedFix | undefined,
  hooks: DiagnosisHooks = {},
): Promise<MaskedReport> {
  if (!fix) return report;
  const diagnosis = await diagnoseAfterChange(request, hooks, files);
  return diagnosis.extendReport({ plan: { ...report.plan, status: 'applied' }, fixId: fix.id });
}
