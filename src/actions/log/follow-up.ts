import { readdir } from 'node:fs/promises';
import { getKnownValue } from '../../model/fact.ts';
import type { EarlyCheck, LogEvidence, LogFollowUp, LoggedFailure } from '../../model/log.ts';
import type { Report } from '../../model/report.ts';
import { getLogTargetId } from '../../rules/log/connection.ts';
import { hasTransientState, listEarlyCauses } from '../../rules/log/early.ts';
import { NO_RESPONSE_CAUSES } from '../../rules/log/hints.ts';
import { parseHop, parseJumps } from '../../sources/ssh/index.ts';
import { InputError } from '../../util/input-error.ts';
import { formatQuantity, getErrorMessage } from '../../util/text.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import { buildRetryRequest, type LiveCheckOptions, selectSshClient } from './request.ts';

/** Hosts that fail together usually share a cause, and a log must not be able to trigger a scan. */
const MAX_LIVE_CHECKS = 3;
const INSTANCE_ADDRESS = /(?:^|\.)aws_(?:instance|spot_instance_request)\.[\w-]+(?:\[.*\])?$/;

export interface FollowUpRequest {
  offline: boolean;
  liveOptions: LiveCheckOptions;
  earlyChecks?: EarlyCheck[];
  signal?: AbortSignal;
  onLiveCheck?: (host: string) => void;
}

interface PlannedLiveCheck {
  failures: LoggedFailure[];
  host: string;
  /**
   * The Terraform address. It is tried first, because the state and the connection block have more detail than the log.
   */
  address?: string;
  request?: LiveRequest;
}

/**
 * Checks whether `directory` contains Terraform files. An unreadable directory is not an error, so that the log is
 * still explained.
 */
async function hasConfiguration(directory: string): Promise<boolean> {
  const names = await readdir(directory).catch(() => []);
  return names.some((name) => /\.(?:tf|tofu)(?:\.json)?$/.test(name));
}

/** Lists the hosts that the user named. Any other address in a log or a state file may have been reassigned since. */
function listAllowedHosts({ allowedHosts = [], jump }: LiveCheckOptions): string[] {
  return [...allowedHosts, ...(jump === undefined ? [] : parseJumps(jump)).map((hop) => parseHop(hop).host)];
}

async function runLiveCheck(
  { failures: [failure], address, request }: PlannedLiveCheck,
  { liveOptions, signal }: FollowUpRequest,
): Promise<{ report: Report; hasKey: boolean }> {
  const { diagnoseLive } = await import('../diagnose/index.ts');
  const pastFailure =
    failure && NO_RESPONSE_CAUSES.includes(failure.parsedError.cause)
      ? { loggedAt: failure.loggedAt, isAtJumpHost: failure.parsedError.isAtBastion }
      : undefined;
  const diagnoseHost = async (liveRequest: LiveRequest): ReturnType<typeof runLiveCheck> => {
    const { report, evidence } = await diagnoseLive(
      { ...liveRequest, pastFailure, allowedHosts: listAllowedHosts(liveOptions) },
      { signal },
    );
    const keys = getKnownValue(evidence.targets.at(-1)?.keys) ?? [];
    const hasConfiguredKey = keys.some(({ origin }) => origin === 'identity' || origin === 'connection');
    return { report, hasKey: liveOptions.identities.length > 0 || hasConfiguredKey };
  };
  if (address && failure) {
    try {
      return await diagnoseHost({ ...liveOptions, target: address, client: selectSshClient(failure, liveOptions) });
    } catch (error) {
      if (!request || !(error instanceof InputError)) throw error;
    }
  }
  if (!request) throw new InputError('no-target', 'The log names no host to connect to.');
  return diagnoseHost(request);
}

/** Finds the check that ran while the connection of `failure` was getting no response. */
function findEarlyCheck(
  failure: LoggedFailure | undefined,
  { earlyChecks = [] }: FollowUpRequest,
): LogFollowUp['liveChecks'][number] | undefined {
  if (!failure?.host || !NO_RESPONSE_CAUSES.includes(failure.parsedError.cause)) return undefined;
  const { resource, host } = failure;
  const report = earlyChecks.findLast(
    ({ connection }) => connection.resource === resource && connection.host === host,
  )?.report;
  return report && { failures: [failure], host, report, isEarly: true };
}

