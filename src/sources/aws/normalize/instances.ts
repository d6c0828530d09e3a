import type * as ec2 from '@aws-sdk/client-ec2';
import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import { AUTO_SCALING_GROUP_TAG } from '../../../model/group.ts';
import type { Image, Instance, KeyPair, StatusChecks } from '../../../model/instance.ts';
import type { InterfaceAddress, Network, NetworkInterface, PublicAddress, ResourceId } from '../../../model/network.ts';
import { computePublicKeyFingerprint } from '../../../parsers/ssh-keys/fingerprint.ts';
import { indexResponseItems } from './lists.ts';
import {
  type Ec2Responses,
  indexResponse,
  type ResponseIndex,
  toEnumFact,
  toEpochMs,
  toFieldFact,
  toResource,
  toResourceTable,
} from './responses.ts';

const STATES = ['pending', 'running', 'stopping', 'stopped', 'shutting-down', 'terminated'] as const;
const STATUSES = ['ok', 'impaired', 'initializing', 'insufficient-data', 'not-applicable'] as const;

type InstanceWithOwner = ec2.Instance & { OwnerId?: string };

export function normalizeInstances(responses: Ec2Responses): Pick<Network, 'instances' | 'interfaces'> {
  const rawInstances = indexResponse(
    responses,
    'DescribeInstances',
    (response) => response.Reservations?.flatMap(listInstancesWithOwner),
    (raw) => raw.InstanceId,
  );
  const statuses = indexResponseItems(responses, 'DescribeInstanceStatus');
  const images = indexResponseItems(responses, 'DescribeImages');
  const imageMetadata = indexResponseItems(responses, 'DescribeInstanceImageMetadata');
  const rawKeyPairs = indexResponseItems(responses, 'DescribeKeyPairs');
  const keyPairs = new Map([...rawKeyPairs.items].map(([name, raw]) => [name, toKeyPair(name, raw)]));

  const standaloneInterfaces = getKnownValue(responses.DescribeNetworkInterfaces)?.NetworkInterfaces ?? [];
  const interfacesByInstance = Map.groupBy(standaloneInterfaces, (raw) => raw.Attachment?.InstanceId);

  // The interfaces from DescribeInstances are appended later, so they take precedence.
  const interfaces = standaloneInterfaces.map(toStandaloneInterface);
  const instances = toResourceTable(rawInstances, (raw, id): Instance => {
    const rawInterfaces =
      raw.NetworkInterfaces ?? ((interfacesByInstance.get(id) ?? []) as ec2.InstanceNetworkInterface[]);
    const sortedInterfaces = rawInterfaces.toSorted(compareByDeviceIndex);
    const instanceInterfaces = sortedInterfaces.map((nic, index) => toNetworkInterface(nic, raw, id, index));
    interfaces.push(...instanceInterfaces);
    // Avoid a spread: adding properties to a copied object is slow, and a scan creates thousands.
    const { name, ownerId } = toResource(id, raw);
    const autoScalingGroup = raw.Tags?.find(({ Key }) => Key === AUTO_SCALING_GROUP_TAG)?.Value;
    return {
      id,
      name,
      ...(autoScalingGroup && { autoScalingGroup }),
      ownerId,
      state: toEnumFact(raw.State?.Name, STATES, "the instance's state"),
      stateReason: raw.StateReason?.Code
        ? { code: raw.StateReason.Code, message: raw.StateReason.Message ?? '' }
        : undefined,
      startedAt: toEpochMs(raw.LaunchTime),
      firstLaunchedAt: toEpochMs(sortedInterfaces[0]?.Attachment?.AttachTime),
      isWindows: raw.Platform?.toLowerCase() === 'windows',
      // A response without MetadataOptions predates the option to disable IMDS.
      metadataEndpoint: raw.MetadataOptions
        ? toEnumFact(raw.MetadataOptions.HttpEndpoint, ['enabled', 'disabled'], 'the metadata setting')
        : 'enabled',
      interfaceIds: instanceInterfaces.map((nic) => nic.id),
      status: statuses.missingReason ?? toStatusChecks(statuses.items.get(id)),
      image: resolveImage(raw.ImageId, id, images, imageMetadata),
      hasInstanceProfile: Boolean(raw.IamInstanceProfile),
      keyName: raw.KeyName || null,
      keyPair: raw.KeyName ? (rawKeyPairs.missingReason ?? keyPairs.get(raw.KeyName) ?? null) : null,
    };
  });
  const addElasticIps = createElasticIpMapper(responses);
  const items = Object.fromEntries(interfaces.map((nic) => [nic.id, addElasticIps(nic)]));
  return { instances, interfaces: { ...instances, items } };
}

