import type { Evidence } from '../../model/evidence.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { Report } from '../../model/report.ts';
import { buildInstanceGroup, InstanceGroupError } from '../diagnose/instance-group.ts';
import { prepareLiveRun } from '../diagnose/prepare.ts';
import type { LiveRequest, TargetGroup } from '../diagnose/request.ts';
import { previewReport, runPipeline } from '../pipeline/index.ts';
import { maskErrors, maskValues } from '../pipeline/mask.ts';
import { addTimeoutHint } from './status.ts';
import { WaitLoop, type WaitOptions } from './wait-loop.ts';

export type { WaitOptions };

interface WaitResult {
  evidence: Evidence;
  hasTimedOut: boolean;
  stdout?: string;
}

/** Waits for `request.target`, or for all its hosts as soon as it turns out to be a group. */
async function waitForTarget(
  request: LiveRequest,
  evaluate: (evidence: Evidence) => Report,
  options: WaitOptions,
): Promise<WaitResult> {
  const deadline = Date.now() + request.timeoutMs;
  const waitForGroup = async (group: TargetGroup, getAwsSession?: WaitLoop['getAwsSession']): Promise<WaitResult> => {
    const { GroupWait } = await import('./group-wait.ts');
    const timeoutMs = Math.max(1, deadline - Date.now());
    const groupWait = new GroupWait({ ...request, timeoutMs }, evaluate, options, getAwsSession);
    return { evidence: await groupWait.run(group), hasTimedOut: groupWait.hasTimedOut };
  };
  if (request.group) return waitForGroup(request.group);
  const abortController = new AbortController();
  const sessionController = new AbortController();
  const sessionSignal = AbortSignal.any([sessionController.signal, ...(options.signal ? [options.signal] : [])]);
  const signal = AbortSignal.any([abortController.signal, ...(options.signal ? [options.signal] : [])]);
  const waitLoop = new WaitLoop(request, evaluate, { ...options, signal }, sessionSignal);
  try {
    return { evidence: await waitLoop.run(), hasTimedOut: waitLoop.hasTimedOut, stdout: waitLoop.goalTracker.stdout };
  } catch (error) {
    if (!(error instanceof InstanceGroupError)) throw error;
    // A refresh can find a second instance while a round for the first is still running.
    abortController.abort();
    return await waitForGroup(buildInstanceGroup(request, error.groupName, error.instances), waitLoop.getAwsSession);
  } finally {
    sessionController.abort();
  }
}

/**
 * Waits until the host is ready, or cannot become ready in time. `stdout` is the output of `options.command`, if it
 * succeeded.
 */
export async function waitForHost(
  request: LiveRequest,
  options: WaitOptions,
): Promise<{ report: MaskedReport; stdout?: string }> {
  const { resolvedRequest, secrets, toPipelineInput } = await prepareLiveRun(request, options.signal);
  const pendingResult = waitForTarget(resolvedRequest, (evidence) => previewReport(toPipelineInput(evidence)), {
    ...options,
    onStatus: (status) => options.onStatus?.(maskValues(status, secrets)),
  });
  const { evidence, hasTimedOut, stdout } = await maskErrors(pendingResult, secrets);
  const input = toPipelineInput(evidence);
  const amend = hasTimedOut ? addTimeoutHint : undefined;
  const { report } = await runPipeline({ ...input, amend }, { ignore: request.ignore });
  return { report, stdout };
}
