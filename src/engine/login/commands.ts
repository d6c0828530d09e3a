import { join } from 'shlex';
import { SSH_PORT } from '../../model/defaults.ts';
import { describeSource, type SshHop, type Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { LocalKey } from '../../model/probe.ts';
import { isFromFlag } from '../../model/setting-origin.ts';
import { formatAwsOption } from '../../util/aws-option.ts';
import { buildSshArguments, buildTunnelOption, formatJumpHosts } from './ssh-arguments.ts';

export function buildAwsScopeFlags({ instanceId, scope }: Target): string[] {
  if (typeof instanceId !== 'string' || !scope) return [];
  return [
    ...formatAwsOption('region', scope.region.value),
    ...(scope.profile ? formatAwsOption('profile', scope.profile.value) : []),
  ];
}

function buildPortFlag({ port }: Target): string[] {
  return port.value === SSH_PORT ? [] : ['-p', String(port.value)];
}

function buildJumpFlag({ jumpHosts, tunnelType }: Target): string[] {
  return jumpHosts && !tunnelType ? ['-J', formatJumpHosts(jumpHosts)] : [];
}

/** Prefixes `destination` with `--` if it would otherwise be parsed as an option. */
export function toOperandArguments(destination: string): string[] {
  return destination.startsWith('-') ? ['--', destination] : [destination];
}

/** Returns the path of `key` for `-i`. Keys from an agent or a connection block have none. */
export function getKeyFilePath(key: LocalKey | undefined): string | undefined {
  return key?.origin === 'agent' || key?.origin === 'connection' ? undefined : key?.label;
}

/** Converts `target` to an ssh hop. An alias is kept, because its ssh_config block may set the key or ProxyCommand. */
export function toSshHop(target: Target, user: string | undefined): SshHop {
  const { tunnelType, sshAlias, port, sshConfigFile: configFile } = target;
  const address = getKnownValue(target.host)?.value;
  const hop = { user, port: port.value, isPortExplicit: isFromFlag(port, '-p'), configFile };
  if (tunnelType) return { ...hop, host: target.id };
  return sshAlias ? { ...hop, host: sshAlias, address } : { ...hop, host: address };
}

export function buildSshCommand(target: Target, user: string, identity?: string, options: string[] = []): string {
  const { tunnelType, jumpHosts } = target;
  const destination = { ...toSshHop(target, user), identity };
  const sshArguments = tunnelType
    ? buildSshArguments(destination, [], [...buildTunnelOption(tunnelType, buildAwsScopeFlags(target)), ...options])
    : buildSshArguments(destination, jumpHosts, options);
  return join(['ssh', ...sshArguments]);
}

export function buildSshwhyCommand(
  target: Target,
  user: string | undefined,
  identity?: string,
  subcommand: string[] = [],
): string {
  // The instance ID alone would select its public IP.
  const address =
    target.destination?.kind === 'public' || target.tunnelType ? undefined : getKnownValue(target.host)?.value;
  const name = target.sshAlias ?? address ?? target.id;
  return join([
    'sshwhy',
    ...subcommand,
    ...buildAwsScopeFlags(target),
    ...(target.tunnelType ? ['--via', target.tunnelType] : []),
    ...(target.sshConfigFile ? ['-F', target.sshConfigFile] : []),
    ...buildJumpFlag(target),
    ...(target.client && target.client !== 'openssh' ? ['--client', target.client] : []),
    ...(identity ? ['-i', identity] : []),
    ...buildPortFlag(target),
    ...toOperandArguments(user ? `${user}@${name}` : name),
  ]);
}

export function buildSourceFlag(target: Target): string[] {
  const source = getKnownValue(target.source);
  return source && isFromFlag(source) ? ['--source', describeSource(source.value)] : [];
}

/** Builds the sshwhy command with `leadingArguments` for the same user, key and source as `target`. */
export function buildRerunCommand(target: Target, leadingArguments: string[]): string {
  const keyPath = getKeyFilePath(getKnownValue(target.keys)?.find(({ origin }) => origin === 'identity'));
  return buildSshwhyCommand(target, target.user?.value, keyPath, [...leadingArguments, ...buildSourceFlag(target)]);
}
