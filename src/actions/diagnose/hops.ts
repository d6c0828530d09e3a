import type { Evidence } from '../../model/evidence.ts';
import { type InstanceQuery, parseTarget } from '../../model/target.ts';
import type { DeclaredLogin } from '../../sources/ssh/index.ts';
import {
  type ClientSettings,
  expandTilde,
  parseHop,
  resolveClientSettings,
  resolveHomeDirectory,
} from '../../sources/ssh/index.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import type { LiveRequest } from './request.ts';

/** A longer chain is assumed to be a ProxyJump cycle. */
const MAX_JUMPS = 8;

/** One SSH connection in the chain: to a jump host or to the target. */
export interface ConnectionHop {
  /** The query that finds the host in AWS. */
  query: InstanceQuery;
  /** Whether ssh_config supplied the host name, which is then not a Name tag. */
  isAliased: boolean;
  settings: ClientSettings;
  isJump: boolean;
  /** The user and port that `-J` or ProxyJump specified for a jump host. */
  overrides?: { user?: string; port?: number };
  /** The IP address whose ssh_config blocks apply to this hop, instead of those of its name. */
  configuredAs?: string;
  key?: DeclaredLogin['key'];
  password?: string;
}

/** Each hop's `configuredAs`, target first, because a hop's settings affect only the hops before it. */
export type HopConfigAddresses = (string | undefined)[];

function createHop(
  targetQuery: InstanceQuery,
  settings: ClientSettings,
  login: DeclaredLogin,
  isJump: boolean,
): ConnectionHop {
  const hostName = settings.hostName.value;
  const isAliased = hostName.toLowerCase() !== settings.alias.toLowerCase();
  const { user = settings.user, port = settings.port, key, password } = login;
  const query = isAliased ? parseTarget(hostName).query : targetQuery;
  return { query, isAliased, settings: { ...settings, user, port }, isJump, key, password };
}

function getQueryHost(query: InstanceQuery): string {
  if (query.kind === 'address') return query.address;
  return query.kind === 'id' && query.text.startsWith('arn:') ? query.id : query.text;
}

async function createJumpHop(
  request: LiveRequest,
  jump: string,
  configuredAs: string | undefined,
): Promise<ConnectionHop> {
  const { host, ...overrides } = parseHop(jump);
  const { query } = parseTarget(host);
  const settings = await resolveClientSettings(request, configuredAs ?? getQueryHost(query), overrides);
  if (request.isForConnect && request.identities.length > 0) {
    // Added to the jump host's own keys, which `settings.identities` would disable.
    const { configuredIdentities, defaultIdentities = configuredIdentities } = settings;
    const home = resolveHomeDirectory(request.env);
    settings.configuredIdentities = [
      ...request.identities.map((path) => expandTilde(path, home)),
      ...defaultIdentities,
    ];
  }
  // Terraform's bastion falls back to the target's password and key. OpenSSH does not share them between hops.
  const inheritedLogin = settings.name === 'terraform' && {
    password: request.env.SSHWHY_PASSWORD,
    key: request.identityTexts?.[0],
  };
  return {
    ...createHop(query, settings, { ...inheritedLogin, ...request.declared?.bastion }, true),
    overrides,
    configuredAs,
  };
}

/**
 * Prepends the jump hosts of `hops[0]`. As in OpenSSH, only the first hop of a chain uses its own ProxyJump or
 * ProxyCommand.
 */
async function prependJumpHops(
  request: LiveRequest,
  hops: [ConnectionHop, ...ConnectionHop[]],
  addresses: HopConfigAddresses,
): Promise<ConnectionHop[]> {
  const { jumps } = hops[0].settings;
  const firstHopIndex = hops.length + jumps.length - 1;
  const [firstHop, ...otherHops] = await Promise.all(
    jumps.map((jump, index) => createJumpHop(request, jump, addresses[firstHopIndex - index])),
  );
  if (!firstHop) return hops;
  if (otherHops.length + hops.length > MAX_JUMPS) {
    const message = `The path to ${hops.at(-1)?.settings.alias} has more than ${MAX_JUMPS} jump hosts: check the ProxyJump of ${firstHop.settings.alias} for a cycle.`;
    throw new InputError('bad-usage', escapeUnprintable(message));
  }
  return prependJumpHops(request, [firstHop, ...otherHops, ...hops], addresses);
}

