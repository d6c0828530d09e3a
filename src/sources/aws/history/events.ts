// Converts CloudTrail records to writes. They are replayed oldest first, because many lack the value that they replace.
import { normalizeCidr } from '../../../model/address.ts';
import { getKnownValue, isMissing } from '../../../model/fact.ts';
import type { ChangeEvent, ResourceWrite } from '../../../model/history.ts';
import type { ResourceId, SecurityGroupRule } from '../../../model/network.ts';
import { toRouteTable } from '../normalize/routes.ts';
import { toNetworkAcl, toSecurityGroup } from '../normalize/rules.ts';
import type { CallFields, CallRecord } from './record.ts';

type KnownWrite = Exclude<ResourceWrite, { field: 'unknown' }>;

/** What the earlier records established. */
interface ReplayState {
  /** The latest write by rule ID, association ID, allocation ID, or resource and list item. */
  writes: Map<string, KnownWrite>;
  groupCreationTimes: Map<unknown, number>;
  context: ReplayContext;
  /** No call after the current record was missed. */
  isComplete: boolean;
}

export interface ReplayContext {
  /** See `ChangeHistory.completeSince`. */
  completeSince?: number;
  /** The primary network interface of each instance. */
  interfaceIds: Map<ResourceId, ResourceId>;
  /** The subnet of each current association ID. */
  subnetIds: Map<string, ResourceId>;
}

const RESOURCE_ID = /^[a-z]+(-[a-z]+){0,2}-[0-9a-z]{1,32}$/;
/** Terraform revokes the default outbound rules right after it creates a security group. */
const GROUP_SETUP_MS = 60_000;
const INSTANCE_STATES = new Map([
  ['StartInstances', 'running'],
  ['StopInstances', 'stopped'],
  ['TerminateInstances', 'terminated'],
]);

function requireId(value: unknown): ResourceId {
  if (typeof value === 'string' && RESOURCE_ID.test(value)) return value;
  throw new TypeError('expected a resource ID');
}

/** Returns `item` if all its fields are known and well-formed, and throws otherwise. */
function requireValid<T>(item: T | undefined): T {
  if (item === undefined || isMissing(item)) throw new TypeError('expected a known value');
  for (const [key, value] of Object.entries(item as object)) {
    if (typeof value === 'object') requireValid(value);
    else if (key === 'cidr' && !normalizeCidr(value)) throw new TypeError('expected a CIDR block');
    else if (key === 'id' && value !== 'local') requireId(value);
    else if (['from', 'to', 'number'].includes(key) && !Number.isInteger(value))
      throw new TypeError(`expected an integer for ${key}`);
  }
  return item;
}

/** Parses a permission with lists of peers, or a rule with one. Descriptions are not kept. */
function parseGroupRules(raw: CallFields): SecurityGroupRule[] {
  const toList = <T>(value: string | undefined, item: T): T[] => (value ? [item] : []);
  const CidrIp = raw.CidrIp ?? raw.CidrIpv4;
  const GroupId = raw.ReferencedGroupId ?? raw.ReferencedGroupInfo?.GroupId;
  const permission = {
    ...raw,
    IpProtocol: String(raw.IpProtocol),
    IpRanges: raw.IpRanges ?? toList(CidrIp, { CidrIp }),
    Ipv6Ranges: raw.Ipv6Ranges ?? toList(raw.CidrIpv6, raw),
    PrefixListIds: raw.PrefixListIds ?? toList(raw.PrefixListId, raw),
    UserIdGroupPairs: raw.Groups ?? toList(GroupId, { GroupId }),
  };
  const { ingress } = toSecurityGroup({ IpPermissions: [permission] }, '');
  return ingress.map(({ protocol, ports, peer }) => requireValid({ protocol, ports, peer }));
}

/** Records `write` under `stateKey`, and fills in its previous value from the write that it replaces. */
function linkWrite(state: ReplayState, stateKey: string, write: KnownWrite, isRecorded = true): KnownWrite {
  const earlierWrite = state.writes.get(stateKey);
  if (isRecorded) state.writes.set(stateKey, write);
  // A missing item cannot be replaced or deleted, so the call that created it was not read.
  return write.previous === undefined && earlierWrite?.value
    ? ({ ...write, previous: earlierWrite.value } as KnownWrite)
    : write;
}

