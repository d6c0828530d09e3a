import type { Ec2Operation } from '../../model/ec2-api.ts';
import { ACCOUNT_ID, type DemoAccount } from './account.ts';
import { Ec2ApiError, type Ec2QuerySpec, paginateResources, selectResources } from './ec2-query.ts';
import { INSTANCE_QUERY_SPEC, QUERY_SPECS } from './ec2-query-specs.ts';
import { listSecurityGroupRules } from './ec2-rules.ts';

interface ActionContext {
  account: Partial<DemoAccount>;
  regions: string[];
  params: URLSearchParams;
  pageSize: number;
}

type Action = (context: ActionContext) => object;

function buildPagedResponse<T>(
  field: string,
  items: T[],
  querySpec: Ec2QuerySpec,
  { params, pageSize }: ActionContext,
): object {
  const result = paginateResources(items, querySpec, params, pageSize);
  return { [field]: result.items, NextToken: result.NextToken };
}

function createListAction(field: keyof typeof QUERY_SPECS): Action {
  const querySpec: Ec2QuerySpec = QUERY_SPECS[field];
  return (context) =>
    buildPagedResponse(
      field,
      selectResources<object>(context.account[field] ?? [], querySpec, context.params),
      querySpec,
      context,
    );
}

function describeInstances({ account, params, pageSize }: ActionContext): object {
  const { items, NextToken } = paginateResources(
    selectResources(account.Instances ?? [], INSTANCE_QUERY_SPEC, params),
    INSTANCE_QUERY_SPEC,
    params,
    pageSize,
  );
  const Reservations = items.map((instance) => ({
    ReservationId: instance.InstanceId?.replace(/^i-/, 'r-'),
    OwnerId: account.OwnerId ?? ACCOUNT_ID,
    Instances: [instance],
  }));
  return { Reservations, NextToken };
}

function describeInstanceStatus(context: ActionContext): object {
  const { account, params } = context;
  const statuses = selectResources(account.Instances ?? [], INSTANCE_QUERY_SPEC, params)
    .filter(({ State }) => State?.Name === 'running' || params.get('IncludeAllInstances') === 'true')
    .map(({ InstanceId, State, Placement }) => {
      const defaultStatus = { Status: State?.Name === 'running' ? 'ok' : 'not-applicable' };
      return {
        InstanceId,
        InstanceState: State,
        AvailabilityZone: Placement?.AvailabilityZone,
        SystemStatus: defaultStatus,
        InstanceStatus: defaultStatus,
        ...account.InstanceStatuses?.find((status) => status.InstanceId === InstanceId),
      };
    });
  return buildPagedResponse('InstanceStatuses', statuses, INSTANCE_QUERY_SPEC, context);
}

function describeImageMetadata(context: ActionContext): object {
  const { account, params } = context;
  const images = [...(account.Images ?? []), ...(account.DeregisteredImages ?? [])];
  const metadata = selectResources(account.Instances ?? [], INSTANCE_QUERY_SPEC, params).map(
    ({ InstanceId, ImageId }) => ({
      InstanceId,
      ImageMetadata: images.find((image) => image.ImageId === ImageId),
    }),
  );
  return buildPagedResponse('InstanceImageMetadata', metadata, INSTANCE_QUERY_SPEC, context);
}

function describeKeyPairs({ account, params }: ActionContext): object {
  const querySpec: Ec2QuerySpec = {
    ids: { KeyName: 'InvalidKeyPair.NotFound', KeyPairId: 'InvalidKeyPair.NotFound' },
    filters: ['key-name', 'key-pair-id'],
  };
  const pairs = selectResources(account.KeyPairs ?? [], querySpec, params);
  const includesPublicKey = params.get('IncludePublicKey') === 'true';
  return { KeyPairs: includesPublicKey ? pairs : pairs.map((pair) => ({ ...pair, PublicKey: undefined })) };
}

function getPrefixListEntries(context: ActionContext): object {
  const id = context.params.get('PrefixListId') ?? '';
  const entries = context.account.PrefixListEntries?.[id];
  if (!entries) throw new Ec2ApiError('InvalidPrefixListID.NotFound', `The prefix list ID '${id}' does not exist`);
  return buildPagedResponse('Entries', entries, { maxResults: 100 }, context);
}

function requireInstanceId({ account, params }: ActionContext): string {
  const InstanceId = params.get('InstanceId') ?? '';
  if (!account.Instances?.some((instance) => instance.InstanceId === InstanceId)) {
    throw new Ec2ApiError('InvalidInstanceID.NotFound', `The instance ID '${InstanceId}' does not exist`);
  }
  return InstanceId;
}

