import type { RouteTable, SecurityGroup } from '@aws-sdk/client-ec2';
import { type Fact, getKnownValue, isMissing, PENDING } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import { listDistinct } from '../../../util/collections.ts';
import { buildFilter, buildFilterBatches } from '../api/filters.ts';
import type { Ec2Call, Ec2Input, Ec2Output } from '../api/operations.ts';
import type { Ec2Responses, ListOperation } from '../normalize/responses.ts';

/** The maximum EC2 page sizes: large for most listings, small for route tables and prefix list entries. */
export const LARGE_PAGE = { MaxResults: 1000 };
export const SMALL_PAGE = { MaxResults: 100 };
/** A filtered DescribeImages call omits deprecated and disabled AMIs by default, although instances still use them. */
export const INCLUDE_RETIRED_IMAGES = { IncludeDeprecated: true, IncludeDisabled: true };

export interface VpcQuery {
  vpcIds: ResourceId[];
  /** Defaults to every subnet of the VPCs. */
  subnetIds?: ResourceId[];
  /** Defaults to every security group of the VPCs. */
  securityGroupIds?: ResourceId[];
  /** Reads what depends on the route tables. It starts before their prefix lists have arrived. */
  onRouteTables?: (routeTables: RouteTable[]) => Promise<unknown>;
}

/** Concatenates the lists of two responses without mutating either. The result is missing if either is. */
function mergeResponses(previous: Fact<object>, response: Fact<object>): Fact<object> {
  if (isMissing(response)) return response;
  if (isMissing(previous)) return previous;
  const lists: Record<string, unknown[]> = { ...previous };
  for (const [field, items] of Object.entries(response)) lists[field] = (lists[field] ?? []).concat(items);
  return lists;
}

/** Collects one region's EC2 responses for `normalizeResponses`, with the prefix lists that they reference. */
export class Ec2Collector {
  readonly responses: Ec2Responses;
  private readonly call: Ec2Call;
  private readonly onProgress?: () => void;
  private readonly listings = new Map<ListOperation, Fact<object>>();
  private readonly requestedIds = new Map<string, Set<ResourceId>>();
  private readonly prefixLists: NonNullable<Ec2Responses['GetManagedPrefixListEntries']> = {};
  private readonly transitRoutes: NonNullable<Ec2Responses['SearchTransitGatewayRoutes']> = {};

  constructor(call: Ec2Call, initialResponses: Ec2Responses = {}, onProgress?: () => void) {
    this.call = call;
    this.onProgress = onProgress;
    this.responses = {
      ...initialResponses,
      GetManagedPrefixListEntries: this.prefixLists,
      SearchTransitGatewayRoutes: this.transitRoutes,
    };
  }

  /** Calls `operation` with `input`, and replaces its recorded response. Returns `undefined` if the call failed. */
  async read<O extends ListOperation>(operation: O, input: Ec2Input<O>): Promise<Ec2Output<O> | undefined> {
    const response = await this.call(operation, input);
    Object.assign(this.responses, { [operation]: response });
    const output = getKnownValue(response);
    await this.followReferences([output ?? {}]);
    return output;
  }

  /**
   * Lists the resources whose `filterName` is one of `ids`, and adds them to what earlier calls of this method listed.
   * No ID is requested twice, and empty `ids` make no call. Returns the successful responses to the new requests.
   * `onResponses` receives them before their prefix lists have arrived.
   */
  async list<O extends ListOperation>(
    operation: O,
    filterName: string,
    ids: ResourceId[],
    onResponses?: (outputs: Ec2Output<O>[]) => Promise<unknown> | undefined,
  ): Promise<Ec2Output<O>[]> {
    const requestedIds = this.requestedIds.getOrInsert(`${operation} ${filterName}`, new Set());
    const newIds = [...new Set(ids).difference(requestedIds)];
    for (const id of newIds) requestedIds.add(id);
    const responses: Fact<object>[] = await Promise.all(
      buildFilterBatches(filterName, newIds).map((input) => this.call(operation, input as Ec2Input<O>)),
    );
    const listing = responses.reduce(mergeResponses, this.listings.get(operation) ?? {});
    this.listings.set(operation, listing);
    Object.assign(this.responses, { [operation]: listing });
    const outputs = responses.filter((response) => !isMissing(response)) as Ec2Output<O>[];
    await Promise.all([this.followReferences(outputs), onResponses?.(outputs)]);
    return outputs;
  }

