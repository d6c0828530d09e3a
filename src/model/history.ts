import type { Missing } from './fact.ts';
import type { AclRule, ResourceId, Route, SecurityGroup, SecurityGroupRule } from './network.ts';

export const HISTORY_ACTION = 'cloudtrail:LookupEvents';
export const HISTORY_RETENTION_MS = 90 * 86_400_000;

/** `null` is a value that does not exist. `previous` is absent if no record contains it. */
interface Transition<Field extends string, Value> {
  field: Field;
  value: Value | null;
  previous?: Value | null;
}

/** What one API call did to one rule, route or setting of `resourceId`. */
export type ResourceWrite = {
  resourceId: ResourceId;
  /** Identifies the item of a list: a rule ID, a rule number or a route's destination. */
  key?: string;
} & (
  | Transition<'ingress' | 'egress', SecurityGroupRule>
  | Transition<'inbound' | 'outbound', AclRule>
  | Transition<'routes', Route>
  | Transition<'securityGroupIds', ResourceId[]>
  /** A `routeTableId` of `null` is the main route table. `vpcId` is the attachment of an internet gateway. */
  | Transition<'routeTableId' | 'aclId' | 'vpcId' | 'allocationId' | 'state', string>
  /** A call whose effect is not modeled, or whose record has an unexpected shape. */
  | { field: 'unknown' }
);

/** One successful API call, from CloudTrail. */
export interface ChangeEvent {
  id: string;
  /** Milliseconds since the epoch. */
  time: number;
  operation: string;
  /** An IAM user, `ROLE/SESSION` or an AWS service. */
  actor: string;
  /** The tool that the user agent indicates. The user agent itself is not kept. */
  tool?: string;
  writes: ResourceWrite[];
}

/** The recorded changes to the resources on a target's path. */
export interface ChangeHistory {
  /** Newest first. */
  events: ChangeEvent[];
  /** Every delivered event after this time was read; 0 if all were. Absent if that holds for no time. */
  completeSince?: number;
  /** The security groups that `events` detached, which the network does not contain. */
  detachedGroups?: SecurityGroup[];
  /** Why the lookup stopped early. */
  missingReason?: Missing;
  /** The start of the period that `--since` lists. */
  listSince?: number;
}

/** The value of `--since`, when it is not a file. */
export type HistoryPeriod = { durationMs: number } | { startsAt: number };

export function getPeriodStart(period: HistoryPeriod, now: number): number {
  return 'startsAt' in period ? period.startsAt : Math.max(0, now - period.durationMs);
}
