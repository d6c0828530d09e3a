import { join } from 'shlex';
import { toOperandArguments } from '../../engine/login/commands.ts';
import { findDecisiveAttempt, getAttemptFailure } from '../../engine/observation.ts';
import type { Evidence } from '../../model/evidence.ts';
import type { Report } from '../../model/report.ts';
import { parseTarget } from '../../model/target.ts';
import { selectAdditions } from '../../rules/index.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import { findCorrectUser, findFailedHop, hasReachedTarget } from './outcome.ts';
import type { ProbedPath } from './paths.ts';

/** Formats the command line that repeats `request` with the subcommand in `prefix`. */
function formatRequestCommand(prefix: string[], request: LiveRequest): string {
  const { region, profile, source, jump, via, sshConfig, user, port, identities, variables = [] } = request;
  const values = {
    '--region': region,
    '--profile': profile,
    '--source': source,
    '-J': jump,
    '--via': via,
    '-F': sshConfig,
    '-l': user,
    '-p': port,
  };
  return join([
    'sshwhy',
    ...prefix,
    ...Object.entries(values).flatMap(([flag, value]) => (value === undefined ? [] : [flag, String(value)])),
    ...identities.flatMap((path) => ['-i', path]),
    // The value of --var may be a secret.
    ...variables.flatMap(({ kind, text }) => [`--${kind}`, kind === 'var' ? text.replace(/=.*/s, '=VALUE') : text]),
    ...(request.instanceConnect ? ['--instance-connect'] : []),
    ...toOperandArguments(request.target),
  ]);
}

/** Returns `request` with the user or key source that is likely to be accepted, if a hop in `evidence` denied a login. */
function findLoginRetry(request: LiveRequest, evidence: Evidence): LiveRequest | undefined {
  const failedHop = findFailedHop(evidence);
  if (!failedHop) return undefined;
  const user = failedHop.isJump ? undefined : findCorrectUser(evidence, failedHop);
  if (user) return { ...request, user, target: parseTarget(request.target).query.text };
  const isDenied = getAttemptFailure(findDecisiveAttempt(failedHop.probe))?.stage === 'login';
  return isDenied && !request.instanceConnect && typeof failedHop.instanceId === 'string'
    ? { ...request, instanceConnect: true }
    : undefined;
}

function isFixable({ evidence }: ProbedPath): boolean {
  const { additions, isPathBlocked } = selectAdditions(evidence);
  return additions.length > 0 && !isPathBlocked;
}

interface ConnectionFailure {
  evidence: Evidence;
  /** Returns the command to run next, or `undefined` if the next step of `report` itself applies. */
  findNextCommand(report: Report): string | undefined;
}

/** Selects the evidence to report, from the `paths` that failed, and the command to run next. */
export function explainFailure(request: LiveRequest, paths: ProbedPath[]): ConnectionFailure {
  const reachedPath = paths.find(({ evidence }) => hasReachedTarget(evidence));
  const fixablePath = reachedPath ? undefined : paths.find(isFixable);
  const path = reachedPath ?? fixablePath ?? paths[1] ?? paths[0];
  if (!path) throw new Error('paths is empty.');
  const { evidence } = path;
  const { jump, via } = path.request;
  const pathRequest = { ...request, jump, via };
  return {
    evidence,
    findNextCommand({ findings }): string | undefined {
      if (fixablePath) return formatRequestCommand(['fix'], pathRequest);
      const retryRequest = findLoginRetry(request, evidence);
      // A host that rejects the correct key is likely to reject a pushed one too.
      if (retryRequest && !(retryRequest.instanceConnect && findings[0]?.inspectCommand))
        return formatRequestCommand(['connect'], retryRequest);
      // The report would suggest `sshwhy connect`, which has just failed.
      const hasOpenPath = findings.some(({ connectCommand }) => connectCommand);
      return hasOpenPath ? formatRequestCommand(['-v'], pathRequest) : undefined;
    },
  };
}
