import type * as ec2 from '@aws-sdk/client-ec2';
import type { Ec2Operation } from '../../../model/ec2-api.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { Image, KeyPair } from '../../../model/instance.ts';
import type { Network, PublicAccessBlock, ResourceId, ResourceTable } from '../../../model/network.ts';
import { listDistinct } from '../../../util/collections.ts';
import { buildFilter } from '../api/filters.ts';
import type { Ec2Input, Ec2Output } from '../api/operations.ts';
import { normalizeResponses } from '../normalize/index.ts';
import { toImage, toKeyPair, toStandaloneInterface } from '../normalize/instances.ts';
import { createPublicAccessResolver } from '../normalize/public-access.ts';
import { type Ec2Responses, listResponseInstances } from '../normalize/responses.ts';
import type { AwsSession, CallOptions } from '../session.ts';
import { Ec2Collector } from './collector.ts';

const MIN_IMAGE_SEARCH_TIMEOUT_MS = 8000;
/** Time reserved for the calls that follow an AMI search. */
const REMAINING_CALLS_MS = 5000;

/** An existing resource that a configuration refers to. */
export interface ResourceRequest {
  /** `vpc` requests its main route table, default network ACL, security groups and internet gateway. */
  kind:
    | 'vpc'
    | 'subnet'
    | 'security-group'
    | 'route-table'
    | 'acl'
    | 'interface'
    | 'instance'
    | 'peering'
    | 'transit-gateway'
    | 'prefix-list'
    | 'image'
    | 'key-pair'
    | 'default-vpc'
    | 'public-access-block';
  /** The ID or key name; empty for the last two kinds. */
  id: string;
}

export interface DefaultVpc {
  id: ResourceId;
  /** The default subnets, one per availability zone. */
  subnetIds: ResourceId[];
  groupId: Fact<ResourceId>;
  mainRouteTableId: Fact<ResourceId>;
  aclId: Fact<ResourceId>;
}

/** The route tables that a transit gateway assigns to a new attachment. */
export type TransitDefaults = Record<'association' | 'propagation', ResourceId | null>;

/** What applies to any new resource in a region. A field is absent unless it was requested. */
export interface RegionDefaults {
  /** `null` when the region has none. */
  defaultVpc?: Fact<DefaultVpc | null>;
  publicAccessBlock?: Fact<PublicAccessBlock>;
}

export interface ExistingResources {
  /** By real ID. A subnet comes with its route table, its network ACL, and its VPC's gateway and security groups. */
  network: Network;
  /** Whether each of those subnets assigns a public and an IPv6 address to new instances. */
  launchDefaults: Record<ResourceId, { publicIp: boolean; ipv6: boolean }>;
  images: Record<ResourceId, Fact<Image>>;
  transitDefaults?: Record<ResourceId, TransitDefaults>;
}

function getTransitDefaults(responses: Ec2Responses): Record<ResourceId, TransitDefaults> {
  const gateways = getKnownValue(responses.DescribeTransitGateways)?.TransitGateways ?? [];
  return Object.fromEntries(
    gateways.map(({ TransitGatewayId, Options: options = {} }) => [
      TransitGatewayId,
      {
        association:
          (options.DefaultRouteTableAssociation === 'enable' && options.AssociationDefaultRouteTableId) || null,
        propagation:
          (options.DefaultRouteTablePropagation === 'enable' && options.PropagationDefaultRouteTableId) || null,
      },
    ]),
  );
}

function getDefaultVpc(vpcId: ResourceId, network: Network, responses: Ec2Responses): Fact<DefaultVpc> {
  if (isMissing(responses.DescribeSubnets)) return responses.DescribeSubnets;
  const subnets = responses.DescribeSubnets?.Subnets ?? [];
  const findId = <T extends { id: ResourceId; vpcId: Fact<ResourceId> }>(
    table: ResourceTable<T>,
    isDefault: (item: T) => boolean,
  ): Fact<ResourceId> =>
    Object.values(table.items).find((item) => item.vpcId === vpcId && isDefault(item))?.id ??
    table.missingReason ??
    createMissingFact(`part of ${vpcId} is not visible`);
  return {
    id: vpcId,
    subnetIds: listDistinct(
      subnets.filter((raw) => raw.VpcId === vpcId && raw.DefaultForAz).map((raw) => raw.SubnetId),
    ),
    groupId: findId(network.securityGroups, (securityGroup) => securityGroup.name === 'default'),
    mainRouteTableId: findId(network.routeTables, (table) => table.isMain),
    aclId: findId(network.acls, (acl) => acl.isDefault),
  };
}