function parseGroupCall({ operation, request, response, time, tool }: CallRecord, state: ReplayState): KnownWrite[] {
  const resourceId = requireId(request.GroupId ?? response.RevokedSecurityGroupRuleSet?.[0]?.GroupId);
  const field = operation.endsWith('Egress') ? 'egress' : 'ingress';
  const isAdded = operation.startsWith('Authorize');
  const setupEndsAt = (state.groupCreationTimes.get(resourceId) ?? -Infinity) + GROUP_SETUP_MS;
  if (!isAdded && field === 'egress' && (tool === 'Terraform' || tool === 'OpenTofu') && time <= setupEndsAt) return [];
  const confirmedRules = response.SecurityGroupRuleSet ?? response.RevokedSecurityGroupRuleSet;
  // In a default VPC, revoking a rule that does not exist succeeds.
  if (!confirmedRules && response.UnknownIpPermissionSet?.length) throw new TypeError('expected the revoked rules');
  const rawRules = confirmedRules ?? request.SecurityGroupRuleIds ?? request.IpPermissions ?? [request];
  return rawRules.flatMap((raw): KnownWrite[] => {
    const key = raw.SecurityGroupRuleId && requireId(raw.SecurityGroupRuleId);
    if (key && raw.IpProtocol === undefined && !isAdded)
      return [linkWrite(state, key, { resourceId, field, key, value: null })];
    return parseGroupRules(raw).map((rule) => {
      const write: KnownWrite = { resourceId, field, value: isAdded ? rule : null, previous: isAdded ? null : rule };
      // A lookup by resource may omit ModifySecurityGroupRules, so only a complete history establishes a rule's content.
      return key ? linkWrite(state, key, { ...write, key }, state.isComplete) : write;
    });
  });
}

function parseRuleModification({ request }: CallRecord, state: ReplayState): ResourceWrite[] {
  const { GroupId, SecurityGroupRule: updates = [] } = request.ModifySecurityGroupRulesRequest ?? {};
  const resourceId = requireId(GroupId);
  return [updates].flat().map((update): ResourceWrite => {
    const key = requireId(update.SecurityGroupRuleId);
    // The record has neither the previous value nor the direction.
    const field = state.writes.get(key)?.field;
    if (field !== 'ingress' && field !== 'egress') return { resourceId, field: 'unknown' };
    const value = requireValid(parseGroupRules(update.SecurityGroupRule as CallFields)[0]);
    return linkWrite(state, key, { resourceId, field, key, value });
  });
}

function parseAclCall({ operation, request }: CallRecord, state: ReplayState): KnownWrite[] {
  const resourceId = requireId(request.NetworkAclId);
  if (typeof request.Egress !== 'boolean' || !Number.isInteger(request.RuleNumber))
    throw new TypeError('expected egress and ruleNumber');
  const [field, key] = [request.Egress ? 'outbound' : 'inbound', String(request.RuleNumber)] as const;
  const value = operation.startsWith('Delete')
    ? null
    : requireValid(toNetworkAcl({ Entries: [{ ...request, Protocol: String(request.AclProtocol) }] }, '')[field][0]);
  const write: KnownWrite = {
    resourceId,
    field,
    key,
    value,
    ...(operation.startsWith('Create') && { previous: null }),
  };
  return [linkWrite(state, `${resourceId} ${field} ${key}`, write)];
}

function parseRouteCall({ operation, request }: CallRecord, state: ReplayState): KnownWrite[] {
  const resourceId = requireId(request.RouteTableId);
  const GatewayId = request.GatewayId ?? (request as { VpcEndpointId?: string }).VpcEndpointId;
  const [route] = toRouteTable({ Routes: [{ ...request, GatewayId, State: 'active' }] }, '').routes;
  const destination = requireValid(getKnownValue(route?.destination));
  const key = destination.kind === 'cidr' ? destination.cidr : destination.id;
  const value = operation === 'DeleteRoute' ? null : requireValid(route);
  const previous = operation === 'CreateRoute' ? { previous: null } : {};
  return [linkWrite(state, `${resourceId} ${key}`, { resourceId, field: 'routes', key, value, ...previous })];
}

function parseAssociationCall({ operation, request, response }: CallRecord, state: ReplayState): KnownWrite[] {
  const field = operation.includes('Acl') ? 'aclId' : 'routeTableId';
  const value = operation.startsWith('Disassociate') ? null : requireId(request.NetworkAclId ?? request.RouteTableId);
  const associationId = response.NewAssociationId ?? response.AssociationId ?? '';
  const earlierWrite = state.writes.get(request.AssociationId ?? '');
  const subnetId = request.SubnetId ?? (earlierWrite?.resourceId || state.context.subnetIds.get(associationId));
  const previous = operation === 'AssociateRouteTable' ? null : (earlierWrite?.value as string | undefined);
  // The value is needed by a later call even if the subnet is unknown.
  if (associationId) state.writes.set(associationId, { resourceId: subnetId ?? '', field, value });
  return [{ resourceId: requireId(subnetId), field, value, ...(previous !== undefined && { previous }) }];
}

