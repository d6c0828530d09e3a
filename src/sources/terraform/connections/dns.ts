import { getKnownValue } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import { toBooleanFact } from '../aws/arguments.ts';
import { getPrimaryInterface, type ResolvedHost } from '../aws/model.ts';
import { findReferencedResource, type ResourceInstance } from '../configuration.ts';
import type { ConnectionSettings } from '../connection-settings.ts';
import { findNewVpc, getHostInterface, getHostPublicAddress, type InstanceHost, type ModelContext } from './host.ts';

function isInPrivateZone({ configuration }: ModelContext, record: ResourceInstance): boolean {
  const zone = findReferencedResource(configuration, record.get('zone_id'));
  return zone !== undefined && (zone.listBlocks('vpc').length > 0 || toBooleanFact(zone.get('private_zone')) === true);
}

function findRecordUncertainty(
  context: ModelContext,
  resource: ResourceInstance,
  host: InstanceHost,
  sourceInstanceId?: ResourceId,
): string | undefined {
  for (const record of host.records ?? []) {
    if (context.configuration.dependsOn(record, resource)) {
      return `${record.address} depends on ${resource.address}, so it does not exist while that resource's provisioner runs`;
    }
    if (!sourceInstanceId && host.destination.kind === 'public' && isInPrivateZone(context, record)) {
      return `${record.address} is in a private hosted zone, which resolves only inside its VPCs`;
    }
  }
  return undefined;
}

/** Returns the disabled setting that prevents the resolver of a new `vpc` from resolving instance hostnames. */
function findDisabledDnsSetting(vpc: ResourceInstance | undefined): string | undefined {
  if (vpc && toBooleanFact(vpc.get('enable_dns_support')) === false) return 'enable_dns_support';
  return vpc && !toBooleanFact(vpc.get('enable_dns_hostnames')) ? 'enable_dns_hostnames' : undefined;
}

/**
 * Adjusts `host` for DNS resolution at provisioning time. `sourceInstanceId` is the instance that resolves the name.
 */
export function applyDnsResolution(
  context: ModelContext,
  { resource, when }: ConnectionSettings,
  host: ResolvedHost,
  sourceInstanceId: ResourceId | undefined,
): ResolvedHost {
  if (host.kind !== 'instance') return host;
  const reason = findRecordUncertainty(context, resource, host, sourceInstanceId);
  if (reason) return { kind: 'unknown', reason };

  const { network } = context.model;
  const { reference, destination } = host;
  const vpcId = sourceInstanceId && getKnownValue(getPrimaryInterface(network, sourceInstanceId)?.vpcId);
  if (!reference?.attribute.includes('_dns') || !vpcId || vpcId !== getHostInterface(network, host)?.vpcId) return host;
  const disabledSetting = findDisabledDnsSetting(findNewVpc(context, host));
  if (destination.kind === 'private') {
    return disabledSetting
      ? {
          kind: 'unknown',
          reason: `${sourceInstanceId} may not resolve that name while ${disabledSetting} is disabled in ${vpcId}`,
        }
      : host;
  }
  // Inside the VPC, a public DNS name resolves to the private IP. The name assigned at launch stops resolving once an
  // Elastic IP is associated.
  const address = getHostPublicAddress(
    context.model.buildProvisioningState(resource, when, [host.instanceId])?.network ?? network,
    host,
  );
  const isCurrent = address && address.isElastic === (reference.type === 'aws_eip');
  return isCurrent && !disabledSetting ? { ...host, destination: { ...destination, kind: 'private' } } : host;
}
