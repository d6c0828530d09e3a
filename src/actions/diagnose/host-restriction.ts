import { isIP } from 'node:net';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { type EvidenceBuilder, isPending } from './evidence-builder.ts';
import type { ConnectionHop } from './hops.ts';
import type { LiveRequest } from './request.ts';

function isRestricted({ allowedHosts, jump }: LiveRequest, { isJump, settings }: ConnectionHop, host: string): boolean {
  // Without `jump`, every jump host comes from the user's own ssh_config.
  if (!allowedHosts || (isJump && jump === undefined)) return false;
  const names = [host, settings.alias].map((name) => name.toLowerCase());
  return !allowedHosts.some((allowedHost) => names.includes(allowedHost.toLowerCase()));
}

/**
 * Returns the host to connect to. Under `request.allowedHosts`, an unlisted `host` waits for `identification`, and is
 * rejected unless it is an instance of the account.
 */
export async function authorizeHost(
  request: LiveRequest,
  hop: ConnectionHop,
  builder: EvidenceBuilder,
  host: string,
  identification: Promise<unknown>,
): Promise<string> {
  if (!isRestricted(request, hop, host)) return host;
  await Promise.race([identification, builder.waitUntil(({ target }) => !isPending(target.instanceId) || undefined)]);
  const { instanceId, host: instanceHost } = builder.target;
  if (typeof instanceId === 'string') {
    // A second DNS lookup could return an address other than the one that was identified.
    const address = getKnownValue(instanceHost)?.value;
    return address && isIP(address) ? address : host;
  }
  const name = hop.settings.alias;
  const hostLabel = hop.isJump ? `The jump host ${name}` : name;
  const problem = isMissing(instanceId)
    ? `could not be identified as an instance of this AWS account, because ${instanceId.missing}`
    : 'is not an instance of this AWS account';
  const message = `${hostLabel} ${problem}. Its address may have been reassigned; if the host is yours, pass --allow-host ${name}.`;
  throw new InputError('host-not-allowed', escapeUnprintable(message));
}
