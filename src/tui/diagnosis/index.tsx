import { checkLive } from '../../actions/diagnose/live-check.ts';
import type { LiveRequest } from '../../actions/diagnose/request.ts';
import type { EvidenceFiles } from '../../actions/pipeline/evidence-files.ts';
import { getPreInspectionTimeoutMs, INSPECTION_TIMEOUT_MS } from '../../model/host-inspection-failure.ts';
import { InputError } from '../../util/input-error.ts';
import type { TaskHooks } from '../hooks/use-task.ts';
import type { CheckResult, DiagnosisSource, PreparedFix } from './use-checks.ts';

async function prepareFix(request: LiveRequest, hooks: TaskHooks): Promise<PreparedFix> {
  const { applyFix, planFix } = await import('../../actions/fix/index.ts');
  const plan = await planFix(request, hooks);
  return { report: plan.report, apply: (options) => applyFix(plan, options) };
}

async function findSsh(request: LiveRequest, hooks: TaskHooks): Promise<() => Promise<number>> {
  const result = await (await import('../../actions/connect/index.ts')).findConnection(request, hooks);
  if (!result.connection) throw new InputError('no-path', `Cannot log in by any path. ${result.report.summary}`);
  return () => result.connection.runSsh();
}

/** Creates a source that diagnoses `initialRequest` against AWS and the host. Only the first check inspects the host. */
export function createLiveSource(initialRequest: LiveRequest, files: EvidenceFiles = {}): DiagnosisSource {
  const { inspectHost: isInspected, hostOutput, timeoutMs: initialTimeoutMs } = initialRequest;
  const timeoutMs = isInspected ? getPreInspectionTimeoutMs(initialTimeoutMs) : initialTimeoutMs;
  const request = { ...initialRequest, inspectHost: undefined, hostOutput: undefined, timeoutMs };
  let firstCheckOptions: Partial<LiveRequest> = { inspectHost: isInspected, hostOutput, timeoutMs: initialTimeoutMs };
  return {
    name: request.member ?? request.target,
    async runCheck(
      { user = request.user, source = request.source, key, inspectHost },
      hooks,
      isAfterFix,
    ): Promise<CheckResult> {
      const checkRequest = { ...request, user, source, identities: key ? [key] : request.identities };
      const inspection = inspectHost
        ? { inspectHost, timeoutMs: timeoutMs + INSPECTION_TIMEOUT_MS }
        : firstCheckOptions;
      firstCheckOptions = {};
      const diagnose = isAfterFix ? (await import('../../actions/fix/verify.ts')).diagnoseAfterChange : checkLive;
      const diagnosis = await diagnose({ ...checkRequest, ...inspection }, hooks, files);
      const hostRequest = {
        ...(diagnosis.memberRequest ?? checkRequest),
        inspectHost: undefined,
        hostOutput: undefined,
      };
      return {
        ...diagnosis,
        prepareFix: (fixHooks) => prepareFix(hostRequest, fixHooks),
        findSsh: (sshHooks) => findSsh(hostRequest, sshHooks),
      };
    },
  };
}