/** Looks up the existing resources that a configuration refers to, in one region of one account. No call is made twice. */
export class ResourceLookup {
  readonly region: string;
  readonly keyPairs = new Map<string, Fact<KeyPair | null>>();
  /** The reason for the first failed call. */
  failure?: Missing;
  private readonly session: AwsSession;
  private readonly images: Record<ResourceId, Fact<Image>> = {};
  private readonly calls = new Map<string, Promise<unknown>>();
  private readonly collector = new Ec2Collector((operation, input) => this.call(operation, input), {
    DescribeInstances: {},
    DescribeInternetGateways: {},
  });
  private defaultVpcId?: Fact<ResourceId | null>;

  constructor(session: AwsSession, region: string) {
    this.session = session;
    this.region = region;
  }

  async call<O extends Ec2Operation>(
    operation: O,
    input: Ec2Input<O>,
    options?: CallOptions,
  ): Promise<Fact<Ec2Output<O>>> {
    const response = (await this.calls.getOrInsertComputed(JSON.stringify([operation, input]), () =>
      this.session.call(this.region, operation, input, options),
    )) as Fact<Ec2Output<O>>;
    if (isMissing(response)) this.failure ??= response;
    return response;
  }

  /**
   * Searches AMIs by filter. A wildcard search scans every public AMI, so it may run until shortly before the session's
   * deadline. Like the Terraform provider, it sets no `MaxResults`.
   */
  searchImages(input: Ec2Input<'DescribeImages'>): Promise<Fact<Ec2Output<'DescribeImages'>>> {
    const timeoutMs = Math.max(MIN_IMAGE_SEARCH_TIMEOUT_MS, this.session.deadline - Date.now() - REMAINING_CALLS_MS);
    return this.call('DescribeImages', input, { timeoutMs });
  }

  /** Records an AMI that `searchImages` found, so that a request for `imageId` needs no call. */
  addImage(imageId: ResourceId, image: ec2.Image): void {
    this.images[imageId] = toImage(imageId, image);
  }

  /** Returns the ID of the main route table of `vpcId`, with the same call that `read` makes for that VPC. */
  async findMainRouteTableId(vpcId: ResourceId): Promise<ResourceId | undefined> {
    const routeTables = getKnownValue(
      await this.call('DescribeRouteTables', buildFilter('vpc-id', [vpcId])),
    )?.RouteTables;
    return routeTables?.find((table) => table.Associations?.some(({ Main }) => Main))?.RouteTableId;
  }

  /** Reads the requested resources and the networks of their VPCs. */
  async read(requests: ResourceRequest[]): Promise<void> {
    const { collector } = this;
    const requestsByKind = Map.groupBy(requests, ({ kind }) => kind);
    const getIds = (kind: ResourceRequest['kind']): ResourceId[] =>
      listDistinct(requestsByKind.get(kind)?.map(({ id }) => id) ?? []);
    const readWithVpcs = async <T>(
      outputs: Promise<T[]>,
      getItems: (output: T) => { VpcId?: ResourceId }[] | undefined,
    ): Promise<void> =>
      this.readVpcs((await outputs).flatMap((output) => getItems(output) ?? []).map(({ VpcId }) => VpcId));
    await Promise.all([
      this.readVpcs(getIds('vpc')),
      readWithVpcs(collector.list('DescribeSubnets', 'subnet-id', getIds('subnet')), (output) => output.Subnets),
      readWithVpcs(
        collector.list('DescribeNetworkAcls', 'network-acl-id', getIds('acl')),
        (output) => output.NetworkAcls,
      ),
      readWithVpcs(
        collector.list('DescribeRouteTables', 'route-table-id', getIds('route-table')),
        (output) => output.RouteTables,
      ),
      readWithVpcs(
        collector.list('DescribeNetworkInterfaces', 'network-interface-id', getIds('interface')),
        (output) => output.NetworkInterfaces,
      ),
      readWithVpcs(collector.list('DescribeInstances', 'instance-id', getIds('instance')), listResponseInstances),
      collector.list('DescribeVpcPeeringConnections', 'vpc-peering-connection-id', getIds('peering')),
      collector.readTransitGateways(getIds('transit-gateway')).then((ids) => collector.readTransitRoutes(ids)),
      collector.list('DescribeSecurityGroups', 'group-id', getIds('security-group')),
      collector.readPrefixLists(getIds('prefix-list')),
      requestsByKind.has('default-vpc') && this.readDefaultVpc(),
      requestsByKind.has('public-access-block') && collector.readPublicAccess(),
      ...getIds('image').map((id) => this.readImage(id)),
      ...getIds('key-pair').map((name) => this.readKeyPair(name)),
    ]);
  }

