import { resolveLoginUser } from '../../engine/login/user.ts';
import { createRuleContext, type RuleContext } from '../../engine/rule-context.ts';
import { formatCidr } from '../../model/address.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { formatMissingReason, getKnownValue, isMissing } from '../../model/fact.ts';
import type { InspectionRequest } from '../../model/host.ts';
import { getPreInspectionTimeoutMs, type InspectionFailure } from '../../model/host-inspection-failure.ts';
import { lookUpResource } from '../../model/network.ts';
import { type AwsSession, importRunCommand } from '../../sources/aws/index.ts';
import { buildInspectionCommand, parseHostOutput, parseInspection } from '../../sources/host/index.ts';
import { TimeBudget } from '../../util/deadline.ts';
import { InputError } from '../../util/input-error.ts';
import type { LiveHooks, LiveRequest } from './request.ts';
import { createLazySession } from './run-context.ts';

type InspectionResult = Pick<Target, 'inspection' | 'inspectionFailure'>;

/** Returns the address in `cidr`, if it has only one. */
export function toSingleAddress(cidr: string): string | undefined {
  const address = formatCidr(cidr);
  return address.includes('/') ? undefined : address;
}

/** Finds the source IP that sshd sees, if it is certain. */
function findSourceAddress({ network, target }: RuleContext): string | undefined {
  // The SSM Agent connects to localhost, and an endpoint from its own address or the caller's.
  if (target.tunnelType) return undefined;
  const source = getKnownValue(target.source)?.value;
  if (source?.kind !== 'instance') return source && toSingleAddress(source.cidr);
  const [interfaceId = ''] = getKnownValue(lookUpResource(network.instances, source.instanceId))?.interfaceIds ?? [];
  const sourceInterface = getKnownValue(lookUpResource(network.interfaces, interfaceId));
  const address = sourceInterface?.addresses.find(({ isPrimary }) => isPrimary);
  const addresses = {
    private: address?.privateIp,
    public: getKnownValue(address?.public)?.ip,
    ipv6: sourceInterface?.ipv6Addresses[0],
  };
  return target.destination ? getKnownValue(addresses[target.destination.kind]) : undefined;
}

/** Builds the script's arguments for the target of `context`. Throws an `InputError` if the user is not known. */
export function buildInspectionRequest(context: RuleContext): InspectionRequest {
  const { target, instance } = context;
  const login = target.probe?.attempts.findLast((attempt) => attempt.login)?.login;
  const user = login?.user ?? getKnownValue(resolveLoginUser(target, instance))?.value;
  if (!user) throw new InputError('bad-usage', 'The login user is not known: pass -l.');
  const keys = (getKnownValue(target.keys) ?? []).filter(({ isSkipped }) => !isSkipped);
  // The script takes a limited number, so the offered keys come first.
  const fingerprints = new Set([
    ...(login?.offeredKeys ?? []),
    ...keys.flatMap(({ fingerprint }) => getKnownValue(fingerprint) ?? []),
  ]);
  return { user, port: target.port.value, source: findSourceAddress(context), fingerprints: [...fingerprints] };
}

async function runInspection(context: RuleContext, getSession: () => Promise<AwsSession>): Promise<InspectionResult> {
  const { target, instance } = context;
  const createFailure = (kind: InspectionFailure['kind'], detail: string): InspectionResult => ({
    inspectionFailure: { kind, detail },
  });
  if (!instance || !target.scope) {
    const reason = isMissing(target.instanceId) ? formatMissingReason(target.instanceId) : 'it is not an EC2 instance';
    return createFailure('failed', reason);
  }
  if (instance.isWindows) return createFailure('windows', 'it runs Windows, and the script is for Linux');
  const state = getKnownValue(instance.state) ?? 'running';
  if (state !== 'running') return createFailure('not-running', `it is ${state}`);
  let script: string;
  try {
    script = buildInspectionCommand(buildInspectionRequest(context));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return createFailure('failed', 'the login user is unknown, or is not a name that the script accepts');
  }
  const [{ runShellCommand }, session] = await Promise.all([importRunCommand(), getSession()]);
  const result = await runShellCommand(session, { region: target.scope.region.value, instanceId: instance.id, script });
  if (!('output' in result)) return { inspectionFailure: result };
  const inspection = parseInspection(result.output);
  return isMissing(inspection) ? createFailure('failed', inspection.missing) : { inspection };
}

/** Adds the result of `inspect` to the final target of `evidence`. */
async function addInspection(
  evidence: Evidence,
  inspect: (context: RuleContext) => InspectionResult | Promise<InspectionResult>,
): Promise<Evidence> {
  const { network, targets, collectedAt } = evidence;
  const target = targets.at(-1);
  if (!target) return evidence;
  const result = await inspect(createRuleContext(network, target, collectedAt));
  return { ...evidence, targets: targets.with(-1, { ...target, ...result }) };
}

/**
 * Runs `collectEvidence`, then inspects the host or reads `request.hostOutput`. The inspection comes last, so that
 * sshd's log contains the connection attempt.
 */
export async function collectInspectedEvidence(
  request: LiveRequest,
  hooks: LiveHooks,
  collectEvidence: (request: LiveRequest, hooks: LiveHooks) => Promise<Evidence>,
): Promise<Evidence> {
  const { hostOutput } = request;
  if (hostOutput !== undefined) {
    return addInspection(await collectEvidence(request, hooks), (context) => ({
      inspection: parseHostOutput(
        hostOutput,
        buildInspectionRequest(context),
        getKnownValue(context.target.instanceId),
      ),
    }));
  }
  const { shared } = hooks;
  const abortController = new AbortController();
  const signal = AbortSignal.any([abortController.signal, ...(hooks.signal ? [hooks.signal] : [])]);
  const budget = new TimeBudget(request.timeoutMs);
  // Both phases use one session, because an MFA code is valid only once.
  const getAwsSession = shared
    ? () => shared.getAwsSession(request)
    : (hooks.getAwsSession ?? createLazySession({ request, budget, signal, ask: hooks.ask }));
  try {
    const timeoutMs = getPreInspectionTimeoutMs(request.timeoutMs);
    const evidence = await collectEvidence({ ...request, timeoutMs }, { ...hooks, getAwsSession });
    const inspectedEvidence = await addInspection(evidence, (context) => runInspection(context, getAwsSession));
    signal.throwIfAborted();
    return inspectedEvidence;
  } finally {
    abortController.abort();
  }
}
