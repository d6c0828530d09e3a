// EC2 has no conditional write, so joining and revoking exclude each other as in Dekker's algorithm: each side writes
// its own lease and then reads the others. At least one of them therefore sees the other. A revoker that sees a holder
// withdraws, and a holder that sees a revoker waits for the result.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type AdditionChange,
  buildRuleTags,
  formatRuleDescription,
  getAdditionResourceId,
  parseRuleDescription,
  RULE_TAG_KEYS,
} from '../../model/addition.ts';
import {
  formatChangeKey,
  formatLeaseKey,
  formatUniqueKey,
  type Lease,
  type Tag,
  toLeaseTag,
} from '../../model/lease.ts';
import { type AwsCall, AwsCallError, type AwsWriter, type TaggedResource } from '../../sources/aws/index.ts';
import { InputError } from '../../util/input-error.ts';

/** The lifetime of a `creating` or `revoking` lease: the longest that a killed run can delay another. */
export const TRANSITION_TTL_MS = 120_000;
/** With the default delay, a write has about 15 seconds to become visible. */
const MAX_POLLS = 12;
const MAX_BACKOFF_FACTOR = 8;

export interface ChangeState {
  /** The resource that carries the leases. A security group rule that does not exist has none. */
  resource?: TaggedResource;
  isPresent: boolean;
  /** True if an entry with other contents has the ACL rule number or the route's destination. */
  isOccupied: boolean;
  ownLease?: Lease;
  otherLeases: Lease[];
}

export function isLive({ expiresAt }: Lease): boolean {
  return expiresAt > Date.now();
}

export function isHolding(lease: Lease): boolean {
  return isLive(lease) && (lease.state === 'held' || lease.state === 'permanent');
}

/** One change in AWS and its leases, as seen by the fix `fixId`. */
export class LeasedChange {
  readonly writer: AwsWriter;
  readonly change: AdditionChange;
  readonly fixId: string;
  /** True for a security group rule, which is created and deleted together with its tags. */
  readonly hasOwnTags: boolean;
  private readonly pollDelayMs: number;

  constructor(writer: AwsWriter, change: AdditionChange, fixId: string, pollDelayMs: number) {
    this.writer = writer;
    this.change = change;
    this.fixId = fixId;
    this.hasOwnTags = change.kind === 'add-group-rule';
    this.pollDelayMs = pollDelayMs;
  }

  readResources(): Promise<TaggedResource[]> {
    return this.writer.listResources(this.change.kind, getAdditionResourceId(this.change));
  }

  async readState(): Promise<ChangeState> {
    return this.toState(await this.readResources());
  }

  toState(resources: TaggedResource[]): ChangeState {
    const { change, fixId } = this;
    const changeKey = formatChangeKey(change);
    const isSameChange = (other: AdditionChange): boolean => formatChangeKey(other) === changeKey;
    const exactMatch = resources.find(({ changes }) => changes.some(isSameChange));
    const editedRule = resources.find(({ leases }) => leases.some((lease) => isSameChange(lease.change)));
    const resource = this.hasOwnTags ? (exactMatch ?? editedRule) : resources[0];
    const leases = resource?.leases.filter((lease) => isSameChange(lease.change)) ?? [];
    return {
      resource,
      isPresent: exactMatch !== undefined,
      isOccupied: !exactMatch && resource?.uniqueKeys.includes(formatUniqueKey(change)) === true,
      ownLease: leases.find((lease) => lease.fixId === fixId),
      otherLeases: leases.filter((lease) => lease.fixId !== fixId),
    };
  }

  /** Reads the state until it satisfies `isExpected`, since EC2's reads can lag behind its writes. */
  async waitForState(isExpected: (state: ChangeState) => boolean): Promise<ChangeState> {
    for (let pollIndex = 0; pollIndex < MAX_POLLS; pollIndex++) {
      const state = await this.readState();
      if (isExpected(state)) return state;
      await this.delayPoll(pollIndex);
    }
    const message = `AWS accepted a write to ${getAdditionResourceId(this.change)}, but does not return its result.`;
    throw new InputError('write-not-confirmed', message);
  }

  delayPoll(pollIndex: number): Promise<void> {
    return sleep(this.pollDelayMs * Math.min(2 ** pollIndex, MAX_BACKOFF_FACTOR));
  }

  buildLeaseTag(state: Lease['state'], expiresAt: number): Tag {
    return toLeaseTag({ fixId: this.fixId, change: this.change, state, expiresAt });
  }

  /** Writes this fix's lease, and returns a state that was read after it, unless the resource was deleted meanwhile. */
  async writeLease(resourceId: string, state: Lease['state'], expiresAt: number): Promise<ChangeState> {
    await this.sendIfExists(buildTagCall('CreateTags', resourceId, [this.buildLeaseTag(state, expiresAt)]));
    return this.waitForState(({ resource, ownLease }) => resource?.id !== resourceId || ownLease?.state === state);
  }

  /** Deletes this fix's lease, and each of `staleLeases` that has not been rewritten since it was read. */
  deleteLeases(resourceId: string, staleLeases: Lease[] = []): Promise<void> {
    const tags = [{ Key: formatLeaseKey(this.fixId, this.change) }, ...staleLeases.map(toLeaseTag)];
    return this.sendIfExists(buildTagCall('DeleteTags', resourceId, tags));
  }

  /** Sets the expiry in a rule's tags and description, which people and `scan` read, to that of its last lease. */
  async updateLabel({ resource, isPresent }: ChangeState, leases: Lease[]): Promise<void> {
    const { change } = this;
    const heldLeases = leases.filter(isHolding);
    if (change.kind !== 'add-group-rule' || !isPresent || !resource?.label || heldLeases.length === 0) return;
    const lastExpiry = Math.max(...heldLeases.map(({ expiresAt }) => expiresAt));
    const label = { ...resource.label, expiresAt: lastExpiry === Infinity ? undefined : lastExpiry };
    const Description = formatRuleDescription(label);
    if (label.expiresAt !== resource.label.expiresAt) {
      const expiryTag = buildRuleTags(label).find(({ Key }) => Key === RULE_TAG_KEYS.expiresAt);
      const tags = [expiryTag ?? { Key: RULE_TAG_KEYS.expiresAt }];
      await this.sendIfExists(buildTagCall(expiryTag ? 'CreateTags' : 'DeleteTags', resource.id, tags));
    }
    if (Description === resource.description || !parseRuleDescription(resource.description)) return;
    const SecurityGroupRuleDescriptions = [{ SecurityGroupRuleId: resource.id, Description }];
    const operation = `UpdateSecurityGroupRuleDescriptions${change.egress ? 'Egress' : 'Ingress'}`;
    await this.sendIfExists({ operation, input: { GroupId: change.securityGroupId, SecurityGroupRuleDescriptions } });
  }

  /** Sends `call`, which succeeds if its resource no longer exists. */
  async sendIfExists(call: AwsCall): Promise<void> {
    try {
      await this.writer.send(call);
    } catch (error) {
      if (!(error instanceof AwsCallError && error.reason === 'not-found')) throw error;
    }
  }
}

export function buildTagCall(operation: 'CreateTags' | 'DeleteTags', resourceId: string, Tags: Tag[]): AwsCall {
  return { operation, input: { Resources: [resourceId], Tags } };
}

/** Discards an `AwsCallError`, for a call whose failure must not fail the operation. */
export function ignoreCallError(error: unknown): undefined {
  if (error instanceof AwsCallError) return undefined;
  throw error;
}
