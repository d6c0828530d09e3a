import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { buildAwsScopeFlags, getKeyFilePath } from '../../engine/login/commands.ts';
import { findAcceptedKey, matchKey } from '../../engine/login/key.ts';
import {
  buildIdentityOptions,
  buildJumpProxyOption,
  buildTunnelOption,
  escapeSshTokens,
} from '../../engine/login/ssh-arguments.ts';
import { resolveLoginUser } from '../../engine/login/user.ts';
import { findDecisiveAttempt } from '../../engine/observation.ts';
import { createRuleContext } from '../../engine/rule-context.ts';
import { findConnectEndpoint } from '../../model/alternative-paths.ts';
import type { Evidence, Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { Network } from '../../model/network.ts';
import type { LocalKey } from '../../model/probe.ts';
import { parseTarget } from '../../model/target.ts';
import { type ClientSettings, expandTilde, isShellSafeHost, resolveHomeDirectory } from '../../sources/ssh/index.ts';
import { formatAwsOption } from '../../util/aws-option.ts';
import { InputError } from '../../util/input-error.ts';
import { type ConnectionHop, listConfigAddresses, planHops, resolveSettingsForAddress } from './hops.ts';
import { prepareLiveRun } from './prepare.ts';
import type { LiveRequest } from './request.ts';

/** The connection to one hop, as `ssh` must make it. */
export interface SshLogin {
  settings: ClientSettings;
  user?: string;
  port: number;
  /** Absolute paths of private keys. */
  identities: string[];
  /** Whether `identities` is known to suffice, so that no other key is offered. */
  identitiesOnly: boolean;
  /** `-o ProxyCommand=…`, or empty if ssh_config's proxy, if any, applies. */
  proxyOptions: string[];
  sshArguments: string[];
}

/** Returns the user and key that the host accepted or, without a login, those that AWS indicates. */
export function selectCredentials(network: Network, target: Target): { user?: string; key?: LocalKey } {
  const login = findDecisiveAttempt(target.probe)?.login;
  if (login) return { user: login.user, key: findAcceptedKey(target, login) };
  const { instance } = createRuleContext(network, target, 0);
  const match = matchKey(target.keys, instance);
  return {
    user: getKnownValue(resolveLoginUser(target, instance))?.value,
    key: match.kind === 'match' ? match.key : undefined,
  };
}

/**
 * Returns the config file to pass with `-F` if the home directory differs from ssh's. The probe's arguments then omit
 * interactive settings.
 */
function findExplicitConfigPath({ client, env, sshConfig }: LiveRequest): string | undefined {
  const home = resolveHomeDirectory(env);
  if (client === 'terraform' || !home.passwdPath) return undefined;
  const defaultPath = join(home.path, '.ssh', 'config');
  return sshConfig ?? (existsSync(defaultPath) ? defaultPath : undefined);
}

/** The result is independent of the working directory, so that a printed command works anywhere. */
function toAbsolutePath({ env }: LiveRequest, path: string): string {
  return resolve(expandTilde(path, resolveHomeDirectory(env)));
}

function buildBaseArguments(request: LiveRequest, settings: ClientSettings, hasProxyOption: boolean): string[] {
  const configPath = findExplicitConfigPath(request);
  const hostArguments = ['-o', `HostName=${escapeSshTokens(settings.hostName.value)}`, '--', settings.alias];
  const baseArguments = (configPath === undefined && settings.sshArguments) || [
    '-F',
    configPath ?? 'none',
    ...hostArguments,
  ];
  // ssh rejects -J together with a ProxyCommand.
  const replacedFlags = ['-l', '-i', ...(hasProxyOption ? ['-J'] : [])];
  return baseArguments.flatMap((argument, index) => {
    const flag = baseArguments[index - 1] ?? '';
    if (replacedFlags.includes(argument) || replacedFlags.includes(flag)) return [];
    return flag === '-F' && argument.toLowerCase() !== 'none' ? toAbsolutePath(request, argument) : argument;
  });
}

async function buildHopLogin(
  request: LiveRequest,
  hop: ConnectionHop,
  network: Network,
  target: Target,
  { proxyOptions, temporaryIdentity }: { proxyOptions: string[]; temporaryIdentity?: string },
): Promise<SshLogin> {
  const address = getKnownValue(target.host)?.value ?? hop.settings.hostName.value;
  const settings =
    address === hop.settings.hostName.value ? hop.settings : await resolveSettingsForAddress(request, hop, address);
  const { user, key } = selectCredentials(network, target);
  const login = findDecisiveAttempt(target.probe)?.login;
  if (login?.ephemeralKey?.outcome === 'accepted' && !temporaryIdentity) {
    throw new InputError(
      'bad-usage',
      'Only an ephemeral key was accepted, and only `sshwhy connect` without --print or --print-config can pass one to ssh.',
    );
  }
  if (key?.origin === 'connection' && !temporaryIdentity) {
    throw new InputError('bad-usage', "ssh needs the connection block's key as a file: set it with -i.");
  }
  const selectedPath = temporaryIdentity ?? getKeyFilePath(key);
  // A partial success may need a second key.
  const identitiesOnly = selectedPath !== undefined && login?.acceptedKey !== undefined && !login.partial;
  const givenPaths = identitiesOnly || (hop.isJump && !request.isForConnect) ? [] : request.identities;
  const identities = [...new Set([selectedPath ?? [], givenPaths].flat().map((path) => toAbsolutePath(request, path)))];
  const port = target.port.value;
  const baseArguments = buildBaseArguments(request, settings, proxyOptions.length > 0);
  // ssh uses the first value of an option.
  const sshArguments = [
    ...(user ? ['-l', user] : []),
    ...identities.flatMap((identity) => buildIdentityOptions({ identity, identitiesOnly })),
    ...(baseArguments.includes('-p') ? [] : ['-p', String(port)]),
    ...proxyOptions,
    ...baseArguments,
  ];
  return { settings, user, port, identities, identitiesOnly, proxyOptions, sshArguments };
}

function buildFirstProxyOptions({ jump, isForConnect }: LiveRequest, network: Network, target: Target): string[] {
  const { tunnelType, id } = target;
  if (!tunnelType) return isForConnect && jump === 'none' ? ['-o', 'ProxyCommand=none'] : [];
  const endpointId = tunnelType === 'eice' ? getKnownValue(findConnectEndpoint(network, id))?.id : undefined;
  const endpointFlags = endpointId ? formatAwsOption('instance-connect-endpoint-id', endpointId) : [];
  return buildTunnelOption(tunnelType, [...endpointFlags, ...buildAwsScopeFlags(target)], id);
}

/**
 * Builds the `ssh` login that repeats the one in `evidence`. Each jump host becomes a ProxyCommand, because `-J` can
 * neither resolve an instance ID nor select the key that the jump host accepted.
 *
 * @param temporaryIdentities Key files that replace the accepted keys, by target ID.
 */
export async function buildSshLogin(
  resolvedRequest: LiveRequest,
  evidence: Evidence,
  temporaryIdentities: Map<string, string> = new Map(),
): Promise<SshLogin> {
  const { network, targets } = evidence;
  const { query } = parseTarget(resolvedRequest.target);
  const instanceId = getKnownValue(targets.at(-1)?.instanceId);
  // ssh may insert its host argument, unquoted, into a shell command.
  const isUnsafeName = query.kind === 'name' && !isShellSafeHost(query.text);
  const safeQuery = isUnsafeName && instanceId ? parseTarget(instanceId).query : query;
  const hops = await planHops(resolvedRequest, safeQuery, listConfigAddresses(evidence));
  let login: SshLogin | undefined;
  for (const [index, target] of targets.entries()) {
    const hop = hops[index];
    if (!hop || hops.length !== targets.length) break;
    const proxyOptions = login
      ? buildJumpProxyOption(login.sshArguments, getKnownValue(target.host)?.value)
      : buildFirstProxyOptions(resolvedRequest, network, target);
    const temporaryIdentity = temporaryIdentities.get(target.id);
    login = await buildHopLogin(resolvedRequest, hop, network, target, { proxyOptions, temporaryIdentity });
  }
  if (!login) throw new InputError('bad-usage', 'The path to the host has changed: run the check again first.');
  return login;
}

export async function buildSshArguments(request: LiveRequest, evidence: Evidence): Promise<string[]> {
  return (await buildSshLogin((await prepareLiveRun(request)).resolvedRequest, evidence)).sshArguments;
}
