import type { Evidence } from '../../model/evidence.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import { InputError } from '../../util/input-error.ts';
import type { EvidenceFiles } from '../pipeline/evidence-files.ts';
import type { ExtendableDiagnosis } from '../pipeline/index.ts';
import { maskErrors, type Secrets } from '../pipeline/mask.ts';
import { collectLiveEvidence } from './collect.ts';
import { HistoryCollector } from './history.ts';
import { buildInstanceGroup, InstanceGroupError } from './instance-group.ts';
import { importPipeline } from './preload.ts';
import { prepareLiveRun } from './prepare.ts';
import type { LiveHooks, LiveRequest, TargetGroup } from './request.ts';
import { SharedRun } from './shared-run.ts';

export interface DiagnosisHooks extends Omit<LiveHooks, 'onProgress'> {
  /** Called with the partial report. Its verdict is not valid until the run ends. */
  onReport?: (report: MaskedReport) => void;
  /** The run repeats an earlier one, so it does not read CloudTrail. */
  isRepeat?: boolean;
}

interface TargetEvidence {
  evidence: Evidence;
  /** The request of the member that `LiveRequest.member` selected. */
  memberRequest?: LiveRequest;
}

export interface ResolvedDiagnosis extends ExtendableDiagnosis, Pick<TargetEvidence, 'memberRequest'> {
  /** The request after its Terraform address or inventory was resolved, with that configuration's AWS settings. */
  resolvedRequest: LiveRequest;
}

/** Collects the evidence of `request.target`, or of each host if it names a group. */
async function collectTargetEvidence(request: LiveRequest, hooks: LiveHooks): Promise<TargetEvidence> {
  if (!request.group && !request.allowGroup) return { evidence: await collectLiveEvidence(request, hooks) };
  const shared = new SharedRun(request.timeoutMs, hooks);
  const collectGroup = async (group: TargetGroup): Promise<TargetEvidence> => {
    if (request.hostOutput !== undefined && group.members.length > 1)
      throw new InputError('bad-usage', '--host-output requires one host; the target names a group.');
    const { collectGroupEvidence, collectSelectedMember } = await import('./group.ts');
    if (request.member !== undefined) return collectSelectedMember(group, request.member, shared, hooks);
    return { evidence: await collectGroupEvidence(group, shared, hooks) };
  };
  const addHistory = async (result: TargetEvidence): Promise<TargetEvidence> =>
    hooks.history ? { ...result, evidence: await hooks.history.finish(result.evidence) } : result;
  try {
    if (request.group) return await addHistory(await collectGroup(request.group));
    return await addHistory({ evidence: await collectLiveEvidence(request, { ...hooks, shared }) });
  } catch (error) {
    if (!(error instanceof InstanceGroupError)) throw error;
    return await addHistory(await collectGroup(buildInstanceGroup(request, error.groupName, error.instances)));
  } finally {
    await shared.close();
  }
}

/** Collects evidence about `request.target` from AWS and a connection attempt, and runs the pipeline on it. */
export async function diagnoseLive(
  request: LiveRequest,
  { onReport, isRepeat, ...hooks }: DiagnosisHooks = {},
  { typed, ...files }: EvidenceFiles & Pick<Secrets, 'typed'> = {},
): Promise<ResolvedDiagnosis> {
  const { resolvedRequest, secrets, toPipelineInput } = await prepareLiveRun(request, hooks.signal);
  let onProgress: LiveHooks['onProgress'];
  if (onReport) {
    const { previewReport } = await importPipeline();
    onProgress = (evidence) => onReport(previewReport(toPipelineInput(evidence)));
  }
  const history =
    !isRepeat && (request.shouldReadHistory || files.period) ? new HistoryCollector(files.period) : undefined;
  const { evidence, memberRequest } = await maskErrors(
    collectTargetEvidence(resolvedRequest, { ...hooks, history, onProgress }),
    secrets,
  );
  const input = toPipelineInput(evidence);
  const { runPipeline } = await importPipeline();
  const diagnosis = await runPipeline(
    { ...input, secrets: { ...input.secrets, typed } },
    { ...files, ignore: request.ignore },
  );
  return { ...diagnosis, memberRequest, resolvedRequest };
}
