import { isIpAddress, isPublicAddress, normalizeCidr } from '../../../model/address.ts';
import { inferDestinationKind } from '../../../model/destination.ts';
import { type Destination, getSourceCidr, type Target } from '../../../model/evidence.ts';
import { createMissingFact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ConnectionBlockIssue, ProvisionerConnection } from '../../../model/iac.ts';
import { lookUpResource } from '../../../model/network.ts';
import { isFromFlag } from '../../../model/setting-origin.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { deduplicateBy } from '../../../util/collections.ts';
import { isArgumentSet } from '../aws/arguments.ts';
import type { ResolvedHost } from '../aws/model.ts';
import { resolveProviderScope } from '../aws/provider-scope.ts';
import type { ResourceInstance } from '../configuration.ts';
import { type ConnectionHop, type ConnectionSettings, isWinRm, listAllConnections } from '../connection-settings.ts';
import type { TerraformPlan } from '../plan/index.ts';
import { DEFAULT_CONNECTION_PORT, findConnectionArgumentIssues, resolveConnectionPort } from './arguments.ts';
import { type ConnectionCaller, findDataSourceInstanceId } from './caller.ts';
import { applyDnsResolution } from './dns.ts';
import {
  findHostAddressIssue,
  findIsolatedVpc,
  findPlatformIssue,
  findTargetElasticIp,
  type InstanceHost,
  type ModelContext,
  resolveConnectionHost,
} from './host.ts';
import { buildConnectionLogin } from './login.ts';
import { findConnectionDowngradeReason, findExistenceDowngrade, type WorstCaseStateBuilder } from './timing.ts';

export interface TargetContext extends ModelContext {
  caller: ConnectionCaller;
  buildWorstCaseState: WorstCaseStateBuilder;
  plan?: TerraformPlan;
  requireSsh: boolean;
  env: NodeJS.ProcessEnv;
  /** Absent if no local command can open a connection. */
  buildCommandTargets?: (context: TargetContext) => ConnectionTarget[];
}

export type ConnectionTarget = Target & { connection: ProvisionerConnection };

const HOST_ARGUMENTS: Record<ConnectionHop, string> = { host: 'host', bastion: 'bastion_host' };
/** The keys ignored when comparing connections: source locations and the preceding provisioner. */
const IGNORED_KEYS = ['location', 'hostLocation', 'earlierProvisioner', 'line'];
const NO_LOGIN = { user: null, localUser: 'root', keys: createMissingFact('no connection block specifies a key') };

function getTargetScope(resource: ResourceInstance | undefined): Target['scope'] {
  if (!resource) return null;
  const { provider, region } = resolveProviderScope(resource);
  return typeof region === 'string'
    ? { region: { value: region, origin: { kind: 'provider', name: provider } } }
    : null;
}

/** Returns the issue that prevents the network path of `hop` from being evaluated, if any. */
function findEvaluationBlocker(
  settings: ConnectionSettings,
  hop: ConnectionHop,
  host: ResolvedHost,
): ConnectionBlockIssue | undefined {
  const argument = HOST_ARGUMENTS[hop];
  const location = settings.getLocation(argument);
  const value = settings.get(argument);
  if (!settings.isDeclared) return { code: 'connection-incomplete', missingItem: 'connection', location };
  if (isWinRm(settings)) return { code: 'winrm-not-judged', location: settings.getLocation('type') };
  if (!settings.getSyntax(argument)) return { code: 'connection-incomplete', missingItem: 'host', location };
  if (!isArgumentSet(value)) return { code: 'host-empty', location, cause: { kind: 'unset', isNull: value === null } };
  if (host.kind === 'other') return { code: 'host-not-in-configuration', location };
  if (host.kind === 'unassociated') return { code: 'elastic-ip-unassociated', elasticIp: host.address, location };
  if (host.kind === 'unknown')
    return { code: 'connection-unknown', argument, reason: host.reason, input: host.input, location };
  const port = resolveConnectionPort(settings, hop);
  const type = settings.get('type');
  if (type instanceof Unknown)
    return { code: 'connection-unknown', argument: 'type', reason: type.reason, input: type.input, location };
  if (!isMissing(port)) return undefined;
  return {
    code: 'connection-unknown',
    argument: 'port',
    reason: port.missing,
    input: port.input,
    location: settings.getLocation('port'),
  };
}

