import { setTimeout as sleep } from 'node:timers/promises';
import { classifySymptom } from '../../engine/observation.ts';
import type { Evidence } from '../../model/evidence.ts';
import { selectAdditions } from '../../rules/index.ts';
import type { DiagnosisHooks, ResolvedDiagnosis } from '../diagnose/index.ts';
import { checkLive } from '../diagnose/live-check.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import type { EvidenceFiles } from '../pipeline/evidence-files.ts';
import { getHostEvidence } from './plan.ts';

/** AWS states no limit for the delay before a change is visible and effective. It is normally a few seconds. */
const PROPAGATION_TIMEOUT_MS = 15_000;
const INITIAL_RETRY_DELAY_MS = 500;

/** A rejected login is never retried, because that could cause a lockout. */
function isStillBlocked(evidence: Evidence): boolean {
  const symptoms = evidence.targets.map(({ probe }) => classifySymptom(probe));
  if (symptoms.includes('timeout') || symptoms.includes('unreachable')) return true;
  return symptoms.every((symptom) => symptom === null) && selectAdditions(evidence).additions.length > 0;
}

/** Diagnoses `request` after a change, and repeats that while the change may not have taken effect. */
export async function diagnoseAfterChange(
  request: LiveRequest,
  hooks: DiagnosisHooks,
  files: EvidenceFiles,
): Promise<ResolvedDiagnosis> {
  const retryDeadline = Date.now() + PROPAGATION_TIMEOUT_MS;
  for (let delayMs = INITIAL_RETRY_DELAY_MS; ; delayMs *= 2) {
    const diagnosis = await checkLive({ ...request, startedAt: undefined }, { ...hooks, isRepeat: true }, files);
    if (Date.now() + delayMs > retryDeadline || !isStillBlocked(getHostEvidence(diagnosis.evidence))) return diagnosis;
    await sleep(delayMs, undefined, { signal: hooks.signal });
  }
}
