import { isIpAddress, isPublicAddress, normalizeCidr } from '../../model/address.ts';
import type { BuilderIssue } from '../../model/builder.ts';
import { SSH_PORT } from '../../model/defaults.ts';
import { type Destination, getSourceCidr, type Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import type { ProvisionerConnection } from '../../model/iac.ts';
import { findImageUser } from '../../model/images.ts';
import type { Network, NetworkInterface } from '../../model/network.ts';
import { Unknown } from '../../parsers/hcl/values/value.ts';
import { type BlockView, type ConnectionCaller, getPrimaryInterface, isArgumentSet } from '../terraform/index.ts';
import { getArgumentLocation, type PackerBuild } from './builds.ts';
import { getPortValue, hasSetting, isEnabled, type LaunchPlanner } from './launch.ts';
import { buildLogin } from './login.ts';

export interface PlannedBuild {
  build: PackerBuild;
  planner: LaunchPlanner;
  bastionId?: string;
}

interface TargetContext {
  network: Network;
  caller: ConnectionCaller;
  dir: string;
  issues: BuilderIssue[];
}

/** Creates a target whose path is not checked. */
export function createUncheckedTarget({
  address,
  source,
}: Pick<PackerBuild, 'address'> & { source: Pick<BlockView, 'location'> }): Target & {
  connection: ProvisionerConnection;
} {
  return {
    id: address,
    instanceId: null,
    scope: null,
    host: createMissingFact('it is known only during the build'),
    destination: null,
    port: { value: SSH_PORT, origin: { kind: 'client-default', name: 'Packer' } },
    source: createMissingFact('the connection is not checked'),
    user: null,
    localUser: 'root',
    keys: createMissingFact('the login is not checked'),
    probe: null,
    connection: { resource: address, location: source.location, role: 'host', when: 'create' },
  };
}

/** Without `ssh_interface`, Packer uses the public IP, or silently the private IP if the instance has none. */
function getDestinationKind(source: BlockView, nic: NetworkInterface): Destination['kind'] {
  const sshInterface = String(source.get('ssh_interface'));
  if (sshInterface === 'ipv6') return 'ipv6';
  if (sshInterface.startsWith('public_')) return 'public';
  const isPrivate = sshInterface.startsWith('private_') || sshInterface === 'session_manager';
  return isPrivate || nic.addresses[0]?.public === null ? 'private' : 'public';
}

function resolveCaller({ build: { source }, bastionId }: PlannedBuild, caller: ConnectionCaller): ConnectionCaller {
  const host = source.get('ssh_bastion_host');
  const origin = { kind: 'bastion' } as const;
  if (isArgumentSet(source.get('ssh_proxy_host')))
    return { relay: 'proxy', source: createMissingFact("the connection comes from the proxy's IP address") };
  if (!isArgumentSet(host)) return caller;
  if (bastionId) return { source: { value: { kind: 'instance', instanceId: bastionId }, origin } };
  const cidr = typeof host === 'string' && isIpAddress(host) && !isPublicAddress(host) && normalizeCidr(host);
  if (cidr) return { source: { value: { kind: 'cidr', cidr }, origin } };
  return {
    relay: 'bastion',
    source: createMissingFact('the connection comes from a bastion that was not found in AWS'),
  };
}

function toPort(source: BlockView, name: string): Target['port'] {
  const value = getPortValue(source, name);
  return typeof value === 'number' && hasSetting(source, name)
    ? { value, origin: { kind: 'connection-argument', name } }
    : { value: SSH_PORT, origin: { kind: 'client-default', name: 'Packer' } };
}

function buildBastionTargets(
  { build, bastionId }: PlannedBuild,
  { network, caller }: TargetContext,
  host: Target,
): Target[] {
  const nic = bastionId && getPrimaryInterface(network, bastionId);
  if (!nic || getPortValue(build.source, 'ssh_bastion_port') instanceof Unknown) return [];
  const base = createUncheckedTarget(build);
  const { source, ...callerFacts } = caller;
  const location = getArgumentLocation(build.source, 'ssh_bastion_host');
  return [
    {
      ...base,
      id: `${build.address}.ssh_bastion_host`,
      instanceId: bastionId,
      scope: host.scope,
      destination: { interfaceId: nic.id, kind: 'public', addressIndex: 0 },
      port: toPort(build.source, 'ssh_bastion_port'),
      source,
      connection: { ...base.connection, ...callerFacts, location, role: 'bastion' },
    },
  ];
}

/** Builds the target of the instance of `planned`, then that of its bastion. Appends to `context.issues`. */
export function buildTargets(planned: PlannedBuild, context: TargetContext): Target[] {
  const { build, planner, bastionId } = planned;
  const { source, address: resource } = build;
  const { network, issues } = context;
  const base = createUncheckedTarget(build);
  const [instance, nic] = [network.instances.items[resource], getPrimaryInterface(network, resource)];
  if (!instance || !nic) return [base];
  const locate = (setting: string): { resource: string; location: BuilderIssue['location'] } => ({
    resource,
    location: getArgumentLocation(source, setting),
  });
  const login = buildLogin(build, instance, context.dir, issues);
  for (const setting of ['communicator', 'ssh_host', 'ssh_interface', 'ssh_port']) {
    const value = source.get(setting);
    if (!(value instanceof Unknown)) continue;
    issues.push({ code: 'builder-setting-unknown', setting, reason: value.toMissingFact(), ...locate(setting) });
    return [base];
  }
  if (hasSetting(source, 'ssh_host')) {
    const reason = createMissingFact('it replaces the address of the instance, and may lead anywhere');
    issues.push({ code: 'builder-setting-unknown', setting: 'ssh_host', reason, ...locate('ssh_host') });
    return [base];
  }
  const temporaryGroup = network.securityGroups.items[planner.temporaryGroup?.address ?? ''];
  if (temporaryGroup) temporaryGroup.vpcId = nic.vpcId;
  const kind = getDestinationKind(source, nic);
  const usesSessionManager = source.get('ssh_interface') === 'session_manager';
  const hasBastion = typeof source.get('ssh_bastion_host') === 'string' && hasSetting(source, 'ssh_bastion_host');
  const publicIpSetting = 'temporary_security_group_source_public_ip';
  const allowsOnlyCallerIp =
    temporaryGroup &&
    isEnabled(source, publicIpSetting) &&
    !hasSetting(source, 'temporary_security_group_source_cidrs');
  if (usesSessionManager) issues.push({ code: 'session-manager-assumed', ...locate('ssh_interface') });
  else if (allowsOnlyCallerIp && (kind === 'private' || hasBastion))
    issues.push({
      code: 'builder-source-ip-mismatch',
      setting: publicIpSetting,
      hasBastion,
      ...locate(publicIpSetting),
    });
  if (hasSetting(source, 'ssh_bastion_host') && !bastionId)
    issues.push({ code: 'builder-not-checked', component: 'the bastion', ...locate('ssh_bastion_host') });
  const { source: connectionSource, ...callerFacts } = resolveCaller(planned, context.caller);
  const sourceValue = getKnownValue(connectionSource)?.value;
  const mayBeOutside = !sourceValue || isPublicAddress(getSourceCidr(sourceValue) ?? '');
  if (kind === 'private' && !hasSetting(source, 'ssh_interface') && !callerFacts.relay && mayBeOutside)
    issues.push({ code: 'builder-private-ip-fallback', ...locate('associate_public_ip_address') });
  if (instance.isWindows && !instance.userData) {
    const reason = createMissingFact(
      'a stock Windows AMI starts no SSH server, and there is no user data that starts one',
    );
    issues.push({ code: 'builder-setting-unknown', setting: 'communicator', reason, ...locate('communicator') });
  }
  const port = toPort(source, 'ssh_port');
  if (port.value !== SSH_PORT && !instance.userData && getKnownValue(findImageUser(instance.image))) {
    const issue = { problem: 'port', setting: 'ssh_port', others: [] } as const;
    issues.push({ code: 'builder-setting-invalid', ...issue, ...locate('ssh_port') });
  }
  const region = source.get('region');
  const origin = { kind: 'connection-argument', name: 'region' } as const;
  const host: Target = {
    ...base,
    ...login,
    instanceId: resource,
    scope: typeof region === 'string' && region ? { region: { value: region, origin } } : null,
    destination: { interfaceId: nic.id, kind, addressIndex: 0 },
    port,
    source: connectionSource,
    ...(usesSessionManager && { tunnelType: 'ssm' }),
    connection: { ...base.connection, ...callerFacts, hostLocation: getArgumentLocation(source, 'ssh_interface') },
  };
  return [host, ...buildBastionTargets(planned, context, host)];
}