function describeHost(settings: ConnectionSettings, argument: string, host: ResolvedHost): Target['host'] {
  const value = settings.get(argument);
  const reference =
    host.kind === 'instance' && host.reference && `${host.reference.address}.${host.reference.attribute}`;
  const text = typeof value === 'string' ? value : reference;
  return text
    ? { value: text, origin: { kind: 'connection-argument', name: argument } }
    : createMissingFact('it is known only after apply');
}

function analyzePath(
  { configuration, model, buildWorstCaseState }: TargetContext,
  settings: ConnectionSettings,
  hop: ConnectionHop,
  host: InstanceHost,
  { source }: ConnectionCaller,
): Partial<ProvisionerConnection> {
  const { resource, when } = settings;
  const sourceValue = getKnownValue(source)?.value;
  const instanceIds = sourceValue?.kind === 'instance' ? [host.instanceId, sourceValue.instanceId] : [host.instanceId];
  const provisioningState = model.buildProvisioningState(resource, when, instanceIds);
  const endpoint = { configuration, model, settings, host, provisioningState, argument: HOST_ARGUMENTS[hop] };
  const port = getKnownValue(resolveConnectionPort(settings, hop));
  const inheritsPort =
    hop === 'bastion' && port?.value !== DEFAULT_CONNECTION_PORT.value && !Number(settings.get('bastion_port'));
  return {
    provisioningState,
    destroyState: when === 'destroy' ? buildWorstCaseState(resource, instanceIds) : undefined,
    issues: [findHostAddressIssue(endpoint), findPlatformIssue(endpoint)].filter((issue) => issue !== undefined),
    targetElasticIp: findTargetElasticIp(endpoint),
    isolatedVpc: findIsolatedVpc(endpoint),
    inheritedPort: inheritsPort ? settings.getLocation('port') : undefined,
  };
}

function buildHopTarget(
  context: TargetContext,
  settings: ConnectionSettings,
  hop: ConnectionHop,
  caller: ConnectionCaller,
): ConnectionTarget {
  const { resource, location, when } = settings;
  const argument = HOST_ARGUMENTS[hop];
  const sourceValue = getKnownValue(caller.source)?.value;
  const sourceInstanceId = sourceValue?.kind === 'instance' ? sourceValue.instanceId : undefined;
  const resolvedHost = applyDnsResolution(
    context,
    settings,
    resolveConnectionHost(context, settings.get(argument)),
    sourceInstanceId,
  );
  const blocker = findEvaluationBlocker(settings, hop, resolvedHost);
  const host = resolvedHost.kind === 'instance' && !blocker ? resolvedHost : undefined;
  const path = host ? analyzePath(context, settings, hop, host, caller) : {};
  const usesSsh = settings.isDeclared && !isWinRm(settings);
  const argumentIssues = hop === 'host' && usesSsh ? findConnectionArgumentIssues(settings, context.env) : [];
  const { source, ...callerFacts } = caller;
  const port = resolveConnectionPort(settings, hop);
  return {
    id: hop === 'bastion' && host ? host.instanceId : resource.address,
    instanceId: host?.instanceId ?? null,
    scope: getTargetScope(host && context.configuration.findResource(host.instanceId)),
    host: describeHost(settings, argument, resolvedHost),
    destination: host?.destination ?? null,
    port: getKnownValue(port) ?? DEFAULT_CONNECTION_PORT,
    source,
    ...NO_LOGIN,
    ...(usesSsh && buildConnectionLogin(settings, hop, context)),
    probe: null,
    connection: {
      resource: resource.address,
      location,
      hostLocation: settings.getLocation(argument),
      role: hop,
      when,
      downgradeReason: findConnectionDowngradeReason(context, settings),
      isPortUnknown: isMissing(port) || undefined,
      ...callerFacts,
      ...path,
      issues: [...(blocker ? [blocker] : []), ...(path.issues ?? []), ...argumentIssues],
    },
  };
}

function buildBastionCaller({ configuration, model }: TargetContext, settings: ConnectionSettings): ConnectionCaller {
  const value = settings.get('bastion_host');
  const bastion = model.resolveHost(value);
  const origin = { kind: 'bastion' } as const;
  const instanceId = bastion.kind === 'instance' ? bastion.instanceId : findDataSourceInstanceId(configuration, value);
  if (instanceId) return { source: { value: { kind: 'instance', instanceId }, origin } };
  const cidr = typeof value === 'string' && isIpAddress(value) && !isPublicAddress(value) && normalizeCidr(value);
  if (cidr) return { source: { value: { kind: 'cidr', cidr }, origin } };
  return {
    relay: 'bastion',
    source: createMissingFact('the connection comes from a bastion that is not an instance in this configuration'),
  };
}

