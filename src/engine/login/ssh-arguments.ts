/** Builds the arguments of every `ssh` command that sshwhy suggests or starts for the user. */
import { join } from 'shlex';
import type { TunnelType } from '../../model/alternative-paths.ts';
import { SSH_PORT } from '../../model/defaults.ts';
import type { SshHop } from '../../model/evidence.ts';

const PLAIN_HOST = /^[\w:][\w.:%-]*$/;
const PLAIN_USER = /^[\p{L}\p{N}_][\p{L}\p{N}_.@+\\-]*$/u;

/**
 * Formats `user@host` for ssh, with a placeholder for a name that has special characters. Quoting is not enough: ssh
 * inserts both names, unquoted, into the shell command of a ProxyCommand or ProxyJump.
 */
function formatSshDestination(user: string | undefined, host: string = 'HOST'): string {
  const name = PLAIN_HOST.test(host) ? host : 'HOST';
  return user ? `${PLAIN_USER.test(user) ? user : 'USER'}@${name}` : name;
}

/** The AWS CLI arguments that open a tunnel to the instance whose ID is ssh's host name (`%h`). */
const TUNNEL_ARGUMENTS: Record<TunnelType, string[]> = {
  eice: 'ec2-instance-connect open-tunnel --instance-id %h --remote-port %p'.split(' '),
  ssm: 'ssm start-session --target %h --document-name AWS-StartSSHSession --parameters portNumber=%p'.split(' '),
};

/** Escapes percent signs in `text`, which ssh would otherwise expand as tokens. */
export function escapeSshTokens(text: string): string {
  return text.replaceAll('%', '%%');
}

/**
 * Builds a ProxyCommand option. ssh runs the value in a shell, so `commandArguments` are quoted here; the caller quotes
 * the whole option again for the user's shell.
 */
function buildProxyOption(commandArguments: string[]): string[] {
  return ['-o', `ProxyCommand=${join(commandArguments)}`];
}

/**
 * Builds the options that select a key. ssh expands `%` tokens in the path of `-i` but tests the unexpanded path first,
 * so such a path needs `-o`.
 */
export function buildIdentityOptions({ identity, identitiesOnly }: Partial<SshHop>): string[] {
  if (!identity) return [];
  return [
    ...(identitiesOnly ? ['-o', 'IdentitiesOnly=yes'] : []),
    ...(identity.includes('%')
      ? ['-o', `IdentityFile=${JSON.stringify(escapeSshTokens(identity))}`]
      : ['-i', identity]),
  ];
}

/** Builds the ProxyCommand for an AWS tunnel. Without `instanceId`, ssh's destination must be the instance ID. */
export function buildTunnelOption(tunnelType: TunnelType, awsFlags: string[], instanceId?: string): string[] {
  const commandArguments = TUNNEL_ARGUMENTS[tunnelType].map((argument) =>
    argument === '%h' && instanceId ? escapeSshTokens(instanceId) : argument,
  );
  return buildProxyOption(['aws', ...commandArguments, ...awsFlags.map(escapeSshTokens)]);
}

/** Builds the ProxyCommand that reaches `nextAddress` through the jump host of `ssh ...jumpArguments`. */
export function buildJumpProxyOption(jumpArguments: string[], nextAddress: string | undefined): string[] {
  // Only an IPv6 address needs the brackets, which cost another level of shell quoting.
  const forward = nextAddress === undefined || nextAddress.includes(':') ? '[%h]:%p' : '%h:%p';
  return buildProxyOption(['ssh', '-W', forward, ...jumpArguments.map(escapeSshTokens)]);
}

/** Formats the value of `-J`, which includes each jump host's user and port but not its key. */
export function formatJumpHosts(jumpHosts: SshHop[]): string {
  return jumpHosts
    .map(({ user, host, port = SSH_PORT }) => {
      const destination = formatSshDestination(user, host).replace(/[^@]*:[^@]*$/, '[$&]');
      return port === SSH_PORT ? destination : `${destination}:${Number(port)}`;
    })
    .join(',');
}

/** Builds `-J`, or nested ProxyCommands if one of `jumpHosts` needs its own `-i`. */
function buildJumpOptions(destination: SshHop, jumpHosts: SshHop[]): string[] {
  const lastJumpHost = jumpHosts.at(-1);
  if (!lastJumpHost) return [];
  if (!jumpHosts.some(({ identity }) => identity)) return ['-J', formatJumpHosts(jumpHosts)];
  // ssh passes -F on to the hosts of -J, but not to a ProxyCommand.
  const jumpArguments = buildSshArguments(
    { ...lastJumpHost, configFile: destination.configFile },
    jumpHosts.slice(0, -1),
  );
  return buildJumpProxyOption(jumpArguments, destination.address ?? destination.host);
}

/** Builds the arguments that log in to `destination` through `jumpHosts`, which are ordered nearest first. */
export function buildSshArguments(destination: SshHop, jumpHosts: SshHop[] = [], options: string[] = []): string[] {
  const { configFile, user, host, port = SSH_PORT, address } = destination;
  // An alias may have another Port in ssh_config, which only an explicit -p overrides.
  const isDefaultPort = port === SSH_PORT && !(address && destination.isPortExplicit);
  return [
    ...(configFile ? ['-F', configFile] : []),
    ...buildJumpOptions(destination, jumpHosts),
    ...options,
    ...buildIdentityOptions(destination),
    ...(isDefaultPort ? [] : ['-p', String(port)]),
    formatSshDestination(user, host),
  ];
}