export function listConfigAddresses(evidence: Evidence | undefined): HopConfigAddresses {
  return evidence?.targets.map(({ sshConfigHost }) => sshConfigHost).reverse() ?? [];
}

/**
 * Thrown to restart the run, because the ssh_config blocks for an instance's IP address may set another user, key, port
 * or proxy.
 */
export class RestartWithAddressError extends Error {
  readonly hop: ConnectionHop;
  readonly address: string;

  constructor(hop: ConnectionHop, address: string) {
    super(`ssh_config has settings for ${address}`);
    this.hop = hop;
    this.address = address;
  }
}

/** Checks whether ssh_config has blocks for the instance's `address`, and none specific to the given ID or Name tag. */
export async function isConfiguredByAddress(
  request: LiveRequest,
  hop: ConnectionHop,
  address: string,
): Promise<boolean> {
  const { configLines: nameLines, alias } = hop.settings;
  if (!nameLines || request.via || hop.isAliased || hop.configuredAs) return false;
  const { configLines: addressLines = [], jumps } = await resolveClientSettings(request, address, hop.overrides);
  // A block that routes a whole address range through this jump host does not apply to the jump host itself.
  if (hop.isJump && jumps.some((jump) => parseHop(jump).host === alias)) return false;
  return addressLines.length > nameLines.length && nameLines.every((line) => addressLines.includes(line));
}

/** Another tool passes its host to ssh, which resolves no Name tag, and an instance ID only through a ProxyCommand. */
function toHostNameHop({ via }: LiveRequest, hop: ConnectionHop): ConnectionHop {
  const { query, settings } = hop;
  const isUnresolvable = query.kind === 'id' && !settings.proxyCommand && !via;
  return { ...hop, isAliased: true, query: isUnresolvable ? { kind: 'name', text: query.text } : query };
}

/** Returns the hops in connection order. The last one is the target. */
export async function planHops(
  request: LiveRequest,
  query: InstanceQuery,
  addresses: HopConfigAddresses,
): Promise<ConnectionHop[]> {
  const [configuredAs] = addresses;
  const { memberInstance } = request;
  const hopQuery: InstanceQuery = memberInstance ? { kind: 'id', text: memberInstance.id, ...memberInstance } : query;
  let configuredSettings = await resolveClientSettings(request, configuredAs ?? getQueryHost(query));
  // A proxy or a tunnel identifies the host by name, and a group's name would select the same host for every member.
  if (memberInstance && !configuredAs && (request.via || configuredSettings.proxyCommand)) {
    const { user, port, identities } = configuredSettings;
    const instanceSettings = await resolveClientSettings(request, memberInstance.id);
    configuredSettings = { ...instanceSettings, user: user ?? instanceSettings.user, port, identities };
  }
  // ssh itself may keep ssh_config's ProxyCommand despite `-J none`.
  const ignoresProxy = request.via || (request.isForConnect && request.jump === 'none');
  const settings = ignoresProxy ? { ...configuredSettings, jumps: [], proxyCommand: undefined } : configuredSettings;
  const password = request.env.SSHWHY_PASSWORD || request.declared?.password;
  const key = request.identityTexts?.[0] ?? request.declared?.key;
  const hop = { ...createHop(hopQuery, settings, { key, password }, false), configuredAs };
  return prependJumpHops(request, [request.declared?.command ? toHostNameHop(request, hop) : hop], addresses);
}

/**
 * Returns the settings for connecting to `address` when the instance was given by ID or Name tag, which ssh cannot
 * resolve.
 */
export async function resolveSettingsForAddress(
  request: LiveRequest,
  { settings, isJump }: ConnectionHop,
  address: string,
): Promise<ClientSettings> {
  // Through a tunnel, ssh identifies the host by the given name, because a private IP is not unique across VPCs.
  if (request.via) return settings;
  const { proxyCommand, sshArguments, user, port } = settings;
  // A ProxyCommand that applies to every host needs the address. One specific to this name, such as Session Manager's,
  // does not.
  const overrides = isJump ? { user: user?.value, port: port.value } : undefined;
  const addressProxyCommand = proxyCommand && (await resolveClientSettings(request, address, overrides)).proxyCommand;
  if (proxyCommand && !addressProxyCommand) return settings;
  return {
    ...settings,
    hostName: { value: address, origin: { kind: 'aws' } },
    proxyCommand: addressProxyCommand,
    sshArguments: sshArguments && ['-o', `HostName=${address}`, ...sshArguments],
  };
}
