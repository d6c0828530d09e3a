import { once } from 'node:events';
import { connect, isIP } from 'node:net';
import { getKnownValue } from '../../model/fact.ts';
import type { LoggedAttempt } from '../../model/log.ts';
import { isPrivateHost } from '../../rules/log/hints.ts';
import { diagnoseLive } from '../diagnose/index.ts';
import type { Diagnosis } from '../pipeline/index.ts';
import { buildRetryRequest, type LiveCheckOptions } from './request.ts';

/** Long enough for one retransmission of the SYN. */
const CONNECT_TIMEOUT_MS = 1500;

function hasPrivateIp({ evidence }: Diagnosis, host: string, instanceId: string): boolean {
  return Object.values(evidence.network.interfaces.items)
    .map(getKnownValue)
    .some((nic) => nic?.instanceId === instanceId && nic.addresses.some((address) => address.privateIp === host));
}

/**
 * Evaluates the AWS configuration of the host of `connection`, and opens no connection to it. Returns `undefined`
 * unless the host is an instance of the account, and the one that the log names.
 */
export async function diagnoseWithoutConnecting(
  connection: LoggedAttempt,
  options: LiveCheckOptions,
  signal: AbortSignal,
): Promise<Diagnosis | undefined> {
  const request = buildRetryRequest({ ...connection, parsedError: { cause: 'log-unfinished' } }, options);
  if (!request) return undefined;
  const diagnoseTarget = (target: string): Promise<Diagnosis> =>
    diagnoseLive(
      { ...request, target, probe: false, instanceConnect: false, via: undefined, startedAt: Date.now() },
      { signal },
    );
  const { instanceId } = connection;
  if (instanceId && isPrivateHost(request.target)) {
    // Packer falls back to the private IP. Only a diagnosis by ID reports the missing public IP.
    const diagnosis = await diagnoseTarget(instanceId);
    const hasNoPublicIp = diagnosis.report.findings.some(({ code }) => code === 'no-public-address');
    if (hasNoPublicIp && hasPrivateIp(diagnosis, request.target, instanceId)) return diagnosis;
  }
  const diagnosis = await diagnoseTarget(request.target);
  const foundId = diagnosis.evidence.targets.at(-1)?.instanceId;
  return typeof foundId === 'string' && foundId === (instanceId ?? foundId) ? diagnosis : undefined;
}

/**
 * Checks whether the first hop of `diagnosis` responds although a blocker was predicted for it, as when the assumed
 * source IP is wrong. Sends no data, and connects only to an instance's own IP.
 */
export async function isBlockerRefuted(
  diagnosis: Diagnosis,
  { host = '' }: LoggedAttempt,
  blockedTargetIds: string[],
  signal: AbortSignal,
): Promise<boolean> {
  const [hop] = diagnosis.evidence.targets;
  if (typeof hop?.instanceId !== 'string' || !blockedTargetIds.includes(hop.id)) return false;
  const address = hasPrivateIp(diagnosis, host, hop.instanceId) ? host : getKnownValue(hop.host)?.value;
  if (!address || !isIP(address)) return false;
  const socket = connect({ host: address, port: hop.port.value });
  try {
    await once(socket, 'connect', { signal: AbortSignal.any([signal, AbortSignal.timeout(CONNECT_TIMEOUT_MS)]) });
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ECONNREFUSED';
  } finally {
    socket.on('error', () => undefined).destroy();
  }
}
