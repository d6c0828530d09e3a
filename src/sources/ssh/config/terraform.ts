import { InputError } from '../../../util/input-error.ts';
import type { ClientRequest, ClientSettings } from '../client.ts';
import { TERRAFORM_ALGORITHMS } from './algorithms.ts';
import { type ConnectionOverrides, DEFAULT_PORT, getTargetOverrides } from './overrides.ts';

/** Resolves the settings of Terraform's SSH client, which reads no ssh_config, known_hosts or default key file. */
export function resolveTerraformSettings(request: ClientRequest, overrides: ConnectionOverrides): ClientSettings {
  const { host, jumps = [] } = overrides;
  if (jumps.length > 1) {
    throw new InputError('bad-usage', `Terraform supports at most one bastion host; -J specifies ${jumps.length}.`);
  }
  // A bastion's user, port and key fall back to the target's.
  const targetOverrides = getTargetOverrides(request);
  const hasKey = request.identities.length > 0 || request.declared?.key !== undefined;
  const passwordMethods = ['password', 'keyboard-interactive'];
  return {
    name: 'terraform',
    alias: host.value,
    hostName: host,
    port: overrides.port ?? targetOverrides.port ?? DEFAULT_PORT,
    user: overrides.user ??
      targetOverrides.user ?? { value: 'root', origin: { kind: 'client-default', name: 'Terraform' } },
    identities: request.identities,
    configuredIdentities: [],
    certificateFiles: [],
    // Go tries each method once, so the agent is never used when a private key is set.
    identitiesOnly: hasKey,
    agentSocket: request.declared?.isAgentDisabled ? undefined : request.env.SSH_AUTH_SOCK || undefined,
    methods: hasKey ? ['publickey', ...passwordMethods] : [...passwordMethods, 'publickey'],
    algorithms: TERRAFORM_ALGORITHMS,
    knownHostsFiles: [],
    strictHostKeyChecking: 'no',
    jumps,
  };
}
