import type { Evidence } from '../../model/evidence.ts';
import { collectLiveEvidence } from '../diagnose/collect.ts';
import type { SharedRun } from '../diagnose/shared-run.ts';
import { parseRegionNames, type ScanRequest } from './request.ts';

/** Limits how long a jump host that drops packets delays the listing. */
const JUMP_TIMEOUT_MS = 20_000;
/** The target that `-J` is resolved for. It is never looked up or connected to. */
const PLACEHOLDER_TARGET = 'target.invalid';

/** Diagnoses the jump hosts of `request.jump`. With `request.probe`, their connections stay open in `shared`. */
export function collectJumpEvidence(request: ScanRequest, shared: SharedRun): Promise<Evidence> {
  const { jump, source, probe, identities, env, profiles } = request;
  const region = parseRegionNames(request).find((name) => name !== 'all');
  const timeoutMs = Math.min(JUMP_TIMEOUT_MS, Math.ceil(shared.budget.remainingMs / 2));
  return collectLiveEvidence(
    { target: PLACEHOLDER_TARGET, jump, source, probe, identities, env, region, profile: profiles[0], timeoutMs },
    { shared, signal: shared.signal, shouldSkipTarget: true },
  );
}
