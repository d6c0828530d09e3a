import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { InterfaceAddress, PublicAddress, ResourceId } from '../../../model/network.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { formatList } from '../../../util/text.ts';
import type { ResourceInstance } from '../configuration.ts';
import { isArgumentSet, toLiteralString, toStringFact } from './arguments.ts';
import type { IdResolver } from './id-resolver.ts';
import type { LinkIndex } from './link-index.ts';
import type { NetworkBuilder } from './network-builder.ts';

const ASSOCIATION_TYPE = 'aws_eip_association';

/** Returns the names of the arguments that associate an Elastic IP in a resource of `type`. */
function getAssociationArguments(type: string): { nic: string; instance: string; privateIp: string } {
  return type === ASSOCIATION_TYPE
    ? { nic: 'network_interface_id', instance: 'instance_id', privateIp: 'private_ip_address' }
    : { nic: 'network_interface', instance: 'instance', privateIp: 'associate_with_private_ip' };
}

/** Returns the ID of the Elastic IP that `resource`, an `aws_eip` or `aws_eip_association`, represents. */
export function resolveElasticIpId(ids: IdResolver, resource: ResourceInstance): Fact<ResourceId> {
  if (resource.type !== ASSOCIATION_TYPE) return resource.address;
  const ip = resource.get('public_ip');
  const idFromPublicIp = ip instanceof Unknown ? ip.reference?.address : toLiteralString(ip);
  return (
    ids.resolveArgument(resource, 'allocation_id') ??
    idFromPublicIp ??
    createMissingFact(`${resource.address} does not specify an Elastic IP`)
  );
}

/** Finds the instance or network interface that `eipId` is associated with; `null` if no resource associates it. */
export function findElasticIpOwner(
  ids: IdResolver,
  links: LinkIndex,
  eipId: ResourceId,
): Fact<{ id: ResourceId } | null> {
  const eip = ids.findManaged(eipId);
  const associations = [
    ...links.listLinks(eipId, ASSOCIATION_TYPE, 'allocation_id'),
    ...links.listLinks(eipId, ASSOCIATION_TYPE, 'public_ip'),
  ];
  for (const { resource, uncertainty } of [
    ...(eip ? [{ resource: eip, uncertainty: undefined }] : []),
    ...associations,
  ]) {
    const { nic, instance } = getAssociationArguments(resource.type);
    const id = uncertainty ?? ids.resolveArgument(resource, nic) ?? ids.resolveArgument(resource, instance);
    if (id) return isMissing(id) ? id : { id };
  }
  return null;
}

/**
 * Builds the public address of Elastic IP `allocationId`. If the configuration does not define it, the IP is read from
 * `referrer`.
 */
export function buildElasticIpAddress(
  ids: IdResolver,
  allocationId: ResourceId | undefined,
  referrer: ResourceInstance,
): PublicAddress {
  const eip = (allocationId && ids.configuration.findResource(allocationId)) || referrer;
  const ip = toStringFact(eip.getAttribute('public_ip')) ?? createMissingFact(`${eip.address} has no public IP yet`);
  return { ip, isElastic: true, allocationId };
}

interface ElasticIpAssociation {
  /** The private IP that the Elastic IP maps to; absent for the primary private IP. */
  privateIp?: string;
  address: Fact<PublicAddress>;
}

function describeRejectedAssociation({ address }: ResourceInstance, argument: string): Missing {
  return createMissingFact(
    `AWS rejects ${address} for an instance with multiple network interfaces unless ${argument} is set`,
  );
}

/**
 * Lists the Elastic IP associations of the network interface whose IDs are `aliases`. `instanceId` is set only if it is
 * the primary interface of that instance.
 */
export function listElasticIpAssociations(
  builder: NetworkBuilder,
  aliases: ResourceId[],
  instanceId: ResourceId | undefined,
  hasMultipleInterfaces: boolean,
): ElasticIpAssociation[] {
  return ['aws_eip', ASSOCIATION_TYPE].flatMap((type) => {
    const { nic, instance, privateIp } = getAssociationArguments(type);
    const instanceLinks = instanceId ? builder.listPresentLinks(instanceId, type, instance, 'address') : [];
    return [
      ...aliases.flatMap((id) => builder.listPresentLinks(id, type, nic, 'address')),
      ...instanceLinks
        .filter(({ resource }) => !isArgumentSet(resource.get(nic)))
        .map((link) =>
          hasMultipleInterfaces ? { ...link, uncertainty: describeRejectedAssociation(link.resource, nic) } : link,
        ),
    ].map(({ resource, uncertainty }) => {
      const address = buildElasticIpAddress(
        builder.ids,
        getKnownValue(resolveElasticIpId(builder.ids, resource)),
        resource,
      );
      return { privateIp: toLiteralString(resource.get(privateIp)), address: uncertainty ?? address };
    });
  });
}

/**
 * Returns `addresses` with `associations` applied. `uncertainty` is the reason why an address without a public IP may
 * get one from a resource that is not modeled.
 */
export function applyElasticIps(
  addresses: InterfaceAddress[],
  associations: ElasticIpAssociation[],
  uncertainty: Missing | undefined,
): InterfaceAddress[] {
  const secondaryIps = addresses.slice(1).map(({ privateIp }) => privateIp);
  return addresses.map((address, index) => {
    const matchesAddress = ({ privateIp }: ElasticIpAssociation): boolean =>
      index > 0 ? privateIp === address.privateIp : !privateIp || !secondaryIps.includes(privateIp);
    const publicAddresses = associations.filter(matchesAddress).map((association) => association.address);
    const elasticIps = new Set(
      publicAddresses.flatMap((publicAddress) => getKnownValue(publicAddress)?.allocationId ?? []),
    );
    if (elasticIps.size > 1)
      return {
        ...address,
        public: createMissingFact(`${formatList([...elasticIps])} are associated with the same private IP`),
      };
    const definiteAddress =
      publicAddresses.find((publicAddress) => !isMissing(publicAddress)) ?? getKnownValue(address.public);
    return { ...address, public: definiteAddress ?? publicAddresses[0] ?? uncertainty ?? address.public };
  });
}