/** Converts an interface from DescribeNetworkInterfaces, which may be unattached. */
export function toStandaloneInterface(raw: ec2.NetworkInterface): NetworkInterface {
  const { InstanceId: instanceId = null, DeviceIndex: deviceIndex = null } = raw.Attachment ?? {};
  return { ...toNetworkInterface(raw as ec2.InstanceNetworkInterface, {}, '', 0), instanceId, deviceIndex };
}

function listInstancesWithOwner({ Instances, OwnerId }: ec2.Reservation): InstanceWithOwner[] {
  return (Instances ?? []).map((instance) => ({ OwnerId, ...instance }));
}

function compareByDeviceIndex(
  { Attachment: left }: ec2.InstanceNetworkInterface,
  { Attachment: right }: ec2.InstanceNetworkInterface,
): number {
  return (
    (left?.NetworkCardIndex ?? 0) - (right?.NetworkCardIndex ?? 0) ||
    (left?.DeviceIndex ?? 0) - (right?.DeviceIndex ?? 0)
  );
}

function toNetworkInterface(
  raw: ec2.InstanceNetworkInterface,
  instance: InstanceWithOwner,
  instanceId: ResourceId,
  index: number,
): NetworkInterface {
  const primaryAddresses = raw.PrivateIpAddress ? [{ PrivateIpAddress: raw.PrivateIpAddress, Primary: true }] : [];
  const rawAddresses: ec2.InstancePrivateIpAddress[] = raw.PrivateIpAddresses?.length
    ? raw.PrivateIpAddresses
    : primaryAddresses;
  const addresses = rawAddresses.map((rawAddress): InterfaceAddress => {
    const isPrimary = rawAddress.Primary ?? rawAddress.PrivateIpAddress === raw.PrivateIpAddress;
    const address = toPublicAddress(rawAddress.Association ?? (isPrimary ? raw.Association : undefined));
    return {
      privateIp: toFieldFact(rawAddress.PrivateIpAddress, 'the private IP'),
      isPrimary,
      public: address ?? (isPrimary && index === 0 ? inferPrimaryPublicAddress(instance) : null),
    };
  });
  return {
    id: raw.NetworkInterfaceId ?? `${instanceId}/${index}`,
    ownerId: raw.OwnerId,
    instanceId,
    deviceIndex: raw.Attachment?.DeviceIndex ?? index,
    vpcId: toFieldFact(raw.VpcId ?? instance.VpcId, "the interface's VPC"),
    subnetId: toFieldFact(raw.SubnetId, "the interface's subnet"),
    securityGroupIds: toFieldFact(
      raw.Groups?.flatMap((group) => group.GroupId ?? []),
      "the interface's security groups",
    ),
    addresses: addresses.toSorted((left, right) => Number(right.isPrimary) - Number(left.isPrimary)),
    ipv6Addresses: (raw.Ipv6Addresses ?? []).map((rawAddress) =>
      toFieldFact(rawAddress.Ipv6Address, 'the IPv6 address'),
    ),
  };
}