function parseAddressCall({ operation, request, response }: CallRecord, state: ReplayState): KnownWrite[] {
  const earlierWrite = state.writes.get(request.AllocationId ?? request.AssociationId ?? '');
  const writes: KnownWrite[] = [];
  const resourceId = request.NetworkInterfaceId ?? state.context.interfaceIds.get(request.InstanceId ?? '');
  if (earlierWrite?.field === 'allocationId' && earlierWrite.value && earlierWrite.resourceId !== resourceId) {
    writes.push({ ...earlierWrite, value: null, previous: earlierWrite.value });
    state.writes.delete(earlierWrite.value);
  }
  if (operation === 'DisassociateAddress' || !resourceId) return writes;
  const value = requireId(request.AllocationId);
  const write: KnownWrite = { resourceId: requireId(resourceId), field: 'allocationId', value };
  // An address that moves to another interface has no disassociation record, unless one was missed.
  if (state.isComplete) state.writes.set(value, write);
  if (response.AssociationId) state.writes.set(response.AssociationId, write);
  return [...writes, write];
}

function parseGroupSet(
  { NetworkInterfaceId, InstanceId = '', GroupSet }: CallFields,
  state: ReplayState,
): KnownWrite[] {
  if (!GroupSet) return [];
  const resourceId = requireId(NetworkInterfaceId ?? state.context.interfaceIds.get(InstanceId));
  const value = GroupSet.map(({ GroupId }) => requireId(GroupId));
  return [linkWrite(state, resourceId, { resourceId, field: 'securityGroupIds', value }, state.isComplete)];
}

/** Throws if the record does not have the expected shape, or its operation is not modeled. */
function parseWrites(record: CallRecord, state: ReplayState): ResourceWrite[] {
  const { operation, request, response } = record;
  if (/^(Authorize|Revoke)SecurityGroup/.test(operation)) return parseGroupCall(record, state);
  if (operation === 'ModifySecurityGroupRules') return parseRuleModification(record, state);
  if (operation.endsWith('NetworkAclEntry')) return parseAclCall(record, state);
  if (/^(Create|Replace|Delete)Route$/.test(operation)) return parseRouteCall(record, state);
  if (/ssociateRouteTable$|^Replace(RouteTable|NetworkAcl)Association$/.test(operation))
    return parseAssociationCall(record, state);
  if (/ssociateAddress$/.test(operation)) return parseAddressCall(record, state);
  if (/^Modify(Instance|NetworkInterface)Attribute$/.test(operation)) return parseGroupSet(request, state);
  if (/^(At|De)tachInternetGateway$/.test(operation)) {
    const vpcId = requireId(request.VpcId);
    const [previous, value] = operation.startsWith('Attach') ? [null, vpcId] : [vpcId, null];
    return [{ resourceId: requireId(request.InternetGatewayId), field: 'vpcId', value, previous }];
  }
  const value = INSTANCE_STATES.get(operation);
  if (value && response.InstancesSet) {
    return response.InstancesSet.filter(({ PreviousState }) => PreviousState?.Name !== value).map(
      ({ InstanceId, PreviousState }) => ({
        resourceId: requireId(InstanceId),
        field: 'state',
        value,
        ...(PreviousState?.Name === 'running' && { previous: 'running' }),
      }),
    );
  }
  if (operation === 'CreateSecurityGroup') state.groupCreationTimes.set(response.GroupId, record.time);
  if (operation === 'RunInstances') {
    for (const instance of response.InstancesSet ?? [])
      for (const nic of instance.NetworkInterfaceSet ?? []) parseGroupSet(nic, state);
  }
  // These calls name a subnet or a security group without changing it.
  if (/^(RunInstances|Create(SecurityGroup|NetworkInterface|NatGateway))$/.test(operation)) return [];
  throw new TypeError(`${operation} is not modeled`);
}

/** Lists the IDs in `request`, and forgets the values of those resources, since the call may have replaced them. */
function listUnknownWrites({ operation, request }: CallRecord, state: ReplayState): ResourceWrite[] {
  const words = JSON.stringify(request).split('"');
  const ids = new Set(words.filter((word) => RESOURCE_ID.test(word)));
  const isReplacement = /^(Replace|Modify|Delete)/.test(operation) && !operation.endsWith('Association');
  for (const [key, { resourceId }] of isReplacement ? state.writes : [])
    if (ids.has(resourceId)) state.writes.delete(key);
  return [...ids].map((resourceId) => ({ resourceId, field: 'unknown' }));
}

/** Converts `records` to events. Both are ordered newest first. */
export function buildChangeEvents(records: CallRecord[], context: ReplayContext): ChangeEvent[] {
  const state: ReplayState = { writes: new Map(), groupCreationTimes: new Map(), context, isComplete: false };
  const events = records.toReversed().map((record): ChangeEvent => {
    const { request: _request, response: _response, ...event } = record;
    state.isComplete = record.time >= (context.completeSince ?? Infinity);
    try {
      return { ...event, writes: parseWrites(record, state) };
    } catch {
      return { ...event, writes: listUnknownWrites(record, state) };
    }
  });
  return events.filter(({ writes }) => writes.length > 0).reverse();
}