  /** Returns everything that has been read so far. */
  getResources(): ExistingResources & RegionDefaults {
    const { responses } = this.collector;
    const network = normalizeResponses(responses);
    const interfacesResponse = responses.DescribeNetworkInterfaces;
    const interfaces = (getKnownValue(interfacesResponse)?.NetworkInterfaces ?? []).map(toStandaloneInterface);
    network.interfaces = {
      items: { ...Object.fromEntries(interfaces.map((item) => [item.id, item])), ...network.interfaces.items },
      missingReason: isMissing(interfacesResponse) ? interfacesResponse : undefined,
    };
    const launchDefaults = (getKnownValue(responses.DescribeSubnets)?.Subnets ?? []).map((raw) => [
      raw.SubnetId,
      { publicIp: raw.MapPublicIpOnLaunch === true, ipv6: raw.AssignIpv6AddressOnCreation === true },
    ]);
    const newSubnet = { subnetId: 'a new subnet', vpcId: 'a new VPC', raw: undefined, isShared: false };
    const { defaultVpcId } = this;
    return {
      network,
      launchDefaults: Object.fromEntries(launchDefaults),
      images: this.images,
      transitDefaults: getTransitDefaults(responses),
      defaultVpc: typeof defaultVpcId === 'string' ? getDefaultVpc(defaultVpcId, network, responses) : defaultVpcId,
      publicAccessBlock:
        responses.DescribeVpcBlockPublicAccessOptions && createPublicAccessResolver(responses)(newSubnet),
    };
  }

  private async readVpcs(ids: (ResourceId | undefined)[]): Promise<void> {
    const vpcIds = listDistinct(ids);
    if (vpcIds.length === 0) return;
    await Promise.all([
      this.collector.readVpcs({ vpcIds }),
      this.collector.list('DescribeInternetGateways', 'attachment.vpc-id', vpcIds),
      this.collector.readPublicAccess(),
    ]);
  }

  private async readDefaultVpc(): Promise<void> {
    const response = await this.call('DescribeVpcs', buildFilter('is-default', ['true']));
    this.defaultVpcId = isMissing(response) ? response : (response.Vpcs?.[0]?.VpcId ?? null);
    await this.readVpcs((getKnownValue(response)?.Vpcs ?? []).map(({ VpcId }) => VpcId));
  }

  private async readImage(id: ResourceId): Promise<void> {
    if (Object.hasOwn(this.images, id)) return;
    const response = await this.call('DescribeImages', { ImageIds: [id] });
    const [raw] = getKnownValue(response)?.Images ?? [];
    if (raw?.Name) this.addImage(id, raw);
    else
      this.images[id] = isMissing(response) ? response : createMissingFact(`there is no AMI ${id} in ${this.region}`);
  }

  private async readKeyPair(name: string): Promise<void> {
    const response = await this.call('DescribeKeyPairs', { KeyNames: [name], IncludePublicKey: true });
    const [raw] = getKnownValue(response)?.KeyPairs ?? [];
    this.keyPairs.set(name, isMissing(response) ? response : raw ? toKeyPair(name, raw) : null);
  }
}