function toPublicAddress(association: ec2.InstanceNetworkInterfaceAssociation | undefined): Fact<PublicAddress | null> {
  if (association?.CarrierIp) return createMissingFact('it uses a Wavelength carrier IP, which sshwhy does not check');
  if (!association?.PublicIp) return null;
  return { ip: association.PublicIp, isElastic: Boolean(association.IpOwnerId) && association.IpOwnerId !== 'amazon' };
}

/** Infers the public IP of a primary address with no association. The instance may list one, or still be pending. */
function inferPrimaryPublicAddress({
  PublicIpAddress: ip,
  NetworkInterfaces,
  State,
}: InstanceWithOwner): Fact<PublicAddress | null> {
  const interfacesAndAddresses = (NetworkInterfaces ?? []).flatMap((entry) => [
    entry,
    ...(entry.PrivateIpAddresses ?? []),
  ]);
  if (ip && !interfacesAndAddresses.some((entry) => entry.Association?.PublicIp === ip))
    return { ip, isElastic: false };
  return State?.Name === 'pending' ? createMissingFact('the instance is pending and may still get a public IP') : null;
}

function toStatusChecks(raw: ec2.InstanceStatus | undefined): Fact<StatusChecks | null> {
  if (!raw) return null;
  const system = toEnumFact(raw.SystemStatus?.Status, STATUSES, 'the system status');
  if (isMissing(system)) return system;
  const instance = toEnumFact(raw.InstanceStatus?.Status, STATUSES, 'the instance status');
  return isMissing(instance) ? instance : { system, instance, storage: raw.AttachedEbsStatus?.Status };
}

export function toImage(id: ResourceId | undefined, { Name = '', OwnerId, ImageOwnerAlias }: ec2.ImageMetadata): Image {
  return { id, name: Name, ownerId: OwnerId, ...(ImageOwnerAlias && { ownerAlias: ImageOwnerAlias }) };
}

function resolveImage(
  id: ResourceId | undefined,
  instanceId: ResourceId,
  images: ResponseIndex<ec2.Image>,
  imageMetadata: ResponseIndex<ec2.InstanceImageMetadata>,
): Fact<Image> {
  const raw = images.items.get(id ?? '') ?? imageMetadata.items.get(instanceId)?.ImageMetadata;
  if (raw?.Name) return toImage(id, raw);
  if (images.missingReason) return images.missingReason;
  if (imageMetadata.missingReason?.pending || imageMetadata.missingReason?.iamAction)
    return imageMetadata.missingReason;
  return createMissingFact(`the AMI ${id ?? 'of the instance'} is deregistered or no longer shared`);
}

export function toKeyPair(name: string, raw: ec2.KeyPairInfo): KeyPair {
  const fingerprint = raw.PublicKey ? computePublicKeyFingerprint(raw.PublicKey) : undefined;
  return {
    name,
    fingerprint: fingerprint ?? createMissingFact("AWS did not return the key pair's public key"),
    awsFingerprint: raw.KeyFingerprint,
    createdAt: toEpochMs(raw.CreateTime),
  };
}

/** Creates a function that adds to an interface the Elastic IPs that DescribeAddresses lists for it. */
function createElasticIpMapper(responses: Ec2Responses): (nic: NetworkInterface) => NetworkInterface {
  const { items } = indexResponse(
    responses,
    'DescribeAddresses',
    (response) => response.Addresses,
    (raw) => raw.NetworkInterfaceId && `${raw.NetworkInterfaceId} ${raw.PrivateIpAddress}`,
  );
  if (items.size === 0) return (nic) => nic;
  return (nic) => ({
    ...nic,
    addresses: nic.addresses.map((address) => {
      const { PublicIp: ip, AllocationId: allocationId } =
        items.get(`${nic.id} ${getKnownValue(address.privateIp)}`) ?? {};
      return ip ? { ...address, public: { ip, isElastic: true, allocationId } } : address;
    }),
  });
}