export function buildHopTargets(context: TargetContext, settings: ConnectionSettings): ConnectionTarget[] {
  const usesProxy = isArgumentSet(settings.get('proxy_host'));
  const caller: ConnectionCaller = usesProxy
    ? { relay: 'proxy', source: createMissingFact("the connection comes from the proxy's IP address") }
    : context.caller;
  if (isWinRm(settings) || !isArgumentSet(settings.get('bastion_host')))
    return [buildHopTarget(context, settings, 'host', caller)];
  return [
    buildHopTarget(context, settings, 'host', buildBastionCaller(context, settings)),
    buildHopTarget(context, settings, 'bastion', caller),
  ];
}

/** Builds a key that is equal for connections that evaluate identically. Many resources may share one bastion. */
function buildDeduplicationKey({ connection, ...target }: ConnectionTarget): string {
  const { provisioningState, destroyState, resource, command, ...rest } = connection;
  const absent = [provisioningState, destroyState].map((state) => state?.absentResources.map(({ address }) => address));
  return JSON.stringify([target, rest, absent, command?.program], (key, value) =>
    IGNORED_KEYS.includes(key) ? undefined : value,
  );
}

/** Builds the target for an instance that no provisioner connects to. */
function buildInstanceTarget(
  { model, caller, requireSsh }: TargetContext,
  id: string,
  resource: ResourceInstance,
): Target {
  const { source, ...callerFacts } = caller;
  const [interfaceId] = getKnownValue(lookUpResource(model.network.instances, id))?.interfaceIds ?? [];
  // Only `--source` selects the path. A detected source IP may be IPv6 or the private IP of a proxy.
  const sourceValue = isFromFlag(getKnownValue(source)) ? getKnownValue(source)?.value : undefined;
  const kind = sourceValue?.kind === 'instance' ? 'private' : inferDestinationKind(getSourceCidr(sourceValue));
  const destination: Destination | null = interfaceId ? { interfaceId, kind, addressIndex: 0 } : null;
  return {
    id: resource.address,
    instanceId: id,
    scope: getTargetScope(resource),
    host: createMissingFact('it is known only after apply'),
    destination,
    port: { ...DEFAULT_CONNECTION_PORT, origin: { kind: 'default' } },
    source,
    ...NO_LOGIN,
    probe: null,
    connection: {
      location: resource.location,
      role: 'described',
      when: 'create',
      downgradeReason: requireSsh ? findExistenceDowngrade(resource) : { kind: 'not-required' },
      ...callerFacts,
    },
  };
}

/** Makes the IDs of `targets` unique. A resource's first connection keeps its address, and later ones are numbered. */
function assignUniqueIds(targets: Target[]): Target[] {
  const counts = new Map<string, number>();
  return targets.map((target) => {
    const count = (counts.get(target.id) ?? 0) + 1;
    counts.set(target.id, count);
    return count === 1 ? target : { ...target, id: `${target.id}#${count}` };
  });
}

/** Builds a target for each distinct connection, each bastion, and each instance without a connection. */
export function buildConnectionTargets(context: TargetContext): Target[] {
  const targetsByKey = new Map<string, ConnectionTarget>();
  const blockTargets = listAllConnections(context.configuration).flatMap((settings) =>
    buildHopTargets(context, settings),
  );
  for (const hop of [...blockTargets, ...(context.buildCommandTargets?.(context) ?? [])]) {
    const firstHop = targetsByKey.getOrInsert(buildDeduplicationKey(hop), hop);
    const { command } = firstHop.connection;
    if (command)
      command.issues = deduplicateBy(
        [...command.issues, ...(hop.connection.command?.issues ?? [])],
        ({ code }) => code,
      );
  }
  const hops = [...targetsByKey.values()];
  const filterByRole = (role: ConnectionHop): Target[] => hops.filter(({ connection }) => connection.role === role);
  const sourceValue = getKnownValue(context.caller.source)?.value;
  const coveredIds = new Set(hops.flatMap(({ instanceId, id }) => [instanceId, id]));
  if (sourceValue?.kind === 'instance') coveredIds.add(sourceValue.instanceId);
  const instanceTargets = context.model.instances
    .filter(({ id, resource }) => resource.mode === 'managed' && !coveredIds.has(id))
    .map(({ id, resource }) => buildInstanceTarget(context, id, resource));
  return assignUniqueIds([...filterByRole('host'), ...filterByRole('bastion'), ...instanceTargets]);
}