  /** Reads the subnets, security groups, network ACLs and route tables of `query.vpcIds`, in one round trip. */
  async readVpcs({ vpcIds, subnetIds, securityGroupIds, onRouteTables }: VpcQuery): Promise<void> {
    await Promise.all([
      this.list('DescribeSubnets', subnetIds ? 'subnet-id' : 'vpc-id', subnetIds ?? vpcIds),
      this.list('DescribeSecurityGroups', securityGroupIds ? 'group-id' : 'vpc-id', securityGroupIds ?? vpcIds),
      this.list('DescribeNetworkAcls', 'vpc-id', vpcIds),
      this.list('DescribeRouteTables', 'vpc-id', vpcIds, (outputs) =>
        onRouteTables?.(outputs.flatMap(({ RouteTables = [] }) => RouteTables)),
      ),
    ]);
  }

  /** Reads the gateways with their attachments and route tables, but not the routes. Returns the route tables' IDs. */
  async readTransitGateways(gatewayIds: ResourceId[]): Promise<ResourceId[]> {
    if (gatewayIds.length === 0) return [];
    const [outputs] = await Promise.all([
      this.list('DescribeTransitGatewayRouteTables', 'transit-gateway-id', gatewayIds),
      this.list('DescribeTransitGateways', 'transit-gateway-id', gatewayIds),
      this.list('DescribeTransitGatewayAttachments', 'transit-gateway-id', gatewayIds),
      this.list('DescribeTransitGatewayVpcAttachments', 'transit-gateway-id', gatewayIds),
    ]);
    const routeTables = outputs.flatMap((output) => output.TransitGatewayRouteTables ?? []);
    return listDistinct(routeTables.map((table) => table.TransitGatewayRouteTableId));
  }

  async readTransitRoutes(routeTableIds: (ResourceId | undefined)[]): Promise<void> {
    const calls = listDistinct(routeTableIds).map(async (id) => {
      // The API requires a filter, and this one matches every route.
      const input = { TransitGatewayRouteTableId: id, ...buildFilter('type', ['static', 'propagated']) };
      this.transitRoutes[id] = await this.call('SearchTransitGatewayRoutes', input);
      await this.readPrefixLists(
        (getKnownValue(this.transitRoutes[id])?.Routes ?? []).map((route) => route.PrefixListId),
      );
    });
    await Promise.all(calls);
  }

  async readPrefixLists(prefixListIds: (ResourceId | undefined)[]): Promise<void> {
    const newIds = listDistinct(prefixListIds).filter((id) => !Object.hasOwn(this.prefixLists, id));
    const calls = newIds.map(async (id) => {
      this.prefixLists[id] = PENDING;
      this.prefixLists[id] = await this.call('GetManagedPrefixListEntries', { PrefixListId: id, ...SMALL_PAGE });
      this.onProgress?.();
    });
    await Promise.all(calls);
  }

  async readPublicAccess(): Promise<void> {
    await Promise.all([
      this.read('DescribeVpcBlockPublicAccessOptions', {}),
      // The API requires MaxResults.
      this.read('DescribeVpcBlockPublicAccessExclusions', LARGE_PAGE),
    ]);
  }

  /** Requests the prefix lists that `outputs` reference, and reports progress once they are marked as pending. */
  private followReferences(outputs: object[]): Promise<void> {
    const lists: { SecurityGroups?: SecurityGroup[]; RouteTables?: RouteTable[] }[] = outputs;
    const rules = lists
      .flatMap(({ SecurityGroups = [] }) => SecurityGroups)
      .flatMap(({ IpPermissions = [], IpPermissionsEgress = [] }) => [...IpPermissions, ...IpPermissionsEgress]);
    const routes = lists.flatMap(({ RouteTables = [] }) => RouteTables).flatMap(({ Routes = [] }) => Routes);
    const prefixListsPromise = this.readPrefixLists([
      ...rules.flatMap(({ PrefixListIds = [] }) => PrefixListIds).map((list) => list.PrefixListId),
      ...routes.map((route) => route.DestinationPrefixListId),
    ]);
    this.onProgress?.();
    return prefixListsPromise;
  }
}
