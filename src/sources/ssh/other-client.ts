import type { Target } from '../../model/evidence.ts';
import type { OtherClient } from '../../model/other-client.ts';
import type { LocalKey } from '../../model/probe.ts';
import { InputError } from '../../util/input-error.ts';
import type { ClientRequest, ClientSettings } from './client.ts';
import { resolveClientSettings } from './client.ts';
import { DEFAULT_PORT, getTargetOverrides } from './config/overrides.ts';
import { readOptionalKeyFile } from './keys/files.ts';

function collectSshConfigSettings(request: ClientRequest, settings: ClientSettings): OtherClient['fromSshConfig'] {
  if (settings.name === 'terraform') return { keys: [] };
  const overrides = getTargetOverrides(request);
  const { user, port, hostName, alias, jumps, proxyCommand, identities, configuredIdentities } = settings;
  const proxy = proxyCommand ? 'ProxyCommand' : request.jump === undefined && jumps.length > 0 && 'ProxyJump';
  return {
    ...(user && !overrides.user && { user: user.value }),
    ...(!overrides.port && port.value !== DEFAULT_PORT.value && { port: port.value }),
    ...(hostName.value.toLowerCase() !== alias.toLowerCase() && { hostName: hostName.value }),
    ...(proxy && { proxy }),
    keys: configuredIdentities.filter((path) => !identities.includes(path)),
  };
}

function getAgentSkipReason({ env }: ClientRequest, settings: ClientSettings): OtherClient['agentMismatch'] {
  if (settings.name === 'terraform' || !settings.agentSocket) return undefined;
  if (settings.agentSocket !== env.SSH_AUTH_SOCK) return 'other-socket';
  return settings.identities.length > 0 ? 'key-given' : undefined;
}

/**
 * Predicts how the other client (OpenSSH or Terraform) would treat the same key files and settings. Makes no
 * connection.
 */
export async function inspectOtherClient(
  request: ClientRequest,
  settings: ClientSettings,
  keys: LocalKey[],
): Promise<OtherClient> {
  const name = settings.name === 'terraform' ? 'openssh' : 'terraform';
  const paths = keys.filter(({ origin }) => origin === 'identity' || origin === 'default').map(({ label }) => label);
  const files = (await Promise.all(paths.map((path) => readOptionalKeyFile(path, { name })))).flat();
  const agentMismatch = getAgentSkipReason(request, settings);
  return {
    fromSshConfig: collectSshConfigSettings(request, settings),
    ...(agentMismatch && { agentMismatch }),
    // Excludes passphrases, for which ssh prompts, and problems caused by sshwhy's limitations or an already consumed
    // pipe.
    keyProblems: files.flatMap(({ label, material: { problem }, decrypt }) =>
      problem && !decrypt && !['unsupported', 'unreadable'].includes(problem.kind) ? [{ key: label, problem }] : [],
    ),
  };
}

/** Finds the proxy setting that ssh would use for one of `hostNames`, and that Terraform ignores. */
export async function findIgnoredProxy(request: ClientRequest, hostNames: string[]): Promise<Target['ignoredProxy']> {
  for (const hostName of new Set(hostNames)) {
    try {
      const { proxyCommand, jumps } = await resolveClientSettings(
        { ...request, client: 'openssh', jump: undefined },
        hostName,
      );
      if (proxyCommand) return 'ProxyCommand';
      if (jumps.length > 0) return 'ProxyJump';
    } catch (error) {
      // An invalid ssh_config does not affect Terraform.
      if (!(error instanceof InputError)) throw error;
    }
  }
  return undefined;
}
