import type { ClientSettings } from '../client.ts';
import type { ConnectionOverrides } from './overrides.ts';

export function buildOverrideArguments(
  { host, user, port, jumps, options = [] }: ConnectionOverrides,
  configPath: string | undefined,
  identities: string[],
): string[] {
  return [
    ...(configPath === undefined ? [] : ['-F', configPath]),
    ...(user ? ['-l', user.value] : []),
    ...(port ? ['-p', String(port.value)] : []),
    ...(jumps ? ['-J', jumps.join(',') || 'none'] : []),
    ...identities.flatMap((path) => ['-i', path]),
    ...options.flatMap(({ keyword, value }) => ['-o', `${keyword}=${value}`]),
    '--',
    host.value,
  ];
}

/**
 * Builds arguments that pass every setting explicitly, for when ssh would resolve `~` and its default files in a
 * different home directory. Returns `undefined` with jump hosts, to which ssh passes no options.
 */
export function buildExplicitSshArguments(settings: ClientSettings, defaultKeys: string[]): string[] | undefined {
  if (settings.jumps.length > 0) return undefined;
  const { algorithms, identities, configuredIdentities, knownHostsFiles, agentSocket } = settings;
  const escapeTokens = (text: string): string => text.replaceAll('%', '%%');
  const quotePath = (text: string): string => JSON.stringify(escapeTokens(text));
  const keys = [...identities, ...configuredIdentities];
  const options: Record<string, string | string[] | undefined> = {
    HostName: escapeTokens(settings.hostName.value),
    IdentityFile: (keys.length > 0 ? keys : defaultKeys).map(quotePath),
    CertificateFile: settings.certificateFiles.map(quotePath),
    IdentitiesOnly: settings.identitiesOnly ? 'yes' : 'no',
    IdentityAgent: agentSocket ? quotePath(agentSocket) : 'none',
    UserKnownHostsFile: knownHostsFiles.map(quotePath).join(' ') || 'none',
    AddressFamily: settings.family && (settings.family === 4 ? 'inet' : 'inet6'),
    BindAddress: settings.bindAddress,
    BindInterface: settings.bindInterface,
    RequiredRSASize: settings.minRsaBits?.toString(),
    ConnectTimeout: settings.connectTimeoutSeconds?.toString(),
    HostKeyAlias: settings.hostKeyAlias,
    PreferredAuthentications: settings.methods.join(','),
    ProxyCommand: settings.proxyCommand && escapeTokens(settings.proxyCommand),
    KexAlgorithms: algorithms?.kex.join(','),
    // The expanded list would disable ssh's preference for the key types in known_hosts.
    HostKeyAlgorithms: settings.hostKeyAlgorithmsOption,
    PubkeyAcceptedKeyTypes: settings.keyAlgorithms?.join(','),
    Ciphers: algorithms?.cipher.join(','),
    MACs: algorithms?.mac.join(','),
    ...settings.systemSshOptions,
  };
  return [
    ...['-F', 'none', '-p', String(settings.port.value)],
    ...(settings.user ? ['-l', settings.user.value] : []),
    ...Object.entries(options).flatMap(([name, values]) =>
      [values || []].flat().flatMap((value) => ['-o', `${name}=${value}`]),
    ),
    '--',
    settings.alias,
  ];
}