async function checkFailedHosts(
  failures: LoggedFailure[],
  options: FollowUpRequest,
  result: LogFollowUp,
): Promise<void> {
  const hasTerraformFiles = await hasConfiguration(options.liveOptions.dir ?? '.');
  const checksByKey = new Map<string, PlannedLiveCheck>();
  for (const failure of failures) {
    if (failure.parsedError.cause === 'log-launch-failed') continue;
    const earlyCheck = findEarlyCheck(failure, options);
    // Packer has deleted the instance, so another check could add nothing.
    if (earlyCheck && failure.tool === 'packer' && listEarlyCauses(earlyCheck.report).length > 0) {
      result.liveChecks.push(earlyCheck);
      continue;
    }
    const request = buildRetryRequest(failure, options.liveOptions);
    const address = hasTerraformFiles && INSTANCE_ADDRESS.test(failure.resource ?? '') ? failure.resource : undefined;
    const host = request?.target ?? address;
    if (host === undefined) {
      const reason = 'The log names no host or bastion to connect to.';
      result.skippedChecks.push({ failure, label: getLogTargetId(failure), reason });
      continue;
    }
    const { port = request?.declared?.port?.value ?? 22, user = request?.declared?.user?.value } = options.liveOptions;
    const key = [host, port, user, request?.jump].join(' ');
    const check = checksByKey.get(key) ?? { failures: [], host, address, request };
    check.failures.push(failure);
    checksByKey.set(key, check);
  }
  const selectedChecks = [...checksByKey.values()].slice(0, MAX_LIVE_CHECKS);
  if (checksByKey.size > selectedChecks.length) {
    const label = formatQuantity(checksByKey.size - selectedChecks.length, 'further host');
    result.skippedChecks.push({ label, reason: `Only the first ${MAX_LIVE_CHECKS} are diagnosed live.` });
  }
  for (const { host } of selectedChecks) options.onLiveCheck?.(host);
  const outcomes = await Promise.all(
    selectedChecks.map((check) =>
      runLiveCheck(check, options).then(
        (checkResult) => ({ ...check, ...checkResult }),
        (error: unknown) => ({ label: check.host, reason: getErrorMessage(error), failure: check.failures[0] }),
      ),
    ),
  );
  for (const outcome of outcomes) {
    const failure = 'report' in outcome ? outcome.failures[0] : outcome.failure;
    const isInstanceGone = !('report' in outcome) || hasTransientState(outcome.report);
    const earlyCheck = isInstanceGone && findEarlyCheck(failure, options);
    if (earlyCheck) result.liveChecks.push(earlyCheck);
    else if ('report' in outcome) result.liveChecks.push(outcome);
    else result.skippedChecks.push(outcome);
  }
}

/** Diagnoses the failed hosts of a log, and runs preflight on the configuration if the log has a provider error. */
export async function followUpOnLog(
  { failures, providerErrors }: LogEvidence,
  options: FollowUpRequest,
): Promise<LogFollowUp> {
  const result: LogFollowUp = { liveChecks: [], skippedChecks: [] };
  const { dir: path = '.', env, timeoutMs } = options.liveOptions;
  if (providerErrors.length > 0 && (await hasConfiguration(path))) {
    const { runPreflight } = await import('../preflight/index.ts');
    // Checking the providers requires only the configuration files.
    const request = { path, variables: [], env, timeoutMs, offline: true, requireSsh: false, localExecution: false };
    try {
      result.preflight = (await runPreflight(request)).report;
    } catch (error) {
      result.skippedChecks.push({ label: 'the configuration', reason: getErrorMessage(error) });
    }
  }
  if (!options.offline && failures.length > 0) await checkFailedHosts(failures, options, result);
  options.signal?.throwIfAborted();
  return result;
}
