import { existsSync, statSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import type { Sourced } from '../../../model/fact.ts';
import { isOpenSshAtLeast } from '../../../model/openssh-version.ts';
import type { SettingOrigin } from '../../../model/setting-origin.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import type { Environment } from '../../../util/environment.ts';
import { InputError } from '../../../util/input-error.ts';
import { MAX_CONFIG_FILE_BYTES } from '../../../util/read-file.ts';
import { escapeUnprintable } from '../../../util/text.ts';
import type { ClientRequest, ClientSettings } from '../client.ts';
import { type EffectiveSshConfig, loadEffectiveConfig } from './effective-config.ts';
import {
  abbreviateHomePath,
  getDefaultAgentSocket,
  type HomeDirectory,
  remapHomePath,
  resolveHomeDirectory,
} from './home.ts';
import { type ConnectionOverrides, DEFAULT_PORT } from './overrides.ts';
import { parseSessionSettings } from './session-settings.ts';
import { buildExplicitSshArguments, buildOverrideArguments } from './ssh-arguments.ts';
import { findSystemSshOptions } from './system-ssh-options.ts';
import { buildConfigTokens, expandCommandTokens, expandPathTokens } from './tokens.ts';
import { isShellSafeHost, parseJumps } from './validation.ts';

/** The authentication methods in ssh's order, each with the keyword that enables or disables it. */
const AUTH_METHOD_KEYWORDS = new Map([
  ['publickey', 'pubkeyauthentication'],
  ['keyboard-interactive', 'kbdinteractiveauthentication'],
  ['password', 'passwordauthentication'],
]);
const DISABLED_VALUES = ['no', 'false'];
const ADDRESS_FAMILIES: Record<string, ClientSettings['family']> = { inet: 4, inet6: 6 };
const STRICT_HOST_KEY_MODES: Record<string, ClientSettings['strictHostKeyChecking']> = {
  true: 'yes',
  false: 'no',
  'accept-new': 'accept-new',
};

function buildDefaultSettings(
  { identities, env }: ClientRequest,
  overrides: ConnectionOverrides,
  home: HomeDirectory,
): ClientSettings {
  return {
    name: 'openssh',
    alias: overrides.host.value,
    hostName: overrides.host,
    port: overrides.port ?? DEFAULT_PORT,
    user: overrides.user ?? null,
    // ssh does not pass -i on to a jump host.
    identities: overrides.isJumpHost ? [] : identities,
    configuredIdentities: [],
    certificateFiles: [],
    identitiesOnly: false,
    agentSocket: getDefaultAgentSocket(env),
    methods: [...AUTH_METHOD_KEYWORDS.keys()],
    knownHostsFiles: ['known_hosts', 'known_hosts2'].map((name) => join(home.path, '.ssh', name)),
    strictHostKeyChecking: 'ask',
    jumps: overrides.jumps ?? [],
  };
}

function resolveAgentSocket(
  setting: string | undefined,
  env: Environment,
  resolvePath: (path: string) => string,
): string | undefined {
  if (setting === 'none') return undefined;
  if (setting === undefined || setting === 'SSH_AUTH_SOCK') return getDefaultAgentSocket(env);
  return setting.startsWith('$') ? env[setting.slice(1)] || undefined : resolvePath(setting);
}

function applyEffectiveConfig(
  defaults: ClientSettings,
  overrides: ConnectionOverrides,
  effectiveSshConfig: EffectiveSshConfig,
  env: Environment,
): ClientSettings {
  const home = resolveHomeDirectory(env);
  const getValues = (keyword: string): string[] =>
    (effectiveSshConfig.values.get(keyword) ?? []).filter((value) => value !== 'none');
  const getValue = (keyword: string): string | undefined => getValues(keyword)[0];
  const getList = (keyword: string): string[] => getValue(keyword)?.split(',') ?? [];
  /** Lists the options and ssh_config lines that set `keyword`, in order of precedence. */
  const findLines = (keyword: string): { argument: string; origin: SettingOrigin }[] => [
    ...(overrides.options ?? [])
      .filter((option) => option.keyword === keyword)
      .map(({ value, origin }) => ({ argument: value, origin })),
    ...effectiveSshConfig.lines
      .filter((line) => line.keyword === keyword)
      .map(({ argument, file, line }) => ({
        argument,
        origin: { kind: 'file', path: abbreviateHomePath(file, home), line } as const,
      })),
  ];
  /** Returns `undefined` if `value` is only ssh's default. */
  const attachOrigin = <T>(keyword: string, value: T, fallback: T): Sourced<T> | undefined => {
    const lines = findLines(keyword);
    const line = lines.find(({ argument }) => argument === String(value)) ?? lines[0];
    if (line) return { value, origin: line.origin };
    return value === fallback ? undefined : { value, origin: { kind: 'ssh-config' } };
  };
  /** ssh prints these paths with `~` already expanded. */
  const resolveHomePath = (keyword: string, path: string): string =>
    findLines(keyword).some(({ argument }) => argument.includes(path)) ? path : remapHomePath(path, home);
  // Paths are separated by spaces, and may also contain spaces.
  const getFileList = (keyword: string): string[] =>
    (getValue(keyword)?.split(/ (?=[/~]|[A-Za-z]:|__PROGRAMDATA__)/) ?? []).map((path) =>
      resolveHomePath(keyword, path),
    );

  const { alias } = defaults;
  const [hostName = alias, user = home.user, hostKeyAlias] = ['hostname', 'user', 'hostkeyalias'].map(getValue);
  const [proxyJump, proxyCommand] = ['proxyjump', 'proxycommand'].map(getValue);
  const port = Number(getValue('port'));
  const jump = proxyJump?.replace(/^.*[,@]|:\d+$|[[\]]/g, '');
  const tokens = buildConfigTokens(
    { alias, hostName, port, user, hostKeyAlias, jump },
    { home: home.path, user: home.user },
  );
  const expandPaths = (setting: string): string[] =>
    getValues(setting.toLowerCase()).map((path) => expandPathTokens(path, tokens, env, setting));
  const agent = resolveAgentSocket(effectiveSshConfig.values.get('identityagent')?.[0], env, (path) =>
    resolveHomePath('identityagent', path),
  );
  const batchMode = getValue('batchmode') === 'yes';
  const allowsPassword = !batchMode && getValue('numberofpasswordprompts') !== '0';
  const isMethodEnabled = (method: string): boolean => {
    const keyword = AUTH_METHOD_KEYWORDS.get(method);
    return (
      keyword !== undefined &&
      !DISABLED_VALUES.includes(getValue(keyword) ?? '') &&
      (method === 'publickey' || allowsPassword)
    );
  };
  const hostKeyAlgorithmsOption = findLines('hostkeyalgorithms')[0]?.argument;
  // A value that only modifies the default list keeps the known_hosts preference; `^` does so from 10.7.
  const listModifier = isOpenSshAtLeast(effectiveSshConfig.version, 10, 7) ? /^["']?[-+^]/ : /^["']?[-+]/;
  const preferredMethods = getValue('preferredauthentications')
    ? getList('preferredauthentications')
    : defaults.methods;

  return {
    ...defaults,
    hostName: attachOrigin('hostname', hostName, alias.toLowerCase() === hostName ? hostName : alias) ?? overrides.host,
    port: overrides.port ?? attachOrigin('port', port, DEFAULT_PORT.value) ?? DEFAULT_PORT,
    user: overrides.user ?? attachOrigin('user', user, home.user) ?? null,
    // Without any IdentityFile, ssh lists its default files.
    configuredIdentities: findLines('identityfile').length > 0 ? expandPaths('IdentityFile') : [],
    defaultIdentities: findLines('identityfile').length > 0 ? undefined : expandPaths('IdentityFile'),
    certificateFiles: expandPaths('CertificateFile'),
    identitiesOnly: getValue('identitiesonly') === 'yes',
    agentSocket: agent,
    methods: preferredMethods.filter(isMethodEnabled),
    algorithms: {
      kex: getList('kexalgorithms'),
      hostKey: getList('hostkeyalgorithms'),
      cipher: getList('ciphers'),
      mac: getList('macs'),
    },
    // The option was named PubkeyAcceptedKeyTypes before OpenSSH 8.5.
    keyAlgorithms: (getValue('pubkeyacceptedalgorithms') ?? getValue('pubkeyacceptedkeytypes'))?.split(','),
    hostKeyAlgorithmsOption,
    hasFixedHostKeyOrder: hostKeyAlgorithmsOption !== undefined && !listModifier.test(hostKeyAlgorithmsOption),
    knownHostsFiles: [...getFileList('userknownhostsfile'), ...getFileList('globalknownhostsfile')],
    hostKeyAlias,
    family: ADDRESS_FAMILIES[getValue('addressfamily') ?? ''],
    bindAddress: getValue('bindaddress'),
    bindInterface: getValue('bindinterface'),
    minRsaBits: Number(getValue('requiredrsasize')) || undefined,
    connectTimeoutSeconds: Number(getValue('connecttimeout')) || undefined,
    batchMode,
    session: parseSessionSettings(effectiveSshConfig),
    systemSshOptions: findSystemSshOptions(effectiveSshConfig, hostName, env),
    // In batch mode ssh cannot prompt, so it rejects an unknown host key.
    strictHostKeyChecking:
      STRICT_HOST_KEY_MODES[getValue('stricthostkeychecking') ?? ''] ?? (batchMode ? 'yes' : 'ask'),
    jumps: overrides.jumps ?? (proxyJump ? parseJumps(expandCommandTokens(proxyJump, tokens, 'ProxyJump')) : []),
    proxyCommand: proxyCommand && expandCommandTokens(proxyCommand, tokens, 'ProxyCommand'),
  };
}

/**
 * Rejects paths that ssh mishandles: it treats a directory as an empty file, and reads a device until memory runs out.
 */
function validateConfigFile(path: string): void {
  const createError = (message: string): InputError => new InputError('bad-ssh-config', escapeUnprintable(message));
  if (path === devNull) return;
  if (!existsSync(path)) throw createError(`The -F file ${path} does not exist.`);
  const stats = statSync(path);
  if (!stats.isFile() && !stats.isFIFO()) throw createError(`The -F path ${path} is a directory or a device.`);
  if (stats.size > MAX_CONFIG_FILE_BYTES)
    throw createError(`The -F file ${path} exceeds ${MAX_CONFIG_FILE_BYTES / 2 ** 20} MiB.`);
}

export async function resolveOpenSshSettings(
  request: ClientRequest,
  overrides: ConnectionOverrides,
): Promise<ClientSettings> {
  const home = resolveHomeDirectory(request.env);
  const defaults = buildDefaultSettings(request, overrides, home);
  const explicitConfigPath = request.sshConfig?.replace(/^~(?=\/)/, () => home.path);
  if (explicitConfigPath !== undefined && explicitConfigPath.toLowerCase() !== 'none')
    validateConfigFile(explicitConfigPath);
  if (!isShellSafeHost(defaults.alias)) return defaults;

  const defaultConfigPath = join(home.path, '.ssh', 'config');
  const file = explicitConfigPath ?? (existsSync(defaultConfigPath) ? defaultConfigPath : 'none');
  // -F also disables the system-wide file and the permission check, so it is omitted when ssh can find the file itself.
  const configArgument = explicitConfigPath !== undefined || home.passwdPath ? file : undefined;
  const effectiveSshConfig = await loadEffectiveConfig(buildOverrideArguments(overrides, configArgument, []), request);
  if (!effectiveSshConfig && request.declared?.command)
    throw new InputError('bad-usage', '--inventory requires the ssh command, which Ansible runs; it was not found.');
  if (!effectiveSshConfig)
    return file.toLowerCase() === 'none' ? defaults : { ...defaults, unreadConfig: abbreviateHomePath(file, home) };

  const settings = applyEffectiveConfig(defaults, overrides, effectiveSshConfig, request.env);
  if (request.declared?.command) {
    // Without a terminal, ssh can ask neither for a passphrase nor about an unknown host key.
    settings.batchMode = true;
    if (settings.strictHostKeyChecking === 'ask') settings.strictHostKeyChecking = 'yes';
    // The other tool does not fall back to the AMI's user.
    settings.user ??= {
      value: effectiveSshConfig.values.get('user')?.[0] ?? home.user,
      origin: { kind: 'client-default', name: 'ssh' },
    };
  }
  const listedKeys = (effectiveSshConfig.values.get('identityfile') ?? []).map((path) =>
    path.replace(/^~/, () => home.path),
  );
  const sshArguments = home.passwdPath
    ? buildExplicitSshArguments(settings, listedKeys)
    : buildOverrideArguments(overrides, configArgument, defaults.identities);
  return {
    ...settings,
    sshArguments,
    configLines: effectiveSshConfig.lines.map(formatSourceLocation),
  };
}
