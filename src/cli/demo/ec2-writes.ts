import type * as Ec2 from '@aws-sdk/client-ec2';
import {
  AuthorizeSecurityGroupEgress$,
  AuthorizeSecurityGroupIngress$,
  CreateNetworkAclEntry$,
  CreateRoute$,
  CreateTags$,
  DeleteNetworkAclEntry$,
  DeleteRoute$,
  DeleteTags$,
  RevokeSecurityGroupEgress$,
  RevokeSecurityGroupIngress$,
  UpdateSecurityGroupRuleDescriptionsEgress$,
  UpdateSecurityGroupRuleDescriptionsIngress$,
} from '@aws-sdk/client-ec2';
import type { DemoAccount } from './account.ts';
import { Ec2ApiError } from './ec2-query.ts';
import { authorizeRules, createTags, deleteTags, revokeRules, updateDescriptions, validateCidr } from './ec2-rules.ts';

type Account = Partial<DemoAccount>;
type WriteAction = [schema: unknown[], apply: (account: Account, request: never, isEgress: boolean) => object];

const MAX_ACL_RULE_NUMBER = 32766;
/** For each direction and IP version, without the final deny rule. */
const ACL_ENTRY_QUOTA = 20;
const PROTOCOL_NUMBERS: Record<string, string> = { all: '-1', icmp: '1', tcp: '6', udp: '17' };

function findAclEntry(
  account: Account,
  { NetworkAclId, RuleNumber = 0, Egress }: Ec2.DeleteNetworkAclEntryRequest,
): { acl: Ec2.NetworkAcl; entries: Ec2.NetworkAclEntry[]; entry?: Ec2.NetworkAclEntry } {
  const acl = account.NetworkAcls?.find((candidate) => candidate.NetworkAclId === NetworkAclId);
  if (!acl) throw new Ec2ApiError('InvalidNetworkAclID.NotFound', `The network ACL '${NetworkAclId}' does not exist`);
  if (Egress === undefined) throw new Ec2ApiError('MissingParameter', 'The request must contain the parameter egress');
  if (!(RuleNumber >= 1 && RuleNumber <= MAX_ACL_RULE_NUMBER)) {
    throw new Ec2ApiError('InvalidParameterValue', `ruleNumber must be between 1 and ${MAX_ACL_RULE_NUMBER}`);
  }
  const entries = acl.Entries ?? [];
  return { acl, entries, entry: entries.find((entry) => entry.RuleNumber === RuleNumber && entry.Egress === Egress) };
}

function createAclEntry(account: Account, request: Ec2.CreateNetworkAclEntryRequest): object {
  const { NetworkAclId, DryRun, Protocol = '', ...fields } = request;
  const { acl, entries, entry } = findAclEntry(account, request);
  validateCidr(fields.CidrBlock ?? fields.Ipv6CidrBlock ?? '');
  if (entry) {
    const message = `The network acl entry identified by ${fields.RuleNumber} already exists.`;
    throw new Ec2ApiError('NetworkAclEntryAlreadyExists', message);
  }
  const countedEntries = entries.filter(
    ({ Egress, CidrBlock, RuleNumber = 0 }) =>
      Egress === fields.Egress && !CidrBlock === !fields.CidrBlock && RuleNumber <= MAX_ACL_RULE_NUMBER,
  );
  if (countedEntries.length >= ACL_ENTRY_QUOTA) {
    throw new Ec2ApiError(
      'NetworkAclEntryLimitExceeded',
      'The maximum number of network acl entries has been reached.',
    );
  }
  acl.Entries = [...entries, { ...fields, Protocol: PROTOCOL_NUMBERS[Protocol] ?? Protocol }];
  return {};
}

function deleteAclEntry(account: Account, request: Ec2.DeleteNetworkAclEntryRequest): object {
  const { acl, entries, entry } = findAclEntry(account, request);
  if (!entry) throw new Ec2ApiError('InvalidNetworkAclEntry.NotFound', `No entry has the number ${request.RuleNumber}`);
  acl.Entries = entries.filter((candidate) => candidate !== entry);
  return {};
}

function findRoute(
  account: Account,
  request: Ec2.DeleteRouteRequest,
): { table: Ec2.RouteTable; routes: Ec2.Route[]; destination: string; route?: Ec2.Route } {
  const { RouteTableId } = request;
  const table = account.RouteTables?.find((candidate) => candidate.RouteTableId === RouteTableId);
  if (!table) throw new Ec2ApiError('InvalidRouteTableID.NotFound', `The route table '${RouteTableId}' does not exist`);
  const getDestination = (route: Ec2.Route): string | undefined =>
    route.DestinationCidrBlock ?? route.DestinationIpv6CidrBlock;
  const destination = getDestination(request) ?? '';
  validateCidr(destination);
  const routes = table.Routes ?? [];
  return { table, routes, destination, route: routes.find((route) => getDestination(route) === destination) };
}

function createRoute(account: Account, request: Ec2.CreateRouteRequest): object {
  const { RouteTableId, DryRun, ...fields } = request;
  const { table, routes, destination, route } = findRoute(account, request);
  const { GatewayId } = fields;
  if (GatewayId?.startsWith('igw-') && !account.InternetGateways?.some((igw) => igw.InternetGatewayId === GatewayId)) {
    throw new Ec2ApiError('InvalidGatewayID.NotFound', `The gateway ID '${GatewayId}' does not exist`);
  }
  if (route) throw new Ec2ApiError('RouteAlreadyExists', `The route identified by ${destination} already exists.`);
  table.Routes = [...routes, { ...fields, State: 'active', Origin: 'CreateRoute' }];
  return { Return: true };
}

function deleteRoute(account: Account, request: Ec2.DeleteRouteRequest): object {
  const { table, routes, destination, route } = findRoute(account, request);
  if (!route) throw new Ec2ApiError('InvalidRoute.NotFound', `No route has the destination ${destination}`);
  if (route.GatewayId === 'local') throw new Ec2ApiError('InvalidParameterValue', 'Cannot remove the local route');
  table.Routes = routes.filter((candidate) => candidate !== route);
  return {};
}

/** The mutating actions. Each has the SDK's schema of the operation, which only describes it and sends nothing. */
export const WRITE_ACTIONS: ReadonlyMap<string, WriteAction> = new Map(
  Object.entries<WriteAction>({
    AuthorizeSecurityGroupEgress: [AuthorizeSecurityGroupEgress$, authorizeRules],
    AuthorizeSecurityGroupIngress: [AuthorizeSecurityGroupIngress$, authorizeRules],
    CreateNetworkAclEntry: [CreateNetworkAclEntry$, createAclEntry],
    CreateRoute: [CreateRoute$, createRoute],
    CreateTags: [CreateTags$, createTags],
    DeleteNetworkAclEntry: [DeleteNetworkAclEntry$, deleteAclEntry],
    DeleteRoute: [DeleteRoute$, deleteRoute],
    DeleteTags: [DeleteTags$, deleteTags],
    RevokeSecurityGroupEgress: [RevokeSecurityGroupEgress$, revokeRules],
    RevokeSecurityGroupIngress: [RevokeSecurityGroupIngress$, revokeRules],
    UpdateSecurityGroupRuleDescriptionsEgress: [UpdateSecurityGroupRuleDescriptionsEgress$, updateDescriptions],
    UpdateSecurityGroupRuleDescriptionsIngress: [UpdateSecurityGroupRuleDescriptionsIngress$, updateDescriptions],
  }),
);
