// A lease is one fix's claim on a change, stored in an EC2 tag so that every machine sees it. A security group rule
// carries its own leases. ACL entries and routes take no tags, so theirs are on the network ACL or the route table.
import { formatIsoTime, parseIsoTime } from '../util/iso-time.ts';
import type { AdditionChange } from './addition.ts';
import { countAddresses, toAddressSet } from './address.ts';
import type { ResourceId, RouteTargetKind } from './network.ts';

export const LEASE_TAG_PREFIX = 'sshwhy:lease:';

/** `creating` and `revoking` announce a write that is in progress. */
const LEASE_STATES = ['creating', 'held', 'revoking', 'permanent'] as const;
type LeaseState = (typeof LEASE_STATES)[number];

export interface Tag {
  Key: string;
  Value?: string;
}

export interface Lease {
  fixId: string;
  change: AdditionChange;
  state: LeaseState;
  /** Milliseconds since the epoch; `Infinity` for a permanent lease. */
  expiresAt: number;
}

/** Formats the contents of `change`. Within one group, ACL or route table, equal changes have equal keys. */
export function formatChangeKey(change: AdditionChange): string {
  if (change.kind === 'add-route') return `${change.cidr} ${change.target.kind} ${change.target.id}`;
  const traffic = `${change.egress ? 'out' : 'in'} ${change.ports.from}-${change.ports.to}`;
  return change.kind === 'add-acl-rule'
    ? `${traffic} ${change.cidr} ${change.number}`
    : `${traffic} ${change.peer.cidr}`;
}

/** Formats the part of `change` that EC2 requires to be unique within its group, ACL or route table. */
export function formatUniqueKey(change: AdditionChange): string {
  if (change.kind === 'add-route') return change.cidr;
  return change.kind === 'add-acl-rule' ? `${change.egress} ${change.number}` : formatChangeKey(change);
}

export function isHostCidr(cidr: string | undefined): cidr is string {
  return cidr !== undefined && countAddresses(toAddressSet(cidr)) === 1n;
}

/** A fix is for one address. Accepting a wider block would let a forged tag make `undo` delete a default route. */
function parseChangeKey(kind: AdditionChange['kind'], id: ResourceId, key: string): AdditionChange | undefined {
  if (kind === 'add-route') {
    const [, cidr, targetKind, targetId] = /^(\S+) ([a-z-]+) ([\w-]+)$/.exec(key) ?? [];
    if (!isHostCidr(cidr) || !targetId) return undefined;
    return { kind, routeTableId: id, cidr, target: { kind: targetKind as RouteTargetKind, id: targetId } };
  }
  const [, direction, from, to, cidr, number] = /^(in|out) (\d+)-(\d+) (\S+)(?: (\d+))?$/.exec(key) ?? [];
  if (!isHostCidr(cidr)) return undefined;
  const traffic = { egress: direction === 'out', ports: { from: Number(from), to: Number(to) } };
  if (kind === 'add-group-rule') return { kind, securityGroupId: id, ...traffic, peer: { kind: 'cidr', cidr } };
  return number ? { kind, aclId: id, ...traffic, number: Number(number), cidr } : undefined;
}

export function formatLeaseKey(fixId: string, change: AdditionChange): string {
  return `${LEASE_TAG_PREFIX}${fixId}:${formatChangeKey(change)}`;
}

export function toLeaseTag({ fixId, change, state, expiresAt }: Lease): Tag {
  const Value = state === 'permanent' ? state : `${state} until ${formatIsoTime(Math.ceil(expiresAt / 1000) * 1000)}`;
  return { Key: formatLeaseKey(fixId, change), Value };
}

/**
 * Parses the leases in `tags`, for changes of `kind` to the resource `parentId`. A value that is not understood counts
 * as permanent, so that nothing is removed because of it.
 */
export function parseLeases(kind: AdditionChange['kind'], parentId: ResourceId, tags: Partial<Tag>[]): Lease[] {
  return tags.flatMap(({ Key = '', Value = '' }): Lease[] => {
    if (!Key.startsWith(LEASE_TAG_PREFIX)) return [];
    const [, fixId, changeKey = ''] = /^([\w-]+):(.*)$/.exec(Key.slice(LEASE_TAG_PREFIX.length)) ?? [];
    const change = parseChangeKey(kind, parentId, changeKey);
    if (!fixId || !change) return [];
    const [stateText, timeText] = Value.split(' until ');
    const state = LEASE_STATES.find((candidate) => candidate === stateText);
    const expiresAt = parseIsoTime(timeText);
    if (state && state !== 'permanent' && expiresAt !== undefined) return [{ fixId, change, state, expiresAt }];
    return [{ fixId, change, state: 'permanent', expiresAt: Infinity }];
  });
}
