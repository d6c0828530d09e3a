import { formatIsoTime, parseIsoTime } from '../util/iso-time.ts';
import type { AwsScope } from './evidence.ts';
import type { PortRange, ResourceId, RouteTarget } from './network.ts';
import type { Finding } from './report.ts';

/** A `NetworkChange` that `fix` may apply: it has an exact inverse, and its CIDR block is one IP address. */
export type AdditionChange =
  | {
      kind: 'add-group-rule';
      securityGroupId: ResourceId;
      egress: boolean;
      ports: PortRange;
      peer: { kind: 'cidr'; cidr: string };
    }
  | { kind: 'add-acl-rule'; aclId: ResourceId; egress: boolean; number: number; ports: PortRange; cidr: string }
  | { kind: 'add-route'; routeTableId: ResourceId; cidr: string; target: RouteTarget };

export interface Addition {
  change: AdditionChange;
  /** The region and profile of the changed resource. */
  scope: AwsScope;
  /** The ID of the target or jump host whose path the change opens. */
  target: string;
  /** The code of the finding that the change resolves. */
  findingCode: string;
  summary: string;
  /** The other resources that the change affects. */
  impact?: string;
}

/** Why `fix` prints a finding's fix instead of applying it. */
export const PRINT_REASONS = {
  'private-by-design': 'the instance is private by design',
  'unconfined-source': 'the source is not one known IP address',
  'other-account': 'another account owns the resource',
  'not-an-addition': 'it needs more than a new rule or host route',
  undecided: 'a fact that decides it is missing',
  'unknown-resource': 'the region or ID of the resource is not known',
};

export interface PrintedFix {
  /** As reported once the additions are applied. It may have no `fix`. */
  finding: Finding;
  reason: keyof typeof PRINT_REASONS;
}

export interface AdditionSelection {
  /** In the order in which to apply them, from the first jump host to the target. */
  additions: Addition[];
  printed: PrintedFix[];
  /** By simulation of exactly `additions`: the AWS configuration allows every hop that is an instance. */
  isPathOpen: boolean;
  /** By the same simulation: a known blocker remains. If neither is true, a missing fact decides the path. */
  isPathBlocked: boolean;
}

export function getAdditionResourceId(change: AdditionChange): ResourceId {
  if (change.kind === 'add-group-rule') return change.securityGroupId;
  return change.kind === 'add-acl-rule' ? change.aclId : change.routeTableId;
}

/** Who created a security group rule, when and until when. Times are milliseconds since the epoch. */
export interface RuleLabel {
  /** The local user name. A parsed label has the result of `toLabelUser`. */
  user: string;
  /** Absent in a printed command, which runs at an unknown time. */
  createdAt?: number;
  /** Absent for a permanent rule. */
  expiresAt?: number;
  /** The ID of the journal entry. Only the tags contain it. */
  fixId?: string;
}

export const RULE_TAG_KEYS = {
  user: 'sshwhy:created-by',
  createdAt: 'sshwhy:created-at',
  expiresAt: 'sshwhy:expires-at',
  fixId: 'sshwhy:fix-id',
} as const;

const MAX_USER_LENGTH = 64;
const DESCRIPTION_PATTERN = /^sshwhy: added by ([\w.@-]+)(?: at (\S+))?(?: until (\S+))?$/;

/** Converts `user` to one word that is valid in a description, in a tag and in the AWS CLI's shorthand syntax. */
export function toLabelUser(user: string): string {
  return user.replace(/[^\w.@-]/gu, '_').slice(0, MAX_USER_LENGTH) || 'unknown';
}

function formatLabelFields({ user, createdAt, expiresAt, fixId }: RuleLabel): { [Key in keyof RuleLabel]: string } {
  return {
    user: toLabelUser(user),
    ...(createdAt !== undefined && { createdAt: formatIsoTime(createdAt) }),
    // Rounded up, so that a rule never counts as expired before `expiresAt`.
    ...(expiresAt !== undefined && { expiresAt: formatIsoTime(Math.ceil(expiresAt / 1000) * 1000) }),
    ...(fixId !== undefined && { fixId }),
  };
}

function parseLabelFields(fields: Partial<Record<keyof RuleLabel, string>>): RuleLabel | undefined {
  const { user, fixId } = fields;
  const [createdAt, expiresAt] = [parseIsoTime(fields.createdAt), parseIsoTime(fields.expiresAt)];
  if (!user) return undefined;
  return {
    user,
    ...(createdAt !== undefined && { createdAt }),
    ...(expiresAt !== undefined && { expiresAt }),
    ...(fixId !== undefined && { fixId }),
  };
}

/** Formats `label` within the character set and the 255 characters of a rule description. */
export function formatRuleDescription(label: RuleLabel): string {
  const { user, createdAt, expiresAt } = formatLabelFields(label);
  return `sshwhy: added by ${user}${createdAt ? ` at ${createdAt}` : ''}${expiresAt ? ` until ${expiresAt}` : ''}`;
}

/** Returns `undefined` unless `description` is a result of `formatRuleDescription`. */
export function parseRuleDescription(description: string | undefined): RuleLabel | undefined {
  const [, user, createdAt, expiresAt] = DESCRIPTION_PATTERN.exec(description ?? '') ?? [];
  return parseLabelFields({ user, createdAt, expiresAt });
}

export function buildRuleTags(label: RuleLabel): { Key: string; Value: string }[] {
  return Object.entries(formatLabelFields(label)).map(([field, Value]) => ({
    Key: RULE_TAG_KEYS[field as keyof RuleLabel],
    Value,
  }));
}

/** Returns `undefined` if `tags` name no creator. A malformed time is omitted, so such a rule never expires. */
export function parseRuleTags(tags: { Key?: string; Value?: string }[] = []): RuleLabel | undefined {
  const findValue = (key: string): string | undefined => tags.find(({ Key }) => Key === key)?.Value;
  return parseLabelFields(
    Object.fromEntries(Object.entries(RULE_TAG_KEYS).map(([field, key]) => [field, findValue(key)])),
  );
}
