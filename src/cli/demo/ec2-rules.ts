import { createHash, randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type * as Ec2 from '@aws-sdk/client-ec2';
import ipaddr from 'ipaddr.js';
import type { DemoAccount } from './account.ts';
import { Ec2ApiError } from './ec2-query.ts';

// A group's `IpPermissions` are the only record of which rules exist, so tests can edit them directly.

type Account = Partial<DemoAccount>;
type RuleRequest = Ec2.AuthorizeSecurityGroupIngressRequest &
  Pick<Ec2.RevokeSecurityGroupIngressRequest, 'SecurityGroupRuleIds'>;
type Peer = Record<string, string | undefined>;
type PeerLists = Partial<Record<PeerList, Peer[]>>;
type PeerList = keyof typeof PEER_FIELDS;

/** One peer of one permission. */
interface Rule {
  group: Ec2.SecurityGroup;
  isEgress: boolean;
  permission: Ec2.IpPermission;
  list: PeerList;
  peer: Peer;
}

const PEER_FIELDS = {
  IpRanges: 'CidrIp',
  Ipv6Ranges: 'CidrIpv6',
  PrefixListIds: 'PrefixListId',
  UserIdGroupPairs: 'GroupId',
} as const;
const PEER_LISTS = Object.keys(PEER_FIELDS) as PeerList[];
const PROTOCOL_NAMES: Record<string, string> = { 1: 'icmp', 6: 'tcp', 17: 'udp', all: '-1' };
const DEFAULT_RULE_QUOTA = 60;
const DESCRIPTION_PATTERN = /^[\w .\-:/()#,@[\]+=&;{}!$*]{0,255}$/;
const MAX_TAG_KEY_LENGTH = 128;
const MAX_TAG_VALUE_LENGTH = 256;

/** The ID and tags of each rule, keyed by its peer object. */
const metadataByPeer = new WeakMap<Peer, { SecurityGroupRuleId: string; Tags: Ec2.Tag[] }>();

function createRuleId(seed: string): string {
  return `sgr-0${createHash('sha256').update(seed).digest('hex').slice(0, 16)}`;
}

function getPortsKey({ IpProtocol = '', FromPort, ToPort }: Ec2.IpPermission): string {
  const protocol = PROTOCOL_NAMES[IpProtocol] ?? IpProtocol;
  return protocol === '-1' ? protocol : `${protocol} ${FromPort}-${ToPort}`;
}

function getRuleKey({ group, isEgress, permission, list, peer }: Rule): string {
  return `${group.GroupId} ${isEgress ? 'egress' : 'ingress'} ${getPortsKey(permission)} ${peer[PEER_FIELDS[list]]}`;
}

function getMetadata(rule: Rule): { SecurityGroupRuleId: string; Tags: Ec2.Tag[] } {
  return metadataByPeer.get(rule.peer) ?? { SecurityGroupRuleId: createRuleId(getRuleKey(rule)), Tags: [] };
}

function getPermissions(group: Ec2.SecurityGroup, isEgress: boolean): Ec2.IpPermission[] {
  return (isEgress ? group.IpPermissionsEgress : group.IpPermissions) ?? [];
}

function setPermissions(group: Ec2.SecurityGroup, isEgress: boolean, permissions: Ec2.IpPermission[]): void {
  group[isEgress ? 'IpPermissionsEgress' : 'IpPermissions'] = permissions;
}

function listRules(group: Ec2.SecurityGroup, isEgress: boolean, permissions = getPermissions(group, isEgress)): Rule[] {
  return permissions.flatMap((permission) =>
    PEER_LISTS.flatMap((list) =>
      ((permission as PeerLists)[list] ?? []).map((peer) => ({ group, isEgress, permission, list, peer })),
    ),
  );
}

function listAccountRules({ SecurityGroups = [] }: Account): Rule[] {
  return SecurityGroups.flatMap((group) => [...listRules(group, false), ...listRules(group, true)]);
}

function toSdkRule(rule: Rule): Ec2.SecurityGroupRule {
  const { group, isEgress, permission, list, peer } = rule;
  return {
    ...getMetadata(rule),
    GroupId: group.GroupId,
    GroupOwnerId: group.OwnerId,
    IsEgress: isEgress,
    IpProtocol: permission.IpProtocol,
    FromPort: permission.FromPort ?? -1,
    ToPort: permission.ToPort ?? -1,
    CidrIpv4: peer.CidrIp,
    CidrIpv6: peer.CidrIpv6,
    PrefixListId: peer.PrefixListId,
    ReferencedGroupInfo: list === 'UserIdGroupPairs' ? peer : undefined,
    Description: peer.Description,
  };
}

export function listSecurityGroupRules(account: Account): Ec2.SecurityGroupRule[] {
  return listAccountRules(account).map(toSdkRule);
}

function requireGroup(account: Account, groupId: string | undefined): Ec2.SecurityGroup {
  const group = account.SecurityGroups?.find(({ GroupId }) => GroupId === groupId);
  if (!group) throw new Ec2ApiError('InvalidGroup.NotFound', `The security group '${groupId}' does not exist`);
  return group;
}

function requireRule(rules: Rule[], ruleId: string | undefined): Rule {
  const rule = rules.find((candidate) => getMetadata(candidate).SecurityGroupRuleId === ruleId);
  if (rule) return rule;
  throw new Ec2ApiError('InvalidSecurityGroupRuleId.NotFound', `The security group rule ID '${ruleId}' does not exist`);
}

export function validateCidr(cidr: string | undefined): void {
  if (cidr !== undefined && !ipaddr.isValidCIDR(cidr)) {
    throw new Ec2ApiError('InvalidParameterValue', `CIDR block ${cidr} is malformed`);
  }
}

function validateDescription(description = ''): void {
  if (!DESCRIPTION_PATTERN.test(description))
    throw new Ec2ApiError('InvalidParameterValue', 'Invalid rule description');
}

function validateTags(tags: Ec2.Tag[]): void {
  for (const { Key = '', Value = '' } of tags) {
    if (!Key || Key.startsWith('aws:') || Key.length > MAX_TAG_KEY_LENGTH || Value.length > MAX_TAG_VALUE_LENGTH) {
      throw new Ec2ApiError('InvalidParameterValue', `The tag '${Key}' is invalid`);
    }
  }
}

/** Lists the rules that `request` gives by their properties, in `IpPermissions` or in the flat form. */
function listRequestedRules(group: Ec2.SecurityGroup, isEgress: boolean, request: RuleRequest): Rule[] {
  const { IpPermissions = [], IpProtocol, FromPort, ToPort, CidrIp } = request;
  const permissions = CidrIp ? [{ IpProtocol, FromPort, ToPort, IpRanges: [{ CidrIp }] }] : IpPermissions;
  if (permissions.length === 0) throw new Ec2ApiError('MissingParameter', 'The request must contain ipPermissions');
  return listRules(group, isEgress, permissions);
}

function findSameRule(rules: Rule[], rule: Rule): Rule | undefined {
  return rules.find((candidate) => getRuleKey(candidate) === getRuleKey(rule));
}

function addRule({ group, isEgress, permission, list, peer }: Rule): void {
  const permissions = getPermissions(group, isEgress);
  const { IpProtocol = '', FromPort, ToPort } = permission;
  const existingPermission = permissions.find((candidate) => getPortsKey(candidate) === getPortsKey(permission));
  const target = existingPermission ?? { IpProtocol: PROTOCOL_NAMES[IpProtocol] ?? IpProtocol, FromPort, ToPort };
  if (!existingPermission) setPermissions(group, isEgress, [...permissions, target]);
  (target as PeerLists)[list] = [...((target as PeerLists)[list] ?? []), peer];
}

function removeRule({ group, isEgress, permission, list, peer }: Rule): void {
  const peers = (permission as PeerLists)[list]?.filter((candidate) => candidate !== peer) ?? [];
  if (peers.length > 0) (permission as PeerLists)[list] = peers;
  else delete permission[list];
  if (PEER_LISTS.some((name) => permission[name]?.length)) return;
  setPermissions(
    group,
    isEgress,
    getPermissions(group, isEgress).filter((candidate) => candidate !== permission),
  );
}

/** Adds all the rules of `request`, or none. */
export function authorizeRules(account: Account, request: RuleRequest, isEgress: boolean): object {
  const group = requireGroup(account, request.GroupId);
  const newRules = listRequestedRules(group, isEgress, request);
  if (request.TagSpecifications?.some(({ ResourceType }) => ResourceType !== 'security-group-rule')) {
    throw new Ec2ApiError('InvalidParameterValue', 'The resource type is not taggable by this operation');
  }
  const Tags = request.TagSpecifications?.flatMap((specification) => specification.Tags ?? []) ?? [];
  validateTags(Tags);
  const rules = listRules(group, isEgress);
  for (const rule of newRules) {
    validateCidr(rule.peer.CidrIp ?? rule.peer.CidrIpv6);
    validateDescription(rule.peer.Description);
    if (findSameRule(rules, rule)) {
      throw new Ec2ApiError('InvalidPermission.Duplicate', `the specified rule "${getRuleKey(rule)}" already exists`);
    }
    rules.push(rule);
  }
  // The quota applies to each direction and IP version separately.
  const countRules = (excludedList: PeerList): number => rules.filter(({ list }) => list !== excludedList).length;
  const ruleCounts = newRules.map(({ list }) => countRules(list === 'Ipv6Ranges' ? 'IpRanges' : 'Ipv6Ranges'));
  if (Math.max(...ruleCounts) > (account.RuleQuota ?? DEFAULT_RULE_QUOTA)) {
    const message = 'The maximum number of rules per security group has been reached.';
    throw new Ec2ApiError('RulesPerSecurityGroupLimitExceeded', message);
  }
  for (const rule of newRules) {
    metadataByPeer.set(rule.peer, { SecurityGroupRuleId: createRuleId(randomUUID()), Tags });
    addRule(rule);
  }
  return { Return: true, SecurityGroupRules: newRules.map(toSdkRule) };
}

export function revokeRules(account: Account, request: RuleRequest, isEgress: boolean): object {
  const group = requireGroup(account, request.GroupId);
  const rules = listRules(group, isEgress);
  const requestedRules =
    request.SecurityGroupRuleIds?.map((id) => requireRule(rules, id)) ?? listRequestedRules(group, isEgress, request);
  const unknownRules = requestedRules.filter((rule) => !findSameRule(rules, rule));
  if (unknownRules.length > 0 && !account.Vpcs?.some(({ VpcId, IsDefault }) => VpcId === group.VpcId && IsDefault)) {
    throw new Ec2ApiError('InvalidPermission.NotFound', 'The specified rule does not exist in this security group.');
  }
  const revokedRules = requestedRules.flatMap((rule) => findSameRule(rules, rule) ?? []);
  for (const rule of revokedRules) removeRule(rule);
  return {
    Return: true,
    RevokedSecurityGroupRules: revokedRules.map(toSdkRule),
    UnknownIpPermissions: unknownRules.length > 0 ? unknownRules.map(({ permission }) => permission) : undefined,
  };
}

export function updateDescriptions(
  account: Account,
  request: Ec2.UpdateSecurityGroupRuleDescriptionsIngressRequest,
  isEgress: boolean,
): object {
  const group = requireGroup(account, request.GroupId);
  const rules = listRules(group, isEgress);
  const updates =
    request.SecurityGroupRuleDescriptions?.map(({ SecurityGroupRuleId, Description }) => ({
      rule: requireRule(rules, SecurityGroupRuleId),
      Description,
    })) ??
    listRequestedRules(group, isEgress, request).map((requestedRule) => {
      const rule = findSameRule(rules, requestedRule);
      if (!rule) throw new Ec2ApiError('InvalidPermission.NotFound', 'The specified rule does not exist.');
      return { rule, Description: requestedRule.peer.Description };
    });
  for (const { Description } of updates) validateDescription(Description);
  for (const { rule, Description } of updates) rule.peer.Description = Description;
  return { Return: true };
}

function updateTags(account: Account, ids: string[], update: (tags: Ec2.Tag[]) => Ec2.Tag[]): object {
  const rules = listAccountRules(account);
  for (const id of ids) {
    const resource =
      account.NetworkAcls?.find(({ NetworkAclId }) => NetworkAclId === id) ??
      account.RouteTables?.find(({ RouteTableId }) => RouteTableId === id);
    if (resource) {
      resource.Tags = update(resource.Tags ?? []);
      if (resource.Tags.length === 0) delete resource.Tags;
      continue;
    }
    const rule = requireRule(rules, id);
    const { SecurityGroupRuleId, Tags } = getMetadata(rule);
    metadataByPeer.set(rule.peer, { SecurityGroupRuleId, Tags: update(Tags) });
  }
  return {};
}

/** Only security group rules, network ACLs and route tables are taggable here. */
export function createTags(account: Account, { Resources = [], Tags = [] }: Ec2.CreateTagsRequest): object {
  validateTags(Tags);
  const keys = new Set(Tags.map(({ Key }) => Key));
  return updateTags(account, Resources, (tags) => [...tags.filter(({ Key }) => !keys.has(Key)), ...Tags]);
}

/** A tag without `Value` matches any value, and a request without `Tags` deletes every tag. */
export function deleteTags(account: Account, { Resources = [], Tags }: Ec2.DeleteTagsRequest): object {
  const isDeleted = (tag: Ec2.Tag): boolean =>
    Tags?.some((pattern) => isDeepStrictEqual({ ...tag, ...pattern }, tag)) ?? true;
  return updateTags(account, Resources, (tags) => tags.filter((tag) => !isDeleted(tag)));
}
