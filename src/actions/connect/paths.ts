// Derives the requests that `connect` tries after a failed one.
import { createRuleContext } from '../../engine/rule-context.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { parseTarget } from '../../model/target.ts';
import { listCandidatePaths, type PathSelector } from '../../rules/network/tunnels/alternative-path.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import { findCorrectUser, findFailedHop } from './outcome.ts';

export interface ProbedPath {
  request: LiveRequest;
  evidence: Evidence;
}

/** Lists the key files that ssh_config sets for `target`. */
function listConfiguredIdentities({ keys }: Target): string[] {
  return (getKnownValue(keys) ?? []).flatMap(({ origin, label, problem }) =>
    origin === 'identity' && (!problem || problem.kind === 'encrypted') ? label : [],
  );
}

/** Builds the request for the path of `selector`. It keeps the user, port and keys that ssh_config set for `target`. */
function buildPathRequest(originalRequest: LiveRequest, target: Target, selector: PathSelector): LiveRequest {
  const identities = [...new Set([...originalRequest.identities, ...listConfiguredIdentities(target)])];
  const request = { ...originalRequest, identities };
  const replaceHost = (host: string): LiveRequest => ({
    ...request,
    target: host,
    user: target.user?.value,
    port: target.port.value,
  });
  if (selector.kind === 'address') return replaceHost(selector.address);
  // An alias's HostName, or the blocks for the public IP, would not apply to the private path.
  const hostRequest = target.sshAlias || target.sshConfigHost ? replaceHost(target.id) : request;
  const memberInstance = { id: target.id, region: target.scope?.region.value };
  return {
    ...hostRequest,
    memberInstance,
    ...(selector.kind === 'tunnel' ? { via: selector.tunnelType, jump: undefined } : { jump: selector.instanceId }),
  };
}

/** Lists the other paths to the instance that `request` did not reach. */
export function listAlternativeRequests(
  request: LiveRequest,
  { network, targets, collectedAt }: Evidence,
): LiveRequest[] {
  const target = targets.at(-1);
  const context = target && createRuleContext(network, target, collectedAt);
  if (!target || !context?.instance) return [];
  if (target.via || target.proxy) return request.jump === 'none' ? [] : [{ ...request, jump: 'none' }];
  return listCandidatePaths({ ...context, instance: context.instance }).map((selector) =>
    buildPathRequest(request, target, selector),
  );
}

function hasExplicitUser({ user, target }: LiveRequest): boolean {
  return (user ?? parseTarget(target).user) !== undefined;
}

/** Returns `request` with the correct user for the hop that rejected its login, unless that user was given explicitly. */
export function buildUserRetry(
  originalRequest: LiveRequest,
  request: LiveRequest,
  evidence: Evidence,
): LiveRequest | undefined {
  const failedHop = findFailedHop(evidence);
  const user = failedHop && findCorrectUser(evidence, failedHop);
  if (!failedHop || !user) return undefined;
  if (!failedHop.isJump) return hasExplicitUser(originalRequest) ? undefined : { ...request, user };
  const isChosenJumpHost = originalRequest.jump === undefined && request.jump === failedHop.id;
  return isChosenJumpHost ? { ...request, jump: `${user}@${failedHop.id}` } : undefined;
}