function describeInstanceAttribute(context: ActionContext): object {
  const InstanceId = requireInstanceId(context);
  if (context.params.get('Attribute') !== 'userData')
    throw new Ec2ApiError('InvalidParameterValue', 'Unknown attribute');
  const userData = context.account.UserData?.[InstanceId];
  return { InstanceId, UserData: { Value: userData && Buffer.from(userData).toString('base64') } };
}

function getConsoleOutput(context: ActionContext): object {
  const { account, params } = context;
  const InstanceId = requireInstanceId(context);
  const { text = '', postedAt } = account.Consoles?.[InstanceId] ?? {};
  if (postedAt && params.get('Latest') === 'true') {
    throw new Ec2ApiError('UnsupportedOperation', 'This instance type has no latest console output');
  }
  return { InstanceId, Timestamp: postedAt ?? new Date(), Output: Buffer.from(text).toString('base64') || undefined };
}

function searchTransitRoutes(context: ActionContext): object {
  const { account, params } = context;
  if (!params.has('Filter.1.Name'))
    throw new Ec2ApiError('MissingParameter', 'The request must contain the parameter Filters');
  const routes = account.TransitGatewayRoutes?.[params.get('TransitGatewayRouteTableId') ?? ''];
  if (!routes) throw new Ec2ApiError('InvalidRouteTableID.NotFound', 'The route table does not exist');
  const querySpec: Ec2QuerySpec = { filters: ['type', 'state'] };
  const { items, NextToken } = paginateResources(
    selectResources(routes, querySpec, params),
    querySpec,
    params,
    context.pageSize,
  );
  return { Routes: items, NextToken, AdditionalRoutesAvailable: NextToken !== undefined };
}

function describeSecurityGroupRules(context: ActionContext): object {
  const querySpec: Ec2QuerySpec = {
    ids: { SecurityGroupRuleId: 'InvalidSecurityGroupRuleId.NotFound' },
    filters: ['group-id', 'security-group-rule-id'],
  };
  const rules = selectResources(listSecurityGroupRules(context.account), querySpec, context.params);
  return buildPagedResponse('SecurityGroupRules', rules, querySpec, context);
}

export const EC2_ACTIONS: Record<Ec2Operation | 'DescribeSecurityGroupRules', Action> = {
  DescribeAddresses: createListAction('Addresses'),
  DescribeAvailabilityZones: createListAction('AvailabilityZones'),
  DescribeImages: createListAction('Images'),
  DescribeInstanceAttribute: describeInstanceAttribute,
  DescribeInstanceConnectEndpoints: createListAction('InstanceConnectEndpoints'),
  DescribeInstanceImageMetadata: describeImageMetadata,
  DescribeInstanceStatus: describeInstanceStatus,
  DescribeInstances: describeInstances,
  DescribeInternetGateways: createListAction('InternetGateways'),
  DescribeKeyPairs: describeKeyPairs,
  DescribeManagedPrefixLists: createListAction('PrefixLists'),
  DescribeNatGateways: createListAction('NatGateways'),
  DescribeNetworkAcls: createListAction('NetworkAcls'),
  DescribeNetworkInterfaces: createListAction('NetworkInterfaces'),
  DescribeRegions: ({ regions }) => ({ Regions: regions.map((RegionName) => ({ RegionName })) }),
  DescribeRouteTables: createListAction('RouteTables'),
  DescribeSecurityGroupRules: describeSecurityGroupRules,
  DescribeSecurityGroups: createListAction('SecurityGroups'),
  DescribeSubnets: createListAction('Subnets'),
  DescribeTransitGatewayAttachments: createListAction('TransitGatewayAttachments'),
  DescribeTransitGatewayRouteTables: createListAction('TransitGatewayRouteTables'),
  DescribeTransitGatewayVpcAttachments: createListAction('TransitGatewayVpcAttachments'),
  DescribeTransitGateways: createListAction('TransitGateways'),
  DescribeVpcBlockPublicAccessExclusions: createListAction('VpcBlockPublicAccessExclusions'),
  DescribeVpcBlockPublicAccessOptions: ({ account }) => ({
    VpcBlockPublicAccessOptions: account.VpcBlockPublicAccessOptions ?? { InternetGatewayBlockMode: 'off' },
  }),
  DescribeVpcPeeringConnections: createListAction('VpcPeeringConnections'),
  DescribeVpcs: createListAction('Vpcs'),
  GetConsoleOutput: getConsoleOutput,
  GetManagedPrefixListEntries: getPrefixListEntries,
  SearchTransitGatewayRoutes: searchTransitRoutes,
};
