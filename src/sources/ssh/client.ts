import type { TunnelType } from '../../model/alternative-paths.ts';
import type { Sourced } from '../../model/fact.ts';
import type { ClientName } from '../../model/probe.ts';
import type { SettingOrigin } from '../../model/setting-origin.ts';
import type { Environment } from '../../util/environment.ts';
import type { SshOption } from './config/command-options.ts';
import { resolveOpenSshSettings } from './config/openssh.ts';
import { getConnectionOverrides, type JumpHop } from './config/overrides.ts';
import type { SessionSettings } from './config/session-settings.ts';
import type { SystemSshOptions } from './config/system-ssh-options.ts';
import { resolveTerraformSettings } from './config/terraform.ts';
import { parseHop } from './config/validation.ts';

/** The inputs from which the SSH client's settings are resolved. */
export interface ClientRequest {
  target: string;
  user?: string;
  identities: string[];
  port?: number;
  client?: ClientName;
  /** Comma-separated jump hosts, as passed to `-J`. */
  jump?: string;
  /** Connects through an AWS tunnel, ignoring any proxy in ssh_config. */
  via?: TunnelType;
  sshConfig?: string;
  timeoutMs: number;
  /** The source of all environment variables, including the home directory. */
  env: Environment;
  /** Values from a Terraform `connection` block or an Ansible inventory. Flags take precedence. */
  declared?: DeclaredLogin & { bastion?: DeclaredLogin; isAgentDisabled?: boolean; command?: DeclaredCommand };
}

/** The `ssh` command that another tool runs without a terminal, so that no prompt can be answered. */
interface DeclaredCommand {
  /** The origin of the target's host name. */
  hostOrigin: SettingOrigin;
  /** They take precedence over ssh_config, and do not apply to jump hosts. */
  options: SshOption[];
  jumps?: DeclaredJump[];
}

/** A jump host that stands for the `ssh` of a ProxyCommand, which has its own options and ssh_config. */
export interface DeclaredJump {
  /** As `[user@]host[:port]`. */
  destination: string;
  options: SshOption[];
  configFile?: string;
}

export interface DeclaredLogin {
  user?: Sourced<string>;
  port?: Sourced<number>;
  key?: { label: string; text: string; hasCertificate?: boolean };
  password?: string;
}

/** SSH algorithm names in order of preference, including those that ssh2 does not support. */
export interface SshAlgorithms {
  kex: string[];
  hostKey: string[];
  cipher: string[];
  mac: string[];
}

/** The settings with which the user's client would make one connection. */
export interface ClientSettings {
  name: ClientName;
  /** The host as it was typed, which may be an alias. */
  alias: string;
  hostName: Sourced<string>;
  port: Sourced<number>;
  /** `null` if no user is specified. */
  user: Sourced<string> | null;
  /** From `-i`. An unreadable file is an error. */
  identities: string[];
  /** From ssh_config, with tokens expanded. A missing file is skipped. */
  configuredIdentities: string[];
  /** The installed ssh's default identity files, in its order. Absent when `ssh -G` did not list them. */
  defaultIdentities?: string[];
  certificateFiles: string[];
  identitiesOnly: boolean;
  agentSocket?: string;
  /** Authentication methods, in the client's order. */
  methods: string[];
  /** Absent when the client's algorithms are unknown. */
  algorithms?: SshAlgorithms;
  /** The client's `PubkeyAcceptedAlgorithms`, if known. */
  keyAlgorithms?: string[];
  /** The unexpanded `HostKeyAlgorithms` of ssh_config, such as `+ssh-rsa`. */
  hostKeyAlgorithmsOption?: string;
  /** `hostKeyAlgorithmsOption` disables ssh's preference for the key types in known_hosts. */
  hasFixedHostKeyOrder?: boolean;
  knownHostsFiles: string[];
  hostKeyAlias?: string;
  strictHostKeyChecking: 'yes' | 'no' | 'ask' | 'accept-new';
  /** Each as `[user@]host[:port]`, nearest first. */
  jumps: string[];
  /** Set when `AddressFamily` allows only one IP version. */
  family?: 4 | 6;
  bindAddress?: string;
  bindInterface?: string;
  /** `RequiredRSASize`, which applies to both host keys and user keys. */
  minRsaBits?: number;
  connectTimeoutSeconds?: number;
  /** `BatchMode`, which disables passphrase prompts. */
  batchMode?: boolean;
  /** The active options that only the system `ssh` supports, with their values. */
  systemSshOptions?: SystemSshOptions;
  session?: SessionSettings;
  /** With its tokens expanded. */
  proxyCommand?: string;
  /**
   * The arguments with which the system `ssh` makes this connection, ending in `--` and the host. Absent if it cannot
   * be used.
   */
  sshArguments?: string[];
  /** The path of an ssh_config that was not read because `ssh` is not installed. */
  unreadConfig?: string;
  /** The ssh_config lines that apply, each as `file:line`. */
  configLines?: string[];
}

/**
 * Resolves the settings for the target of `request` or, if `hop` is given, for a jump host. `host` has no `user@`
 * prefix.
 */
export async function resolveClientSettings(
  request: ClientRequest,
  host: string,
  hop?: JumpHop,
): Promise<ClientSettings> {
  const overrides = getConnectionOverrides(request, host, hop);
  const declaredJump =
    hop &&
    request.declared?.command?.jumps?.find(({ destination }) => {
      const { host: jumpHost, user, port } = parseHop(destination);
      return jumpHost === host && user === hop.user && port === hop.port;
    });
  if (declaredJump) {
    const { configFile: sshConfig, options } = declaredJump;
    return resolveOpenSshSettings({ ...request, sshConfig }, { ...overrides, options });
  }
  return request.client === 'terraform'
    ? resolveTerraformSettings(request, overrides)
    : resolveOpenSshSettings(request, overrides);
}
