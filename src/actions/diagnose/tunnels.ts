import { findConnectEndpoint, isUsableEndpointState } from '../../model/alternative-paths.ts';
import { createMissingFact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { TunnelError } from '../../model/tunnel.ts';
import type { EphemeralKeySource, Transport } from '../../sources/ssh/index.ts';
import { failTunnel, importEiceTunnel, importEphemeralKey, importSsmTunnel } from '../../sources/ssh/index.ts';
import type { EvidenceBuilder } from './evidence-builder.ts';
import type { RunContext } from './run-context.ts';

/** Added to the tunnel's lifetime to cover prompts and cleanup. */
const TUNNEL_MARGIN_SECONDS = 300;

function createFailingTransport(kind: TunnelError['kind'], detail: string): Transport {
  return async (attempt) => {
    attempt.pauseBeforeStage('tcp');
    failTunnel(attempt, kind, detail);
    throw attempt.signal.reason;
  };
}

/** Creates the transport for `--via`. `accessPathCollection` settles once the access paths have been read from AWS. */
export async function createTunnelTransport(
  run: RunContext,
  builder: EvidenceBuilder,
  accessPathCollection: Promise<unknown>,
): Promise<Transport> {
  const { env, via, timeoutMs } = run.request;
  const { id: instanceId, scope, port, host } = builder.target;
  if (!scope) return createFailingTransport('unprepared', "the instance's region is not known");
  const tunnelOptions = { region: scope.region.value, port: port.value };
  if (via === 'ssm') {
    const [{ createSsmTransport }, session] = await Promise.all([importSsmTunnel(), run.getAwsSession()]);
    return createSsmTransport({ instanceId, ...tunnelOptions }, session, env);
  }

  const endpointFound = builder.waitUntil(
    ({ network }) => getKnownValue(findConnectEndpoint(network, instanceId)) ?? undefined,
  );
  const dependencies = Promise.all([
    importEiceTunnel(),
    run.getAwsSession(),
    Promise.race([endpointFound, accessPathCollection]),
  ]);
  const [{ createEiceTransport }, session] = await dependencies;
  const endpoint = findConnectEndpoint(builder.network, instanceId);
  if (isMissing(endpoint)) return createFailingTransport('unprepared', endpoint.missing);
  if (!endpoint) return createFailingTransport('no-endpoint', "the instance's VPC has none");
  const state = getKnownValue(endpoint.state);
  if (state && !isUsableEndpointState(state))
    return createFailingTransport('no-endpoint', `${endpoint.id} is ${state}`);
  const { fips } = session.settings;
  const dnsName = fips ? endpoint.fipsDnsName : endpoint.dnsName;
  if (!dnsName)
    return createFailingTransport('unprepared', `AWS returned no ${fips ? 'FIPS ' : ''}DNS name for ${endpoint.id}`);
  const address = getKnownValue(host)?.value;
  if (!address)
    return createFailingTransport('unprepared', 'the instance has no private IPv4 address and no IPv6 address');
  const durationSeconds = timeoutMs / 1000 + TUNNEL_MARGIN_SECONDS;
  return createEiceTransport(
    { host: dnsName, endpointId: endpoint.id, address, durationSeconds, ...tunnelOptions },
    session,
    env,
  );
}

/** Creates the key source for `--instance-connect`. Nothing is loaded or pushed until a login requests the key. */
export function createEphemeralKeySource(
  { request, getAwsSession }: RunContext,
  builder: EvidenceBuilder,
): EphemeralKeySource {
  return {
    isSufficient:
      request.isForConnect ||
      (Boolean(request.singleAttempt) && request.identities.length === 0 && !request.identityTexts),
    async push(user: string, signal: AbortSignal): ReturnType<EphemeralKeySource['push']> {
      const { instanceId, scope } = await builder.waitUntilIdentified();
      if (typeof instanceId !== 'string' || !scope) return createMissingFact('the host is not known to be an instance');
      const [{ pushEphemeralKey }, session] = await Promise.all([importEphemeralKey(), getAwsSession()]);
      return pushEphemeralKey({ instanceId, region: scope.region.value, user }, session, signal);
    },
  };
}
