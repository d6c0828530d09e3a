import { classifySymptom } from '../../engine/observation.ts';
import { getAdditionResourceId, PRINT_REASONS, type PrintedFix } from '../../model/addition.ts';
import type { Evidence } from '../../model/evidence.ts';
import type { ManualFix, PlannedChange, PlanReport, ResourceOwner } from '../../model/fix-plan.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { Symptom } from '../../model/report.ts';
import { selectAdditions } from '../../rules/index.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import type { ExtendableDiagnosis } from '../pipeline/index.ts';
import { findOwners } from './owners.ts';
import type { SharedAddition } from './shared-additions.ts';

/** The symptoms that prove that packets pass in both directions. */
const REACHED_SYMPTOMS: (Symptom | null)[] = ['connected', 'handshake', 'host-key', 'auth', 'shell'];

export interface DiagnosisPlan {
  /** The diagnosis before any change, with `plan`. */
  report: MaskedReport & { plan: PlanReport };
  /** Not masked. Empty unless `report.plan.status` is `planned`. */
  additions: SharedAddition[];
  /** The evidence of the one host. */
  evidence: Evidence;
}

/** Returns the evidence of the only host in `evidence`. An inventory pattern can match several. */
export function getHostEvidence(evidence: Evidence): Evidence {
  const { group } = evidence;
  if (!group) return evidence;
  const [member, ...otherMembers] = group.members;
  if (member?.evidence && otherMembers.length === 0) return member.evidence;
  const message = `fix changes the path to one host, but ${group.name} matches ${group.members.length}: specify one.`;
  throw new InputError('ambiguous-target', escapeUnprintable(message));
}

function isServerReached({ targets }: Evidence): boolean {
  return targets.length > 0 && targets.every(({ probe }) => REACHED_SYMPTOMS.includes(classifySymptom(probe)));
}

function toPlannedChange(
  { change, scope, summary, impact }: SharedAddition,
  owner: ResourceOwner | undefined,
  isShared: boolean,
): PlannedChange {
  return {
    kind: change.kind,
    resource: getAdditionResourceId(change),
    summary,
    ...(scope.account && { account: scope.account.value }),
    region: scope.region.value,
    ...(scope.profile && { profile: scope.profile.value }),
    ...(impact && { impact }),
    ...(owner && { owner }),
    ...(isShared && { shared: true }),
  };
}

function toManualFix({ finding: { code, target, message, fix }, reason }: PrintedFix): ManualFix {
  return {
    code,
    target,
    message,
    reason: PRINT_REASONS[reason],
    ...(fix && { summary: fix.summary }),
    commands: fix?.commands ?? [],
  };
}

/** Plans the fix of `diagnosis`. `sharedAdditions` are other runs' temporary changes, and absent for saved evidence. */
export async function planDiagnosis(
  diagnosis: ExtendableDiagnosis,
  request: Pick<LiveRequest, 'env' | 'dir' | 'variables' | 'timeoutMs'>,
  { signal, sharedAdditions }: { signal?: AbortSignal; sharedAdditions?: SharedAddition[] } = {},
): Promise<DiagnosisPlan> {
  const evidence = getHostEvidence(diagnosis.evidence);
  const selection = selectAdditions(evidence);
  const isReached = isServerReached(evidence);
  // A known blocker must be removed whatever a missing fact turns out to be, and the second diagnosis tests the result.
  const isUnblocked = !selection.isPathBlocked && selection.additions.length + (sharedAdditions?.length ?? 0) > 0;
  const canOpenPath = isReached || selection.isPathOpen || isUnblocked;
  const additions = canOpenPath ? [...(sharedAdditions ?? []), ...(isReached ? [] : selection.additions)] : [];
  const isTerraformTarget = sharedAdditions !== undefined && evidence.iac !== undefined;
  const changes = additions.map(({ change }) => change);
  const owners = await findOwners(changes, evidence.network, { ...request, isTerraformTarget }, signal);
  const unchangedStatus = canOpenPath ? 'not-needed' : 'not-possible';
  const plan: PlanReport = {
    status: additions.length > 0 ? 'planned' : unchangedStatus,
    changes: additions.map((addition, index) =>
      toPlannedChange(addition, owners[index], sharedAdditions?.includes(addition) === true),
    ),
    manualFixes: selection.printed.map(toManualFix),
  };
  const report = await diagnosis.extendReport({ plan });
  return { report: report as DiagnosisPlan['report'], additions, evidence };
}
