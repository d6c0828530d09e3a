import { escapeSshTokens } from '../../engine/login/ssh-arguments.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import { parseTarget } from '../../model/target.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import type { LiveRequest } from '../diagnose/request.ts';
import { type SshLogin, selectCredentials } from '../diagnose/ssh-arguments.ts';
import { needsEphemeralKey } from './identities.ts';

const TUNNEL_NAMES = { eice: 'an Instance Connect Endpoint', ssm: 'Session Manager' };
/** A name that is neither a pattern in ssh_config nor a path for scp. */
const PLAIN_ALIAS = /^\w[\w.-]*$/;

/** Describes the user, host, path and key of the login in `evidence`, in one line. */
export function describeConnection(request: LiveRequest, { network, targets }: Evidence): string {
  const describeHop = (target: Target): string => {
    const { user, key } = selectCredentials(network, target);
    const address = getKnownValue(target.host)?.value ?? target.id;
    const keyLabel = key && (key.origin === 'agent' ? `the agent's key ${key.label}` : key.label);
    const credential = needsEphemeralKey(request, target) ? 'an ephemeral key' : keyLabel;
    return `${user ? `${user}@` : ''}${target.id}${address === target.id ? '' : ` (${address})`}${credential ? ` with ${credential}` : ''}`;
  };
  const { tunnelType, proxy } = targets[0] ?? {};
  const [destination, ...relays] = targets.map(describeHop).reverse();
  if (tunnelType) relays.push(TUNNEL_NAMES[tunnelType]);
  else if (proxy) relays.push("ssh_config's ProxyCommand");
  return escapeUnprintable(
    [destination, ...(relays.length > 0 ? relays.map((relay) => `through ${relay}`) : ['directly'])].join(', '),
  );
}

function quoteConfigValue(value: string): string {
  return /^[\w./:@%+-]+$/.test(value) ? value : `"${value.replace(/["\\]/g, '\\$&')}"`;
}

/** Formats `login` as a `Host` block of ssh_config, named as `target` was if that name is safe there. */
export function formatHostBlock(target: string, { targets }: Evidence, login: SshLogin): string {
  const { settings, user, port, identities, identitiesOnly, proxyOptions } = login;
  const alias =
    [parseTarget(target).query.text, targets.at(-1)?.id].find((name) => PLAIN_ALIAS.test(name ?? '')) ??
    'sshwhy-target';
  const proxyCommand =
    proxyOptions[1]?.replace('ProxyCommand=', '') ?? (settings.proxyCommand && escapeSshTokens(settings.proxyCommand));
  const lines = [
    `HostName ${quoteConfigValue(escapeSshTokens(settings.hostName.value))}`,
    user && `User ${quoteConfigValue(user)}`,
    `Port ${port}`,
    ...identities.map((path) => `IdentityFile ${quoteConfigValue(escapeSshTokens(path))}`),
    identitiesOnly && 'IdentitiesOnly yes',
    settings.hostKeyAlias && `HostKeyAlias ${quoteConfigValue(settings.hostKeyAlias)}`,
    proxyCommand && `ProxyCommand ${proxyCommand}`,
  ].flatMap((line) => line || []);
  const invalidLine = lines.find((line) => /\p{Cc}/u.test(line));
  if (invalidLine)
    throw new InputError(
      'bad-usage',
      `ssh_config cannot contain the control character in: ${escapeUnprintable(invalidLine)}`,
    );
  return [`Host ${alias}`, ...lines].join('\n  ');
}
